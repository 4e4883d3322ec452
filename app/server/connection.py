"""An HTTP connection with a fast path for plain scoring requests.

A task, a scope and a timer for each request take longer than all of Oddsmith's own work. So a
request that can be answered at once is, and uvicorn gets the bytes of any other, untouched.
"""

from math import inf
from typing import Any

from app.core.runtime import Runtime
from app.server.bounded_connection import BoundedConnection
from app.server.rooms import Claim
from app.server.scoring_door import STOPPED_BY
from app.server.socket_fast_path import Admitted, FastPath


class ScoringConnection(BoundedConnection):
    def __init__(self, runtime: Runtime, *arguments: Any, **options: Any) -> None:
        super().__init__(runtime, *arguments, **options)
        self._fast_path = runtime.shared(FastPath)
        self._held = Claim(self._rooms.bodies["max_prediction_bytes"])
        #: The request in hand: its bytes so far, head first, and how many more are to come.
        self._waiting: Admitted | None = None
        self._chunks: list[bytes | memoryview] = []
        self._missing = 0
        self._unsent: tuple[bytes, bytes] | None = None

    def data_received(self, data: bytes) -> None:
        part: bytes | memoryview = data
        if self._unsent:
            self._send()
        if self._waiting is None:
            self._waiting = self._admit(data)
            if self._waiting is None:
                return super().data_received(data)
            head, _, self._progress_at = self._waiting
            self._chunks, self._missing = [head.content], head.length
            part = memoryview(data)[len(head.content) :]
        self._chunks.append(part)
        self._missing -= len(part)
        if self._missing <= 0:
            self._finish(self._waiting)
        elif part:
            self._note_body(len(part))
            if not self._held.grow(len(part)):
                self._hand_over()
        return None

    def eof_received(self) -> bool:  # type: ignore[override]
        self._leave_fast_path()
        return super().eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        del self._chunks[1:]
        self._hand_over()  # So that the request is counted as one whose client left.
        super().connection_lost(error)

    def retire(self, within: float) -> None:
        self._leave_fast_path()
        super().retire(within)

    def shutdown(self) -> None:
        self._leave_fast_path()
        super().shutdown()

    def _time_out(self) -> None:
        self._leave_fast_path()
        super()._time_out()

    def _is_spare(self, before: float) -> bool:
        return self._waiting is None and super()._is_spare(before)

    def _admit(self, data: bytes) -> Admitted | None:
        """Only if no earlier request or reply is in the way, and the connection is to stay open."""
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self._is_parsing or is_answering or self.flow.write_paused:
            return None
        if self.deadline != inf or self._outlet.is_closed or self._rooms.replies.free <= 0:
            return None
        return self._fast_path.admit(data, self.client)

    def _finish(self, request: Admitted) -> None:
        if self._missing < 0:  # Another request follows in the same bytes.
            return self._hand_over()
        try:
            body, headers = b"".join(self._chunks[1:]), self.server_state.default_headers
            self._unsent = self._fast_path.answer(request, body, headers)
        except Exception as error:  # The gateway reports it, or the pipeline offloads the request.
            self._hand_over()
            self.scope["state"][STOPPED_BY] = error  # Its task has yet to start.
            return None
        if self._unsent is None:
            return self._hand_over()
        self._waiting, self._chunks = None, []
        if self._held.size:
            self._held.release()
        # Replies that leave together take less of the kernel's time than each alone.
        self.loop.call_soon(self._send)
        return None

    def _send(self) -> None:
        reply, self._unsent = self._unsent, None
        if reply and not self.transport.is_closing():
            self.transport.writelines(reply)

    def _leave_fast_path(self) -> None:
        self._send()
        self._hand_over()

    def _hand_over(self) -> None:
        self._held.release()
        chunks, self._waiting, self._chunks = self._chunks, None, []
        if chunks:
            super().data_received(b"".join(chunks))
