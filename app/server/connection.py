"""uvicorn's HTTP connection, with a fast path for plain scoring requests.

A task, a scope and a timer for each request take longer than all of Oddsmith's own work. So a
request that can be answered at once is, and uvicorn gets the bytes of any other, untouched.
"""

import asyncio
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.server.scoring_door import STOPPED_BY
from app.server.socket_fast_path import Admitted, FastPath


class ScoringConnection(HttpToolsProtocol):
    def __init__(self, fast_path: FastPath, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fast_path = fast_path
        self._is_parsing = False
        self._last_heard = monotonic()
        #: The request in hand: its bytes so far, head first, and how many more are to come.
        self._waiting: Admitted | None = None
        self._chunks: list[bytes | memoryview] = []
        self._missing = 0
        self._unsent: tuple[bytes, bytes] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_handler()

    def data_received(self, data: bytes) -> None:
        part: bytes | memoryview = data
        self._last_heard = monotonic()
        if self._unsent:
            self._send()
        if self._waiting is None:
            self._waiting = self._admit(data)
            if self._waiting is None:
                return super().data_received(data)
            head = self._waiting[0]
            self._chunks, self._missing = [head.content], head.length
            part = memoryview(data)[len(head.content) :]
        self._chunks.append(part)
        self._missing -= len(part)
        if self._missing <= 0:
            self._finish(self._waiting)
        return None

    def connection_lost(self, error: Exception | None) -> None:
        del self._chunks[1:]
        self._hand_over()  # So that the request is counted as one whose client left.
        super().connection_lost(error)
        self._unset_keepalive_if_required()

    def shutdown(self) -> None:
        self._send()
        self._hand_over()
        super().shutdown()

    def on_message_begin(self) -> None:
        self._is_parsing = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_parsing = False
        super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """The fast path leaves the timer running, so see whether it has been used since."""
        remaining = self._last_heard + self.timeout_keep_alive - monotonic()
        if remaining <= 0:
            return super().timeout_keep_alive_handler()
        self.timeout_keep_alive_task = self.loop.call_later(
            remaining, self.timeout_keep_alive_handler
        )
        return None

    def _admit(self, data: bytes) -> Admitted | None:
        """Only if no earlier request or reply is in the way."""
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self._is_parsing or is_answering or self.flow.write_paused:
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
        # Replies that leave together take less of the kernel's time than each alone.
        self.loop.call_soon(self._send)
        return None

    def _send(self) -> None:
        reply, self._unsent = self._unsent, None
        if reply and not self.transport.is_closing():
            self.transport.writelines(reply)

    def _hand_over(self) -> None:
        chunks, self._waiting, self._chunks = self._chunks, None, []
        if chunks:
            super().data_received(b"".join(chunks))
