"""Reads the bodies of the routes that take only JSON, whatever their Content-Type says."""

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.errors import Malformed
from app.core.json_values import describe_fault
from app.server.targets import Target


class JsonBodies:
    """Lets `curl -d` work with no header, and stops what Python's lenient parser would let in."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _takes_only_json(scope["target"]):
            return await self._app(scope, receive, send)
        body = await Request(scope, receive).body()
        if body:
            _require_json(body)
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


def _takes_only_json(target: Target) -> bool:
    is_api = target.method in ("POST", "PUT") and target.path.startswith("/api/")
    return is_api and target.body_limit == "max_request_bytes"


def _require_json(body: bytes) -> None:
    try:
        msgspec.json.decode(body)
    except (ValueError, msgspec.DecodeError) as error:
        detail = f"Expected a JSON body: {describe_fault(error, body)}."
        raise Malformed("malformed_json", detail) from None
    except RecursionError:
        raise Malformed("malformed_json", "The JSON body is nested too deeply.") from None
