"""Answers a routine scoring request without waiting for anything.

It takes the same steps as the gateway and the lean routes, but only when all go well. It leaves
every refusal and error to them, so that each has one home.
"""

from time import perf_counter

from app.access.guard import Address, Guard
from app.access.roles import Role
from app.core.errors import ServiceError
from app.core.runtime import Runtime
from app.server.request_head import END_OF_HEAD, Head
from app.server.request_log import RequestIds, record_request
from app.server.scoring_routes import count_reply
from app.serving.cache import ModelCache
from app.serving.call import THREAD_PYTHON_BYTES, Call, Headers, NeedsOffload

_OK = b"HTTP/1.1 200 OK\r\n%b\r\nx-request-id: %b\r\ncontent-length: %d" + END_OF_HEAD

#: A request's head, its caller's name, and when it began.
Admitted = tuple[Head, str, float]


class Shortcut:
    def __init__(self, runtime: Runtime) -> None:
        self._settings = runtime.settings
        self._guard = runtime.shared(Guard)
        self._models = runtime.shared(ModelCache)
        self._ids = RequestIds()

    def admit(self, head: Head, client: Address) -> Admitted | None:
        started = perf_counter()
        try:
            caller = self._guard.admit_known("POST", client, head.headers, Role.PREDICT)
        except ServiceError:
            return None
        fits = head.length <= self._settings.max_prediction_bytes
        return (head, caller, started) if caller and fits else None

    def answer(
        self, request: Admitted, chunks: list[bytes | memoryview], headers: Headers
    ) -> tuple[bytes, bytes] | None:
        """The reply's head, which starts with these headers, and its body. May raise NotHere."""
        head, caller, started = request
        predictor = self._models.peek(head.route.model, head.route.version)
        if predictor is None:
            return None
        call = Call(b"".join(chunks), head.headers, head.query, self._settings)
        try:
            reply = head.route.codec(predictor, call)
        except NeedsOffload:
            raise
        except Exception:  # The full route meets it again, and reports it.
            if head.length > THREAD_PYTHON_BYTES:
                raise NeedsOffload from None  # One long turn on the loop is enough.
            return None
        if predictor.has_grown:
            return None
        count_reply(predictor, reply)
        request_id, is_traced = self._ids.take(head.headers)
        lines = b"\r\n".join(map(b": ".join, headers + reply.headers))
        seconds = perf_counter() - started
        record_request("POST", head.path, head.route.name, 200, seconds, caller, not is_traced)
        return _OK % (lines, request_id, len(reply.body)), reply.body
