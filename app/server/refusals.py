"""Words the refusals that a connection makes before there is a request for the gateway."""

from time import perf_counter
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from app.core.runtime import Runtime
from app.server.problems import error_response
from app.server.request_log import RequestIds, record_request
from app.server.targets import find_target


class Refusals:
    def __init__(self, runtime: Runtime) -> None:
        self._prefix = runtime.settings.path_prefix
        self._ids = RequestIds()

    def reply(self, problem: dict[str, Any], url: bytes, *, is_logged: bool) -> bytes:
        """A whole HTTP reply, the last of its connection. `url` is as much of it as has come."""
        target = find_target("", url[:200].partition(b"?")[0].decode("latin-1"), self._prefix)
        request_id, _ = self._ids.take({})
        if not is_logged:
            record_request(target, "none", problem["status"], perf_counter(), None, False, "socket")
        response = error_response(problem, {"path": target.path, "headers": []})
        headers = [*response.raw_headers, (b"x-request-id", request_id), (b"connection", b"close")]
        lines = b"".join(b"%b: %b\r\n" % header for header in headers)
        return b"%b%b\r\n%b" % (STATUS_LINE[problem["status"]], lines, bytes(response.body))
