"""Tells a file's format by its content, and hands it to that format's reader."""

import codecs
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import chardet

from app.errors import Unsupported
from app.reading import columnar, delimited, records, workbook
from app.reading.blocks import wrong_encoding
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit, Source, unreadable
from app.reading.tidy import tidy
from app.settings import MIB, Settings
from models.errors import BadInput
from models.notice import Notice

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "parquet",
    b"PAR1\x19": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow_stream",
}
_MARKUP = re.compile(rb"\s*(?:%PDF-|<\?xml|<!doctype html|<html)", re.IGNORECASE)
# A comment or a code fence is let through, so that the error is about JSON.
_JSON = re.compile(rb"""(?:\s*(?://|```)[^\n]*\n)*\s*(?:\[\s*(?:[{\[\]]|$)|\{\s*(?:["'}]|$))""")
#: How much of a text is examined. A later byte that does not fit is refused, not garbled.
_ENCODING_BYTES = 16 * MIB
_SUPPORTED = "delimited text, a workbook, Parquet, Arrow, JSON or JSON Lines, gzipped or not"


def is_plain_text(start: bytes) -> bool:
    """Whether reading takes work in proportion to the size, and no native decoder of binary."""
    return _binary_format(start) is None


def _binary_format(start: bytes) -> str | None:
    return next((name for magic, name in _SIGNATURES.items() if start.startswith(magic)), None)


@contextmanager
def open_source(
    file: IO[bytes], options: ReadOptions, settings: Settings, limit: SizeLimit
) -> Iterator[Source]:
    """A file of any format, tidied. Read its chunks inside the block."""
    with ExitStack() as stack:

        def scratch() -> IO[bytes]:
            return stack.enter_context(tempfile.TemporaryFile())

        is_gzipped = _binary_format(_start(file)) == "gzip"
        if is_gzipped:
            file = _inflate(file, scratch(), limit)
        match _binary_format(start := _start(file)):
            case None if _MARKUP.match(start):
                raise _unsupported("a PDF" if b"%PDF-" in start else "HTML or XML")
            case None:
                encoding = options.encoding or _detect_encoding(file)
                source = _read_text(_as_utf8(file, encoding, scratch()), options, settings)
                _note_encoding(source, encoding, options)
            case "gzip":
                raise _unsupported("gzipped twice")
            case "workbook":
                source = workbook.read(file, options, settings, limit)
            case name:
                source = columnar.read(file, name, settings, limit)
        source.reading["compression"] = "gzip" if is_gzipped else None
        yield tidy(source, limit)


def _start(file: IO[bytes]) -> bytes:
    position = file.tell()
    start = file.read(4096)
    file.seek(position)
    return start


def _inflate(file: IO[bytes], target: IO[bytes], limit: SizeLimit) -> IO[bytes]:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as inflating:
            while block := inflating.read(MIB):
                limit.check(target.tell() + len(block))
                target.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise unreadable("gzip") from None
    target.seek(0)
    return target


def _detect_encoding(file: IO[bytes]) -> str:
    content = file.read(_ENCODING_BYTES + 4)
    file.seek(0)
    found = chardet.detect(
        content, max_bytes=_ENCODING_BYTES, encoding_era=chardet.EncodingEra.MODERN_WEB
    )
    if found["encoding"] is None:
        raise _unsupported(
            f"binary ({found['mime_type']})",
            " If it is text with control characters in it, give the `encoding` parameter.",
        )
    return found["encoding"].lower()


def _as_utf8(file: IO[bytes], encoding: str, target: IO[bytes]) -> IO[bytes]:
    """The text as UTF-8 with a line feed ending each line, positioned after any BOM."""
    start = _start(file)
    has_mac_line_ends = b"\r" in start.replace(b"\r\n", b"").rstrip(b"\r")
    if codecs.lookup(encoding).name not in ("ascii", "utf-8", "utf-8-sig") or has_mac_line_ends:
        try:
            shutil.copyfileobj(io.TextIOWrapper(file, encoding), codecs.getwriter("utf-8")(target))
        except UnicodeError:
            raise wrong_encoding(encoding) from None
        file = target
        file.seek(0)
    file.seek(len(codecs.BOM_UTF8) if _start(file).startswith(codecs.BOM_UTF8) else 0)
    return file


def _read_text(file: IO[bytes], options: ReadOptions, settings: Settings) -> Source:
    start = _start(file)
    if len(start) < 4096 and not start.strip():
        raise BadInput(
            "empty_file",
            "The file is empty. Send it as the request's body (curl --data-binary @FILE), "
            "or as the form field `file`.",
        )
    if options.delimiter is None and _JSON.match(start):
        return records.read(file, settings)
    return delimited.read(file, options, settings)


def _note_encoding(source: Source, encoding: str, options: ReadOptions) -> None:
    source.reading["encoding"] = "utf-8" if encoding == "ascii" else encoding
    if options.encoding is None and not encoding.startswith(("ascii", "utf")):
        message = f"The text was read as {encoding}. If letters look wrong, give `encoding`."
        source.notices.append(Notice("encoding_guessed", message))


def _unsupported(what: str, advice: str = "") -> Unsupported:
    return Unsupported("unsupported_format", f"The file is {what}. Send {_SUPPORTED}.{advice}")
