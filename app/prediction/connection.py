"""An HTTP connection for clients that only ask for predictions.

uvicorn's general machinery takes longer for each request than all of Oddsmith does. This takes
only plain scoring requests, and runs the same ASGI application on them, gateway included. At the
first request of any other kind, uvicorn's own protocol takes the connection over for good.
"""

import asyncio
from functools import lru_cache
from time import monotonic
from typing import Any, cast

import httptools
from starlette.types import Message
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.protocols.utils import get_local_addr, get_remote_addr
from uvicorn.server import ServerState

from app.access.roles import SCORING
from app.prediction.call import INLINE_BYTES, Headers

MAX_HEAD_BYTES = 4096
_END_OF_HEAD = b"\r\n\r\n"
_NOT_PLAIN = frozenset({b"transfer-encoding", b"expect", b"upgrade"})


class ScoringConnection(asyncio.Protocol):
    """Takes one request at a time. Bytes that come early wait, with reading paused."""

    def __init__(
        self,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: Any = None,
    ) -> None:
        self._config, self._server, self._app_state = config, server_state, app_state
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._chunks: list[bytes] = []
        self._missing = 0
        self._early = b""
        self._arrival: asyncio.Future[None] | None = None
        self._start: Message = {}
        self._idle_since = monotonic()
        self._is_last = self._is_backed_up = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._server.connections.add(self)  # type: ignore[arg-type]
        self._scope = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": "POST",
            "scheme": "http",
            "server": get_local_addr(self._transport),
            "client": get_remote_addr(self._transport),
        }
        self._close_if_idle()

    def connection_lost(self, _: Exception | None) -> None:
        self._server.connections.discard(self)
        self._timer.cancel()
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._missing:
            data = self._take_body(data)
        if not data:
            return
        if self._task or self._is_backed_up:
            self._early += data
            self._transport.pause_reading()
            return
        end = data.find(_END_OF_HEAD, 0, MAX_HEAD_BYTES) + len(_END_OF_HEAD)
        head = _read_head(data[:end]) if end > len(_END_OF_HEAD) else None
        if head is None:
            self._hand_over(data)
            return
        self._chunks, self._missing = [], head.length
        self._task = self._loop.create_task(self._respond(head))
        self.data_received(data[end:])

    def pause_writing(self) -> None:
        self._is_backed_up = True

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._go_on()

    def shutdown(self) -> None:
        """uvicorn calls this when it stops."""
        self._is_last = True
        self._go_on()

    async def _respond(self, head: "_Head") -> None:
        self._start = {}
        try:
            await self._config.loaded_app(self._scope | head.scope, self._receive, self._send)
        finally:
            self._is_last |= not self._start
            self._task, self._chunks, self._idle_since = None, [], monotonic()
            if self._early or self._is_last:
                self._go_on()

    async def _receive(self) -> Message:
        while self._missing:
            if self._transport.is_closing():
                return {"type": "http.disconnect"}
            self._arrival = self._loop.create_future()
            await self._arrival
        return {"type": "http.request", "body": b"".join(self._chunks)}

    async def _send(self, message: Message) -> None:
        """Scoring routes and errors alike send their length, and then their whole body."""
        if message["type"] == "http.response.start":
            self._start = message
        elif not self._transport.is_closing():
            headers = self._server.default_headers + self._start["headers"]
            if self._is_last:
                headers.append((b"connection", b"close"))
            head = STATUS_LINE[self._start["status"]] + b"\r\n".join(map(b": ".join, headers))
            self._transport.writelines((head + _END_OF_HEAD, message["body"]))

    def _take_body(self, data: bytes) -> bytes:
        """Keep what belongs to this request, unless it has been refused, and return the rest."""
        body, rest = data[: self._missing], data[self._missing :]
        self._missing -= len(body)
        if self._task:
            self._chunks.append(body)
        if self._arrival and not self._missing:
            self._wake()
        return rest

    def _wake(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival and not arrival.done():
            arrival.set_result(None)

    def _go_on(self) -> None:
        if self._task or self._transport.is_closing():
            return
        if self._is_last:
            self._transport.close()
        elif self._early and not self._is_backed_up:
            early, self._early = self._early, b""
            self._transport.resume_reading()
            self.data_received(early)

    def _hand_over(self, data: bytes) -> None:
        self.connection_lost(None)
        general = HttpToolsProtocol(self._config, self._server, self._app_state, self._loop)
        self._transport.set_protocol(general)
        general.connection_made(self._transport)
        general.data_received(data)

    def _close_if_idle(self) -> None:
        """One timer looks now and then, which costs less than a new one for each request."""
        limit = self._config.timeout_keep_alive
        remaining = limit if self._task else self._idle_since + limit - monotonic()
        self._timer = self._loop.call_later(max(remaining, 1), self._close_if_idle)
        if remaining <= 0:
            self._transport.close()


class _Head:
    """Collects what httptools finds in a request's line and headers."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: Headers = []
        self.length = 0
        self.scope: dict[str, Any] = {}
        self.is_plain = False
        self.parser = httptools.HttpRequestParser(self)

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        self.is_plain = self.parser.get_http_version() == "1.1" and self.parser.should_keep_alive()


# A client's heads mostly differ only in their length.
@lru_cache(maxsize=1024)
def _read_head(content: bytes) -> _Head | None:
    """None unless this starts a scoring request whose body is short and of a stated length."""
    if not content.startswith(b"POST /"):
        return None
    head = _Head()
    try:
        head.parser.feed_data(content)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        return None
    named = dict(head.headers)
    head.length = int(named.get(b"content-length", 0))
    raw_path, _, query = head.url.partition(b"?")
    path = raw_path.decode("latin-1")
    is_literal = head.url.isascii() and "%" not in path and b"#" not in head.url
    is_short = 0 < head.length <= INLINE_BYTES and _NOT_PLAIN.isdisjoint(named)
    if not (head.is_plain and is_literal and is_short and SCORING.fullmatch(path)):
        return None
    head.scope = {"path": path, "query_string": query, "headers": tuple(head.headers)}
    return head
