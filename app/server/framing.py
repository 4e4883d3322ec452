"""uvicorn's HTTP connection, made exact about where each request ends and how a connection does."""

import asyncio
from collections import deque
from typing import Any

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.core.errors import problem
from app.server.refusals import Refusals

MAX_HEAD_BYTES = 2**15
MAX_HEADERS = 200
#: The parser cannot be stopped within a piece, so this bounds the requests that wait their turn.
_PIECE_BYTES = 2**14

_HEAD_TOO_LARGE = problem(
    431,
    "head_too_large",
    f"A request's URL and headers may take {MAX_HEAD_BYTES:,} bytes, in {MAX_HEADERS} headers.",
)


class FramedConnection(HttpToolsProtocol):
    def __init__(self, refusals: Refusals, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._refusals = refusals
        self._unread: bytes | memoryview = b""
        self._is_parsing = self._is_in_body = self._has_eof = False
        #: Since the last byte of a body, so chunk extensions and trailers are bounded too.
        self._head_bytes = 0
        #: Once no more is to be read: what to send after the replies that are owed.
        self._last_words: bytes | None = None
        self.url = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _QueueFlow(transport, self.pipeline)
        self._outlet = _Outlet(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._drop_waiting()
        super().connection_lost(error)
        self._unset_keepalive_if_required()

    def data_received(self, data: bytes) -> None:
        if self._last_words is None and not self._outlet.is_closing():
            self._unread = memoryview(bytes(self._unread) + data)
            self._parse()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has finished sending may still be reading."""
        self._has_eof = True
        self._end(self._last_words or b"")
        return True

    def shutdown(self) -> None:
        if self._outlet.is_closing():
            self.transport.close()
        super().shutdown()

    def on_message_begin(self) -> None:
        self._is_parsing = True
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._is_in_body:  # A trailer must not pass for a header.
            super().on_header(name, value)
        if len(self.headers) > MAX_HEADERS:
            raise OverflowError  # Stops the parser.

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self.cycle.transport = self._outlet  # type: ignore[assignment]
            self._is_in_body = True

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_in_body:
            super().on_message_complete()
        self._is_parsing = self._is_in_body = False

    def on_response_complete(self) -> None:
        if self._outlet.is_closing():
            self._drop_waiting()
        super().on_response_complete()
        if self._last_words is not None:
            self._end(self._last_words)
        elif not self.transport.is_closing():
            self.flow.resume_reading()
            self._parse()

    def _parse(self) -> None:
        while self._unread and not self.pipeline:
            size = min(_PIECE_BYTES, MAX_HEAD_BYTES - self._head_bytes)
            if not size:
                return self._refuse(_HEAD_TOO_LARGE)
            piece, self._unread = self._unread[:size], self._unread[size:] or b""
            self._head_bytes += len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as offer:
                self._decline_upgrade(piece[offer.args[0] :])
            except httptools.HttpParserError as error:
                is_crowded = len(self.headers or ()) > MAX_HEADERS
                self._refuse(_HEAD_TOO_LARGE if is_crowded else _not_http(error))
            if not self._is_parsing:
                self._head_bytes = 0
        return None

    def _decline_upgrade(self, rest: bytes | memoryview) -> None:
        """The parser skips the body of such a request, so it gets it again without the offer."""
        method, version = self.parser.get_method(), self.parser.get_http_version()
        if method == b"CONNECT":
            return self._refuse(_not_http("CONNECT is for proxies"))
        lines = [b"%b %b HTTP/%b" % (method, self.url, version.encode())]
        lines += [b":".join(header) for header in self.headers if header[0] != b"upgrade"]
        self._unread = memoryview(b"".join([b"\r\n".join(lines), b"\r\n\r\n", rest, self._unread]))
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's is.
        return None

    def _owes_reply(self) -> bool:
        """Whether a request has come whole, and is not yet answered."""
        is_answering = self.cycle is not None and not self.cycle.response_complete
        is_owed = bool(self.pipeline) or (is_answering and not self._is_in_body)
        return is_owed and not self._outlet.is_closing()

    def _refuse(self, content: dict[str, Any]) -> None:
        self._end(self._refusals.reply(content, self.url, is_logged=self._is_in_body))

    def _end(self, last_words: bytes = b"") -> None:
        self._last_words, self._unread = last_words, b""
        if self._owes_reply():
            return
        if self._is_in_body:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        if not (self._is_in_body and self.cycle.response_started):
            self._outlet.write(last_words)
        self._outlet.close()
        if self._has_eof:
            self.transport.close()
        else:
            self.flow.resume_reading()

    def _drop_waiting(self) -> None:
        self._unread = b""
        self.pipeline.clear()


def _not_http(reason: object) -> dict[str, Any]:
    return problem(400, "malformed_request", f"This is not a valid HTTP/1.1 request: {reason}.")


class _QueueFlow(FlowControl):
    """Reads no more while requests wait their turn. uvicorn would, after every reply."""

    def __init__(self, transport: asyncio.Transport, waiting: deque[Any]) -> None:
        super().__init__(transport)
        self._waiting = waiting

    def resume_reading(self) -> None:
        if not self._waiting:
            super().resume_reading()


class _Outlet:
    """A transport that closes only its own half (RFC 9112, section 9.6).

    Closing both while the client still sends would reset the connection, and lose the reply.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closed = False

    def is_closing(self) -> bool:
        return self.is_closed or self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if not self.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        if not self.is_closing():
            self.is_closed = True
            self._transport.write_eof()
