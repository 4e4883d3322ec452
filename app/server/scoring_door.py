"""Takes scoring requests to the pipeline as plain ASGI, ahead of FastAPI."""

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.errors import Malformed
from app.core.runtime import Runtime
from app.server.rooms import Rooms
from app.serving.call import Call, NeedsOffload, Place
from app.serving.pipeline import Pipeline

#: In a request's state: what stopped it on the socket's fast path. It is not run there again.
STOPPED_BY = "stopped_by"


class ScoringDoor:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._settings = runtime.settings
        self._pipeline = runtime.shared(Pipeline)
        self._rooms = runtime.shared(Rooms)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (route := scope["target"].scoring) is None:
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        if is_form(headers):
            chunks = [await _uploaded_file(scope, receive)]
        else:
            chunks = await _body_chunks(receive)
        call = Call(b"", headers, scope["query_string"], self._settings)
        if error := scope["state"].pop(STOPPED_BY, None):
            if not isinstance(error, NeedsOffload):
                raise error
            call.place, call.draw = Place.THREAD, error.draw
        answer = await self._pipeline.answer(route, call, chunks, self._rooms.admit_reply)
        answer.headers.append((b"content-length", b"%d" % len(answer.body)))
        await send({"type": "http.response.start", "status": 200, "headers": answer.headers})
        return await send({"type": "http.response.body", "body": answer.body})


def is_form(headers: dict[bytes, bytes]) -> bool:
    return headers.get(b"content-type", b"").startswith(b"multipart/form-data")


async def _body_chunks(receive: Receive) -> list[bytes]:
    chunks = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message["body"])
        if not message.get("more_body"):
            return chunks


async def _uploaded_file(scope: Scope, receive: Receive) -> bytes:
    try:
        async with Request(scope, receive).form(max_files=1, max_fields=10) as form:
            if len(form) == 1 and isinstance(file := form.get("file"), UploadFile):
                return await file.read()
    except (HTTPException, MultiPartException, ValueError):
        pass
    detail = "Expected a form whose only field is a file named `file`. Options go in the query."
    raise Malformed("malformed_form", detail)
