"""An HTTP connection with a fast path for plain scoring requests.

A task, a scope and a timer for each request take longer than all of Oddsmith's own work. So a
request that can be answered at once is, and uvicorn gets the bytes of any other, untouched.
"""

from math import inf
from typing import Any

from app.core.runtime import Runtime
from app.server.bounded_connection import BoundedConnection
from app.server.rooms import FREE_BYTES, Claim
from app.server.scoring_door import STOPPED_BY
from app.server.socket_fast_path import Admitted, FastPath, Reply


class ScoringConnection(BoundedConnection):
    def __init__(self, runtime: Runtime, *arguments: Any, **options: Any) -> None:
        super().__init__(runtime, *arguments, **options)
        self._fast_path = runtime.shared(FastPath)
        self._turn = runtime.shared(Turn)
        self._held = Claim(self._rooms.bodies["max_prediction_bytes"])
        #: The request in hand: its bytes so far, head first, and how many more are to come.
        self._waiting: Admitted | None = None
        self._chunks: list[bytes | memoryview] = []
        self._missing = 0

    def data_received(self, data: bytes) -> None:
        part: bytes | memoryview = data
        if self._waiting and not self._missing:  # It cannot wait for its turn, with more behind it.
            self.send(self.answer())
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

    def answer(self) -> Reply | None:
        """The reply that is still to be sent, if a whole request is in hand."""
        if self._waiting is None or self._missing:
            return None
        reply, headers = None, self.server_state.default_headers
        try:
            if self._rooms.replies.free > 0:
                reply = self._fast_path.answer(self._waiting, b"".join(self._chunks[1:]), headers)
        except Exception as error:  # The gateway reports it, or the pipeline offloads the request.
            self._hand_over()
            self.scope["state"][STOPPED_BY] = error  # Its task has yet to start.
            return None
        if reply is None:
            self._hand_over()
            return None
        self._waiting, self._chunks = None, []
        if self._held.size:
            self._held.release()
        if len(reply[1]) <= FREE_BYTES:
            return reply
        self.send(reply)  # Only then does it count against the room for replies.
        return None

    def send(self, reply: Reply | None) -> None:
        if reply and not self.transport.is_closing():
            self.transport.writelines(reply)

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
        if self.deadline != inf or self._outlet.is_closed:
            return None
        return self._fast_path.admit(data, self.client)

    def _finish(self, request: Admitted) -> None:
        if self._missing < 0:  # Another request follows in the same bytes.
            self._hand_over()
        elif request[0].length <= FREE_BYTES:
            self._turn.join(self)
        else:
            self.send(self.answer())

    def _leave_fast_path(self) -> None:
        self.send(self.answer())
        self._hand_over()

    def _hand_over(self) -> None:
        self._held.release()
        chunks, self._waiting, self._chunks = self._chunks, None, []
        if chunks:
            super().data_received(b"".join(chunks))


class Turn:
    """The small requests that come in one turn of the event loop: all are answered, then all sent.

    System calls empty the processor's caches, so taking each through alone is a sixth slower.
    """

    def __init__(self, _: Runtime) -> None:
        self._connections: list[ScoringConnection] = []

    def join(self, connection: ScoringConnection) -> None:
        if not self._connections:
            connection.loop.call_soon(self._take)
        self._connections.append(connection)

    def _take(self) -> None:
        connections, self._connections = self._connections, []
        for connection, reply in [(each, each.answer()) for each in connections]:
            connection.send(reply)
