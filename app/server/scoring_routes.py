"""Serves the predict and infer routes as plain ASGI: FastAPI would cost more than the scoring."""

import re
from dataclasses import dataclass
from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.errors import Malformed
from app.core.metrics import count_predictions
from app.core.runtime import Runtime
from app.inference_protocol.codec import infer
from app.prediction.codec import predict
from app.registry.service import PRODUCTION
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache
from app.serving.call import INLINE_BYTES, Answer, Call, Codec, NeedsOffload
from app.serving.offload import Offload

#: In the state of a request that the connection's shortcut has already tried.
TOO_LONG_FOR_LOOP = "too_long_for_loop"

_MODEL = "/models/([^/]+)(?:/versions/([^/]+))?"
#: Each path, its codec, and its operation ids without a version and with one.
_ROUTES: list[tuple[re.Pattern[str], Codec, tuple[str, str]]] = [
    (re.compile(f"/api/v1{_MODEL}/predict"), predict, ("predict", "predict_with_version")),
    (re.compile(f"/v2{_MODEL}/infer"), infer, ("infer", "infer_with_version")),
]


@dataclass(frozen=True, slots=True)
class Route:
    """`name` is the operation's id."""

    name: str
    codec: Codec
    model: str
    version: str


class LeanRoutes:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._settings = runtime.settings
        self._models = runtime.shared(ModelCache)
        self._offload = Offload(runtime)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = find_route(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            return await self._app(scope, receive, send)
        scope["route_name"] = route.name
        headers = dict(scope["headers"])
        if is_form(headers):
            chunks = [await _uploaded_file(scope, receive)]
        else:
            chunks = await _body_chunks(receive)
        predictor = await self._models.get(route.model, route.version)
        call = Call(b"", headers, scope["query_string"], self._settings)
        is_long = TOO_LONG_FOR_LOOP in scope["state"]
        reply = None if is_long else _inline(route.codec, predictor, call, chunks)
        reply = reply or await self._offload.answer(route.codec, predictor, call, chunks)
        if predictor.has_grown:
            predictor.has_grown = False
            await run_in_threadpool(self._models.recount, predictor)
        count_reply(predictor, reply)
        reply.headers.append((b"content-length", b"%d" % len(reply.body)))
        await send({"type": "http.response.start", "status": 200, "headers": reply.headers})
        return await send({"type": "http.response.body", "body": reply.body})


@lru_cache(maxsize=256)
def find_route(path: str) -> Route | None:
    for pattern, codec, names in _ROUTES:
        if match := pattern.fullmatch(path):
            model, version = match.groups()
            return Route(names[version is not None], codec, model, version or PRODUCTION)
    return None


def is_form(headers: dict[bytes, bytes]) -> bool:
    return headers.get(b"content-type", b"").startswith(b"multipart/form-data")


def count_reply(predictor: Predictor, reply: Answer) -> None:
    name, classes = predictor.version.model, predictor.model.classes
    count_predictions(name, classes, reply.rows_by_class, reply.unknown_cells)


def _inline(codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]) -> Answer | None:
    if sum(map(len, chunks)) > INLINE_BYTES:
        return None
    call.body = b"".join(chunks)
    try:
        return codec(predictor, call)
    except NeedsOffload:
        return None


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
