"""Bounds how many connections there are, and how long each may keep the server waiting."""

import asyncio
from time import perf_counter
from typing import Any

from app.core.errors import problem
from app.core.runtime import Runtime
from app.server.framing import FramedConnection
from app.server.refusals import Refusals
from app.server.rooms import Claim, Rooms

#: So much of a body must come in each idle time, or a trickle would hold its memory for ever.
PROGRESS_BYTES = 2**16
#: A connection that has been of no use for so long gives way to a new one, or ends its closing.
SPARE_SECONDS = 5
_CHECKS_PER_IDLE_TIME = 25


class BoundedConnection(FramedConnection):
    def __init__(self, runtime: Runtime, *arguments: Any, **options: Any) -> None:
        super().__init__(runtime.shared(Refusals), *arguments, **options)
        self._settings = runtime.settings
        self._rooms = runtime.shared(Rooms)
        self._unread_reply = Claim(self._rooms.replies)
        self._progress_at = perf_counter()
        self._body_bytes = self._buffered_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_later()
        if len(self.connections) > self._settings.max_connections:
            self._make_way()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._unread_reply.release()
        super().connection_lost(error)

    def on_message_begin(self) -> None:
        self._note_progress()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        if not self.cycle.response_complete:  # Skipping a refused body is no progress.
            self._note_body(len(body))
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._note_progress()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._unread_reply.force(self.transport.get_write_buffer_size())
        super().pause_writing()

    def resume_writing(self) -> None:
        self._unread_reply.release()
        super().resume_writing()

    def timeout_keep_alive_handler(self) -> None:
        """uvicorn's timer stops at any byte and misses the fast path, so `_check` does its job."""

    def _note_progress(self) -> None:
        self._progress_at, self._body_bytes = perf_counter(), 0

    def _note_body(self, size: int) -> None:
        self._body_bytes += size
        if self._body_bytes >= PROGRESS_BYTES:
            self._note_progress()

    def _check_later(self) -> None:
        seconds = self._settings.idle_seconds / _CHECKS_PER_IDLE_TIME
        self._timer = self.loop.call_later(seconds, self._check)

    def _check(self) -> None:
        self._check_later()
        buffered = self.transport.get_write_buffer_size()
        is_our_turn = not buffered and (self._owes_reply() or self.flow.read_paused)
        if is_our_turn or buffered != self._buffered_bytes:
            self._note_progress()
        self._buffered_bytes = buffered
        is_closing = self._outlet.is_closing() and not buffered
        patience = SPARE_SECONDS if is_closing else self._settings.idle_seconds
        if perf_counter() - self._progress_at < patience:
            return
        if buffered or is_closing:
            self.transport.abort()
        else:
            self._time_out()

    def _time_out(self) -> None:
        if not self._is_parsing:
            return self.transport.close()
        detail = (
            f"The request stalled. Each {PROGRESS_BYTES:,} bytes of it must come "
            f"within {self._settings.idle_seconds:g} seconds (ODDSMITH_IDLE_SECONDS)."
        )
        self._note_progress()
        return self._refuse(problem(408, "request_timeout", detail))

    def _make_way(self) -> None:
        """uvicorn's `limit_concurrency` would let idle connections shut every caller out."""
        before = perf_counter() - SPARE_SECONDS
        for other in self.connections:
            if isinstance(other, BoundedConnection) and other._is_spare(before):
                self.connections.discard(other)
                return other.transport.abort()
        self.connections.discard(self)
        detail = (
            f"This process has {self._settings.max_connections:,} connections open "
            "(ODDSMITH_MAX_CONNECTIONS). Try again soon."
        )
        return self._refuse(problem(503, "too_many_connections", detail))

    def _is_spare(self, before: float) -> bool:
        if self._progress_at > before:
            return False
        is_answering = self.cycle is not None and not self.cycle.response_complete
        return not (is_answering or self.transport.get_write_buffer_size())
