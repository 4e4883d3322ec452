"""The one door to every route: request ids, access, limits, errors, logs and metrics.

It is plain ASGI because a one-row prediction leaves only microseconds for all of this.
"""

import logging
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access.guard import Guard
from app.access.roles import PROBES, Role, required_role
from app.core.errors import NotFound, problem_of
from app.core.runtime import Runtime
from app.server.limits import limit_body
from app.server.request_log import RequestIds, record_request
from app.web.problems import problem_response

#: As nginx records a request whose client left before the reply.
CLIENT_LEFT = 499

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app = app
        self._settings = runtime.settings
        self._guard = runtime.shared(Guard)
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
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        # Safe to take from anyone: it only makes cookies secure and printed addresses https.
        if headers.get(b"x-forwarded-proto") == b"https":
            scope["scheme"] = "https"
        path = self._strip_prefix(scope)
        role = required_role(scope["method"], path)
        try:
            if path not in PROBES:
                scope["caller"] = await self._guard.admit(scope, headers, role)
            if "\0" in path:
                raise NotFound("not_found", "No path holds a NUL character.")
            receive = limit_body(self._settings, path, headers.get(b"content-length"), receive)
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            status = CLIENT_LEFT
        except Exception as error:
            problem = problem_of(error)
            if problem["status"] >= 500:
                logger.error(problem["code"], exc_info=error)
            if not status:
                await problem_response(problem, scope)(scope, receive, send_with_id)
        is_routine = status < 400 and (role is Role.PREDICT or path in PROBES) and not is_traced
        route = scope.get("route_name") or getattr(scope.get("route"), "name", "none")
        seconds, caller = perf_counter() - started, scope.get("caller")
        record_request(scope["method"], path, route, status, seconds, caller, is_routine)
        return None

    def _strip_prefix(self, scope: Scope) -> str:
        """A proxy may pass the prefix on or take it off; routes never see it."""
        path, prefix = scope["path"], self._settings.path_prefix
        scope["path_prefix"] = prefix
        has_prefix = prefix and (path == prefix or path.startswith(f"{prefix}/"))
        # Under the prefix /api, a path that starts with /api/v1/ has already lost it.
        if has_prefix and not path.startswith("/v1/", len(prefix)):
            path = scope["path"] = path.removeprefix(prefix) or "/"
        return path
