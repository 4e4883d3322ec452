"""Takes a plain scoring request to the pipeline straight from the socket, and writes the reply.

It refuses nothing and words no error: it leaves those to the gateway, so that each has one home.
"""

from time import perf_counter

from app.access.guard import Address, Guard
from app.core.errors import ServiceError
from app.core.runtime import Runtime
from app.server.request_head import END_OF_HEAD, PLAIN_HEAD_BYTES, Head, read_head
from app.server.request_log import RequestIds, record_request
from app.serving.call import Call, Headers
from app.serving.pipeline import Pipeline

_OK = b"HTTP/1.1 200 OK\r\n%b\r\nx-request-id: %b\r\ncontent-length: %d" + END_OF_HEAD

#: A request's head, its caller's name, and when it began.
Admitted = tuple[Head, str, float]
#: A head and a body.
Reply = tuple[bytes, bytes]


class FastPath:
    def __init__(self, runtime: Runtime) -> None:
        self._settings = runtime.settings
        self._guard = runtime.shared(Guard)
        self._pipeline = runtime.shared(Pipeline)
        self._ids = RequestIds()

    def admit(self, data: bytes, client: Address) -> Admitted | None:
        """The request that the data starts with, if it is plain and allowed."""
        started, settings = perf_counter(), self._settings
        end = data.find(END_OF_HEAD, 0, PLAIN_HEAD_BYTES)
        head = read_head(data[: end + len(END_OF_HEAD)], settings.path_prefix) if end > 0 else None
        if head is None or head.length > getattr(settings, head.target.body_limit):
            return None
        try:
            caller = self._guard.admit_known(client, head.headers, head.target.role)
        except ServiceError:
            return None
        return (head, caller, started) if caller else None

    def answer(self, request: Admitted, body: bytes, headers: Headers) -> Reply | None:
        """The reply, which starts with these headers; or None, with nothing scored."""
        head, caller, started = request
        call = Call(body, head.headers, head.query, self._settings)
        answer = self._pipeline.answer_at_once(head.route, call)
        if answer is None:
            return None
        request_id, is_traced = self._ids.take(head.headers)
        lines = b"\r\n".join(map(b": ".join, headers + answer.headers))
        record_request(head.target, head.route.name, 200, started, caller, is_traced, "socket")
        return _OK % (lines, request_id, len(answer.body)), answer.body
