"""Tells a file's format by its content, and hands it to that format's reader."""

import io
import re
import tempfile
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, AnyStr

import chardet
from chardet.registry import lookup_encoding

from app.core.errors import Unsupported
from app.core.memory_cap import growing_at_most
from app.core.settings import MIB, Settings
from app.reading.formats import archives, arff, columnar, delimited, records, workbook
from app.reading.formats.tidy import tidy
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit, Source
from models.core.errors import BadInput
from models.core.notice import Notice

#: What Windows and Excel write in Western Europe and the Americas.
WESTERN = "cp1252"

_UNICODE = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
]
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "parquet",
    b"PAR1\x19": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow_stream",
}
#: How files that are not read begin.
_OTHER_FORMATS = {
    "a PDF": rb"\s*%PDF-",
    "HTML or XML": rb"(?i)\s*(?:<\?xml|<!doctype html|<html)",
    "an SPSS file": rb"\$FL[23]@|[^,;\t]{40}ASCII SPSS PORT FILE",
    "a Stata file": rb"<stata_dta>|[f-s][\x01\x02]\x01[\x00-\x01]",
    "a SAS file": rb"\x00{12}\xc2\xea\x81[\x60\x63]|HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\* ",
    "an R data file": rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]",
}
# A comment or a code fence is let through, so that the error is about JSON.
_JSON = re.compile(r"""(?:\s*(?://|```)[^\n]*\n)*\s*(?:\[\s*(?:[{\[\]]|$)|\{\s*(?:["'}]|$))""")
#: How much of a text is examined. A later byte that does not fit is refused, not garbled.
_ENCODING_BYTES = 16 * MIB
_SUPPORTED = "delimited text such as CSV, a workbook, Parquet, Arrow, ARFF, JSON or JSON Lines"
#: Reading Parquet or Arrow holds the file, its cells and a copy of some of them.
_COLUMNAR_COPIES = 5


def is_plain_text(start: bytes) -> bool:
    """Whether reading takes work in proportion to the size, and no native decoder of binary."""
    return _binary_format(start) is None


def _binary_format(start: bytes) -> str | None:
    return next((name for magic, name in _SIGNATURES.items() if start.startswith(magic)), None)


@contextmanager
def open_source(
    file: IO[bytes],
    options: ReadOptions,
    settings: Settings,
    limit: SizeLimit,
    code_page: str = WESTERN,
    wanted: Collection[str] = (),
) -> Iterator[Source]:
    """A file of any format, tidied. Read its chunks inside the block.

    `code_page` is that of a text which is not Unicode, unless `options` name one. `wanted` are the
    columns of the model that the file is for, if any.
    """
    with ExitStack() as stack:
        compression = None
        if _binary_format(_start(file)) == "zip" and not archives.is_workbook(file):
            target, compression = stack.enter_context(tempfile.TemporaryFile()), "zip"
            file = archives.inflate_zip(file, target, limit, options.member)
        if _binary_format(_start(file)) == "gzip":
            target = stack.enter_context(tempfile.TemporaryFile())
            file, compression = archives.inflate_gzip(file, target, limit), compression or "gzip"
        match _binary_format(start := _start(file)):
            case None if other := _other_format(start):
                raise _unsupported(other)
            case None:
                read = partial(_read_text, options, settings, limit, wanted)
                source = stack.enter_context(_text_source(file, options, code_page, read))
            case "gzip":
                raise _unsupported("gzipped twice")
            case "zip" if not archives.is_workbook(file):
                raise _unsupported("a zip archive inside another archive")
            case "zip" | "workbook":
                source = workbook.read(file, options, settings, limit, wanted)
            case name:
                # For the encodings whose headers do not show how far they inflate.
                stack.enter_context(growing_at_most(_COLUMNAR_COPIES * limit.size))
                source = columnar.read(file, name, settings, limit)
        source.reading["compression"] = compression
        if isinstance(source.chunks, Generator):
            stack.callback(source.chunks.close)  # It may be reading ahead.
        yield tidy(source, limit)


def _start(file: IO[AnyStr]) -> AnyStr:
    start = file.read(4096)
    file.seek(0)
    return start


def _other_format(start: bytes) -> str | None:
    return next((name for name, begins in _OTHER_FORMATS.items() if re.match(begins, start)), None)


@contextmanager
def _text_source(
    file: IO[bytes], options: ReadOptions, code_page: str, read: Callable[[IO[str]], Source]
) -> Iterator[Source]:
    encoding = (options.encoding or _find_encoding(file, code_page)).lower()
    # ASCII is UTF-8 so far, and `-sig` skips a BOM if there is one.
    codec = "utf-8-sig" if encoding in ("ascii", "utf-8") else encoding
    try:
        with io.TextIOWrapper(file, codec) as text:
            source = read(text)
            source.reading["encoding"] = codec.removesuffix("-sig")
            if options.encoding is None and not codec.startswith("utf"):
                message = (
                    f"The file is not Unicode and does not name its encoding, so it was read as "
                    f"{codec}. If a letter looks wrong, save it as UTF-8 or give `encoding`, such "
                    "as cp1250 (Central European), cp1251 (Cyrillic) or cp932 (Japanese)."
                )
                source.notices.append(Notice("encoding_guessed", message))
            yield source
    except UnicodeError:
        raise BadInput(
            "wrong_encoding",
            f"The file is not valid {codec.removesuffix('-sig')}. "
            "Give the right `encoding`, or save it as UTF-8.",
        ) from None


def _find_encoding(file: IO[bytes], code_page: str) -> str:
    """Unicode proves itself. A table has too few words to tell one code page from another."""
    content = file.read(_ENCODING_BYTES + 4)
    file.seek(0)
    found = chardet.detect(
        content,
        max_bytes=_ENCODING_BYTES,
        include_encodings=[*_UNICODE, code_page],
        no_match_encoding=code_page,
    )
    if found["encoding"] is None:
        raise _unsupported(
            f"binary ({found['mime_type']})",
            " If it is text with control characters in it, give the `encoding` parameter.",
        )
    return found["encoding"]


def code_page_of(reading: Mapping[str, Any]) -> str:
    """The code page to expect of later files from whoever sent one that was read in this way."""
    known = lookup_encoding(reading.get("encoding") or WESTERN)
    return WESTERN if known is None or known in _UNICODE else known


def _read_text(
    options: ReadOptions,
    settings: Settings,
    limit: SizeLimit,
    wanted: Collection[str],
    file: IO[str],
) -> Source:
    start = _start(file)
    if len(start) < 4096 and not start.strip():
        raise BadInput(
            "empty_file",
            "The file is empty. Send it as the request's body (curl --data-binary @FILE), "
            "or as the form field `file`.",
        )
    if options.delimiter is None and _JSON.match(start):
        return records.read(file.read().encode(), settings, limit)
    if start.lstrip().startswith(("%", "@")) and arff.is_arff(file):
        return arff.read(file, settings, limit)
    return delimited.read(file, options, settings, limit, wanted)


def _unsupported(what: str, advice: str = "") -> Unsupported:
    return Unsupported("unsupported_format", f"The file is {what}. Send {_SUPPORTED}.{advice}")
