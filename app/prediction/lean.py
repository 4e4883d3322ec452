"""Serves the predict and infer routes as plain ASGI: FastAPI would cost more than the scoring."""

import asyncio
import re
from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.errors import Malformed
from app.inference_protocol.codec import infer
from app.observe.metrics import count_predictions
from app.prediction.cache import ModelCache
from app.prediction.call import INLINE_BYTES, Call, Codec, NotInline, Reply
from app.prediction.codec import predict
from app.prediction.helper import Helper
from app.prediction.predictor import Predictor
from app.reading.formats import is_plain_text
from app.registry.service import PRODUCTION
from app.runtime import Runtime

#: A body this short never holds the GIL for long, and needs no second copy of the model.
THREAD_BYTES = 2**16
THREADS = 2

_MODEL = "/models/([^/]+)(?:/versions/([^/]+))?"
#: Each path, its codec, and its operation ids without a version and with one.
_ROUTES: list[tuple[re.Pattern[str], Codec, tuple[str, str]]] = [
    (re.compile(f"/api/v1{_MODEL}/predict"), predict, ("predict", "predict_with_version")),
    (re.compile(f"/v2{_MODEL}/infer"), infer, ("infer", "infer_with_version")),
]


class LeanRoutes:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._settings = runtime.settings
        self._models = runtime.shared(ModelCache)
        self._helper = runtime.shared(Helper)
        self._threads = asyncio.Semaphore(THREADS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _route(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            return await self._app(scope, receive, send)
        scope["route_name"], codec, name, version = route
        headers = dict(scope["headers"])
        if headers.get(b"content-type", b"").startswith(b"multipart/form-data"):
            chunks = [await _uploaded_file(scope, receive)]
        else:
            chunks = await _body_chunks(receive)
        predictor = self._models.peek(name, version) or await self._models.get(name, version)
        call = Call(b"", headers, scope["query_string"], self._settings)
        reply = _inline(codec, predictor, call, chunks)
        reply = reply or await self._off_the_loop(codec, predictor, call, chunks)
        if predictor.has_grown:
            predictor.has_grown = False
            await run_in_threadpool(self._models.recount, predictor)
        count_predictions(name, predictor.model.classes, reply.rows_by_class, reply.unknown_cells)
        reply.headers.append((b"content-length", b"%d" % len(reply.body)))
        await send({"type": "http.response.start", "status": 200, "headers": reply.headers})
        return await send({"type": "http.response.body", "body": reply.body})

    async def _off_the_loop(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Reply:
        call.inline = False
        if not _suits_a_thread(call):
            return await self._helper.answer(codec, predictor, call, chunks)
        async with self._threads:
            return await run_in_threadpool(codec, predictor, call)


@lru_cache(maxsize=256)
def _route(path: str) -> tuple[str, Codec, str, str] | None:
    """A scoring path's operation id, codec, model and version."""
    for pattern, codec, names in _ROUTES:
        if match := pattern.fullmatch(path):
            name, version = match.groups()
            return names[version is not None], codec, name, version or PRODUCTION
    return None


def _inline(codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]) -> Reply | None:
    if sum(map(len, chunks)) > INLINE_BYTES:
        return None
    call.body = b"".join(chunks)
    try:
        return codec(predictor, call)
    except NotInline:
        return None


def _suits_a_thread(call: Call) -> bool:
    """Binary files go to the helper at any size, since a damaged one can abort its reader."""
    is_short = 0 < len(call.body) <= THREAD_BYTES and b"content-encoding" not in call.headers
    return is_short and is_plain_text(call.body)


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
