"""Recognizes the head of a plain scoring request: keep-alive, with a short body of known length."""

from dataclasses import dataclass
from functools import lru_cache

import httptools

from app.server.scoring_door import is_form
from app.server.targets import Target, find_target
from app.serving.call import INLINE_BYTES
from app.serving.routes import ScoringRoute

MAX_HEAD_BYTES = 4096
END_OF_HEAD = b"\r\n\r\n"

_NOT_PLAIN = frozenset({b"transfer-encoding", b"expect", b"upgrade"})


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
    length = int(headers.get(b"content-length", 0))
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

    def parse(self, content: bytes) -> bool:
        """Whether this is valid HTTP/1.1 that leaves the connection open."""
        parser = httptools.HttpRequestParser(self)
        try:
            parser.feed_data(content)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return False
        return parser.get_http_version() == "1.1" and parser.should_keep_alive()

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")
