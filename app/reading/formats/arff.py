"""Weka's ARFF, which OpenML and UCI hand out: declared columns, then dense or sparse rows."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

import polars as pl

from app.core.settings import Settings
from app.reading.cells import quoted
from app.reading.numbers import plain_numbers
from app.reading.source import (
    Declared,
    LeftOut,
    SizeLimit,
    Source,
    bad_line,
    check_width,
    chunk_of,
    key,
    rows_per_chunk,
)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\{{|\w++)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*+(?:({_QUOTED})\s*+|((?!['"])[^,%]*+))(,|%.*|$)""")
_SPARSE_CELL = re.compile(rf"""\s*+([0-9]{{1,9}})\s++(?:({_QUOTED})\s*+|([^,}}]*+))[,}}]""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NUMBER = "numeric"
_TYPES = dict.fromkeys(("numeric", "real", "integer"), _NUMBER)
_TYPES |= {"{": "category", "string": "words", "date": "date"}

Lines = Iterator[tuple[int, str]]
Row = list[str | None]


def is_arff(file: IO[str]) -> bool:
    _, first = next(_lines(file), (0, ""))
    file.seek(0)
    return re.match(r"@relation\s", first, re.IGNORECASE) is not None


def read(file: IO[str], settings: Settings, limit: SizeLimit) -> Source:
    lines = _lines(file)
    next(lines)
    names: list[str] = []
    types: list[str] = []
    zeros: Row = []
    for line, text in lines:
        if text.lower().startswith("@data"):
            break
        found = _ATTRIBUTE.match(text)
        if not found or found[2].lower() not in _TYPES:
            fault = f"({quoted(text)}) declares no numeric, nominal, string or date attribute"
            raise bad_line("unreadable_file", line, fault)
        names.append(_unquoted(found[1]) if found[1][0] in "'\"" else found[1])
        types.append(_TYPES[found[2].lower()])
        # A sparse row leaves out each 0, and each first level.
        levels = _cells(text[found.end() :].rpartition("}")[0], line) if found[2] == "{" else [None]
        zeros.append("0" if types[-1] == _NUMBER else levels[0])
        check_width(len(names), settings)
    declared: dict[str, Declared] = {
        key(position): "category" if kind == "category" else "words"
        for position, kind in enumerate(types)
        if kind in ("category", "words")
    }
    chunks = _chunks(lines, types, zeros, LeftOut(limit))
    return Source(names, chunks, {"format": "arff"}, declared=declared)


def _lines(file: IO[str]) -> Lines:
    for line, text in enumerate(map(str.strip, file), 1):
        if text and not text.startswith("%"):
            yield line, text


def _chunks(
    lines: Lines, types: Sequence[str], zeros: Row, left_out: LeftOut
) -> Iterator[pl.DataFrame]:
    rows, places = [], []
    for line, text in lines:
        row = _sparse(text, line, zeros, left_out) if text[0] == "{" else _cells(text, line)
        if len(row) == len(types) + 1 and row[-1] == "":
            row.pop()
        if len(row) != len(types):
            fault = f"has {len(row)} cells, but {len(types)} attributes are declared"
            raise bad_line("ragged_row", line, fault)
        rows.append(row)
        places.append(line)
        if len(rows) == rows_per_chunk(len(types)):
            yield chunk_of(map(_column, zip(*rows, strict=True), types), places)
            rows, places = [], []
    if rows:
        yield chunk_of(map(_column, zip(*rows, strict=True), types), places)


def _column(cells: Sequence[str | None], kind: str) -> pl.Series:
    texts = pl.Series(cells, dtype=pl.String)
    numbers = plain_numbers(texts, ".") if kind == _NUMBER else texts
    return numbers if numbers.null_count() == texts.null_count() else texts


def _cells(text: str, line: int) -> Row:
    if not ("'" in text or '"' in text or "%" in text):
        return list(map(_bare, text.split("," if "," in text else None))) or [None]
    cells, at = [], 0
    while found := _CELL.match(text, at):
        cells.append(_unquoted(found[1]) if found[1] else _bare(found[2]))
        if found[3] != ",":
            return cells
        at = found.end()
    raise bad_line("ragged_row", line, "has a quote out of place")


def _sparse(text: str, line: int, zeros: Row, left_out: LeftOut) -> Row:
    left_out.add(max(len(zeros) - text.count(","), 0))
    row, at = zeros.copy(), 1
    while (found := _SPARSE_CELL.match(text, at)) and int(found[1]) < len(row):
        row[int(found[1])] = _unquoted(found[2]) if found[2] else _bare(found[3])
        at = found.end()
    if text[at:].partition("%")[0].strip(" }") or "}" not in text:
        raise bad_line("ragged_row", line, "is not a sparse row such as {0 1.5, 3 yes}")
    return row


def _bare(text: str) -> str | None:
    text = text.strip()
    return None if text == "?" else text


def _unquoted(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), text[1:-1])
