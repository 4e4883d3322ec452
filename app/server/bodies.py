"""Hands a route its request's body: inflated, and counted against its limits as it arrives."""

import asyncio
import zlib

from starlette.types import Message, Receive

from app.core.errors import Malformed, TooLarge, Unsupported
from app.core.settings import MIB, Settings
from app.server.rooms import FREE_BYTES, Claim, Rooms, no_room

#: Enough for any 64-bit length.
MAX_LENGTH_DIGITS = 20
#: An upload goes to the disk, through so much memory.
_UPLOAD_BUFFER_BYTES = 4 * MIB
#: What is inflated between two turns of the event loop: about a millisecond's work.
_STEP_IN_BYTES, _STEP_OUT_BYTES = 2**14, 2**18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Body:
    """`setting` names its limit. Call `release` once the request has ended."""

    def __init__(self, settings: Settings, rooms: Rooms, setting: str) -> None:
        self._setting, self._limit = setting, getattr(settings, setting)
        self._held = Claim(rooms.bodies[setting])
        self._buffered = Claim(rooms.bodies["max_prediction_bytes"])
        self._sent_bytes = 0

    def open(self, headers: dict[bytes, bytes], receive: Receive) -> Receive:
        """Refuses at once what the headers alone condemn."""
        length = headers.get(b"content-length", b"0")
        if len(length) > MAX_LENGTH_DIGITS:
            detail = f"Content-Length may have {MAX_LENGTH_DIGITS} digits at most."
            raise Malformed("malformed_request", detail)
        if int(length) > self._limit:
            raise TooLarge("body_too_large", self._over_limit("is over"))
        is_chunked = b"transfer-encoding" in headers
        encoding = headers.get(b"content-encoding", b"").lower()
        if encoding in (b"", b"identity") or not (is_chunked or int(length)):
            is_small = not is_chunked and int(length) <= FREE_BYTES
            return receive if is_small else self._kept(self._sent(receive))
        if encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise Unsupported("unsupported_encoding", "Content-Encoding must be gzip or deflate.")
        return self._kept(_Inflater(self._sent(receive)).receive)

    def release(self) -> None:
        if self._held.size:
            self._held.release()
            self._buffered.release()

    def _sent(self, receive: Receive) -> Receive:
        async def count() -> Message:
            message = await receive()
            self._sent_bytes += len(message.get("body", b""))
            if self._sent_bytes > self._limit:
                raise TooLarge("body_too_large", self._over_limit("is over"))
            return message

        return count

    def _kept(self, receive: Receive) -> Receive:
        async def count() -> Message:
            message = await receive()
            size = len(message.get("body", b""))
            if self._held.size + size > self._limit:
                raise TooLarge("too_large", self._over_limit("inflates past"))
            buffers = self._setting == "max_upload_bytes" and self._held.size < _UPLOAD_BUFFER_BYTES
            if not self._held.grow(size) or (buffers and not self._buffered.grow(size)):
                raise no_room("requests")
            return message

        return count

    def _over_limit(self, verb: str) -> str:
        advice = "Send less, or raise that setting."
        if self._setting == "max_prediction_bytes":
            advice = "Send fewer rows at a time, or upload them as a dataset and POST /batches."
        limit = f"{self._limit:,} bytes (ODDSMITH_{self._setting.upper()})"
        return f"The body {verb} the limit of {limit}. {advice}"


class _Inflater:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._unread = memoryview(b"")
        self._has_more, self._has_ended = True, False

    async def receive(self) -> Message:
        if self._unread:
            await asyncio.sleep(0)
        elif self._has_more or self._has_ended:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._unread, self._has_more = memoryview(message["body"]), message["more_body"]
        content = self._step() if self._unread else b""
        self._has_ended = not (self._unread or self._has_more)
        if self._has_ended and not self._stream.eof:
            raise _damaged()
        return {"type": "http.request", "body": content, "more_body": not self._has_ended}

    def _step(self) -> bytes:
        if self._stream.eof:  # A gzip file may have several members.
            self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        piece = self._unread[:_STEP_IN_BYTES]
        try:
            content = self._stream.decompress(piece, _STEP_OUT_BYTES)
        except zlib.error:
            raise _damaged() from None
        left = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
        self._unread = self._unread[len(piece) - len(left) :]
        return content


def _damaged() -> Malformed:
    return Malformed("malformed_body", "The body is not a whole gzip or deflate stream.")
