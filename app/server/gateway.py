"""What every route passes through: request ids, access, limits, errors, logs and metrics.

It is plain ASGI because a one-row prediction leaves only microseconds for all of this.
"""

import logging
from time import perf_counter
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access.guard import Guard
from app.core.errors import NotFound, problem_of
from app.core.runtime import Runtime
from app.server.bodies import Body
from app.server.problems import error_response
from app.server.request_log import RequestIds, record_request
from app.server.rooms import Rooms
from app.server.targets import PROBES, Target, find_target

#: As nginx records a request whose client left before the reply.
CLIENT_LEFT = 499

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._settings = runtime.settings
        self._guard = runtime.shared(Guard)
        self._rooms = runtime.shared(Rooms)
        self._ids = RequestIds()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        headers = dict(scope["headers"])
        request_id, is_traced = self._ids.take(headers)
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                if target.method == "GET" and message["status"] == 200:  # It changed nothing.
                    self._rooms.admit_reply(int(dict(message["headers"]).get(b"content-length", 0)))
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        # Safe to take from anyone: it only makes cookies secure and printed addresses https.
        if headers.get(b"x-forwarded-proto") == b"https":
            scope["scheme"] = "https"
        prefix = scope["path_prefix"] = self._settings.path_prefix
        target = scope["target"] = find_target(scope["method"], scope["path"], prefix)
        scope["path"] = target.path
        body = Body(self._settings, self._rooms, target.body_limit)
        try:
            app = await self._admit(scope, headers, target)
            await app(scope, body.open(headers, receive), send_with_id)
        except ClientDisconnect:
            status = CLIENT_LEFT
        except Exception as error:
            problem = problem_of(error)
            if problem["status"] >= 500:
                logger.error(problem["code"], exc_info=error)
            if not status:
                await error_response(problem, scope)(scope, receive, send_with_id)
        finally:
            body.release()
        route = getattr(target.scoring or scope.get("route"), "name", "none")
        record_request(target, route, status, started, scope.get("caller"), is_traced, "asgi")
        return None

    async def _admit(self, scope: Scope, headers: dict[bytes, bytes], target: Target) -> ASGIApp:
        """What answers the request, if it may go on."""
        if target.moved_to:
            query = scope["query_string"].decode("latin-1")
            path = self._settings.path_prefix + quote(target.moved_to)
            return RedirectResponse(f"{path}?{query}" if query else path, 308)
        if target.path not in PROBES:
            scope["caller"] = await self._guard.admit(scope, headers, target.role)
        if "\0" in target.path:
            raise NotFound("not_found", "No path holds a NUL character.")
        return self._app
