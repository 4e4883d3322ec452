"""Recognizes the head of a plain scoring request: keep-alive, with a short body of known length."""

from dataclasses import dataclass
from functools import lru_cache

import httptools

from app.server.bodies import MAX_LENGTH_DIGITS
from app.server.scoring_door import is_form
from app.server.targets import Target, find_target
from app.serving.call import INLINE_BYTES
from app.serving.routes import ScoringRoute

PLAIN_HEAD_BYTES = 4096
END_OF_HEAD = b"\r\n\r\n"

_NOT_PLAIN = frozenset({b"transfer-encoding", b"expect", b"content-encoding"})


@dataclass(frozen=True, slots=True)
class Head:
    content: bytes
    target: Target
    route: ScoringRoute
    query: bytes
    headers: dict[bytes, bytes]
    length: int


# A client's heads mostly differ only in their length.
@lru_cache(maxsize=1024)
def read_head(content: bytes, prefix: str) -> Head | None:
    parts = _Parts()
    if not (content.startswith(b"POST /") and parts.parse(content)):
        return None
    raw_path, _, query = parts.url.partition(b"?")
    path, headers = raw_path.decode("latin-1"), parts.headers
    digits = headers.get(b"content-length", b"0")
    length = int(digits) if len(digits) <= MAX_LENGTH_DIGITS else 0
    is_literal = parts.url.isascii() and "%" not in path and b"#" not in parts.url
    is_short = 0 < length <= INLINE_BYTES and _NOT_PLAIN.isdisjoint(headers)
    target = find_target("POST", path, prefix)
    if is_literal and is_short and target.scoring and not is_form(headers):
        return Head(content, target, target.scoring, query, headers, length)
    return None


class _Parts:
    """Collects what httptools finds in a request's line and headers."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self._parser = httptools.HttpRequestParser(self)
        self._stays_open = False

    def parse(self, content: bytes) -> bool:
        """Whether this is valid HTTP/1.1 that leaves the connection open."""
        try:
            self._parser.feed_data(content)
        except httptools.HttpParserUpgrade:
            pass  # An offer, which Java's client makes with every request, and which is ignored.
        except httptools.HttpParserError:
            return False
        return self._stays_open

    def on_headers_complete(self) -> None:
        parser = self._parser
        self._stays_open = parser.get_http_version() == "1.1" and parser.should_keep_alive()

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")
