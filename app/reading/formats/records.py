"""JSON and JSON Lines. Rows stay as bytes until their chunk's turn, which bounds memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from app.core.json_values import describe_fault
from app.core.settings import Settings
from app.reading.cells import listed, quoted
from app.reading.source import (
    LeftOut,
    SizeLimit,
    Source,
    check_width,
    chunk_of,
    column_of,
    rows_per_chunk,
)
from models.core.errors import BadInput

_RAW_ROWS = msgspec.json.Decoder(list[msgspec.Raw])
_RAW_VALUES = msgspec.json.Decoder(msgspec.Raw)
_RAW_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NAMES = msgspec.json.Decoder(list[str | int])
_SHAPES = (
    'Send {"rows": [{"column": value, ...}, ...]}, that list alone, or one object a line. '
    'From pandas, use orient="records" or "split".'
)


#: All up to the next bare NaN or Infinity, which Python writes, and then that word.
_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"NI-]++|-(?![NI])|"(?:[^"\\]++|\\.)*+"?)*+)(-?NaN|-?Infinity|.|\Z)', re.DOTALL
)
_NON_FINITE = {b"NaN": b"null", b"-NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}


def read(content: bytes, settings: Settings, limit: SizeLimit) -> Source:
    if b"NaN" in content or b"Infinity" in content:
        content = _UP_TO_NON_FINITE.sub(lambda m: m[1] + _NON_FINITE.get(m[2], m[2]), content)
    try:
        values = _RAW_VALUES.decode_lines(content) if _is_lines(content) else None
        rows, names = (values, None) if values else _unwrap(content)
        is_keyed = names is None
        names = _keys(rows, settings, LeftOut(limit)) if names is None else names
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise _malformed(error, content) from None
    check_width(len(names), settings)
    reading = {"format": "json_lines" if values else "json"}
    return Source(names, _chunks(rows, names, is_keyed), reading)


def _is_lines(content: bytes) -> bool:
    return re.match(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{", content) is not None


def is_from_pandas(fields: Mapping[str, Any]) -> bool:
    """Whether an object is what `to_json` writes with the orient `split` or `table`."""
    return fields.keys() - {"index"} in ({"columns", "data"}, {"schema", "data"})


def _unwrap(content: bytes) -> tuple[list[msgspec.Raw], list[str] | None]:
    """The rows, and the names of their cells if they are lists."""
    if re.match(rb"\s*\[", content):
        return _RAW_ROWS.decode(content), None
    fields = _RAW_FIELDS.decode(content)
    if not any(memoryview(value)[0] in b"[{" for value in fields.values()):
        return [msgspec.Raw(content)], None
    if is_from_pandas(fields):
        fields = {"rows": fields["data"]} | {k: v for k, v in fields.items() if k == "columns"}
    if "rows" not in fields or fields.keys() - {"rows", "columns"}:
        raise BadInput("invalid_json", f"The JSON object has {listed(fields)}. {_SHAPES}")
    names = _NAMES.decode(fields["columns"]) if "columns" in fields else None
    return _RAW_ROWS.decode(fields["rows"]), None if names is None else list(map(str, names))


def _keys(rows: Sequence[msgspec.Raw], settings: Settings, left_out: LeftOut) -> list[str]:
    names: dict[str, Any] = {}
    given = 0
    for row in rows:
        fields = _RAW_FIELDS.decode(row)
        names |= fields
        given += len(fields)
        check_width(len(names), settings)
    left_out.add(len(rows) * len(names) - given)
    return list(names)


def _chunks(rows: list[msgspec.Raw], names: list[str], is_keyed: bool) -> Iterator[pl.DataFrame]:
    size = rows_per_chunk(len(names))
    for start in range(0, len(rows), size):
        places = range(start, min(start + size, len(rows)))
        cells = [_cells(rows[place], place, names, is_keyed) for place in places]
        columns = list(zip(*cells, strict=True))
        for name, column in zip(names, columns, strict=True):
            _refuse_nesting(column, name, start)
        yield chunk_of(map(column_of, columns), places)


def _cells(raw: msgspec.Raw, place: int, names: list[str], is_keyed: bool) -> list[Any]:
    try:
        row = msgspec.json.decode(raw)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise _malformed(error, bytes(raw), f"Row {place}") from None
    if is_keyed:
        return list(map(row.get, names))
    if not isinstance(row, list) or len(row) != len(names):
        message = f"Row {place} is not a list of {len(names)} cells, one for each of `columns`."
        raise BadInput("ragged_row", message, [{"row": place, "message": message}])
    return row


def _refuse_nesting(column: Sequence[Any], name: str, start: int) -> None:
    if {list, dict}.isdisjoint(map(type, column)):
        return
    row = next(row for row, cell in enumerate(column, start) if isinstance(cell, list | dict))
    message = f"Row {row} has a list or an object in {quoted(name)}."
    raise BadInput(
        "nested_value",
        f"{message} A cell must be a number, a string, true, false or null.",
        [{"row": row, "column": name, "message": message}],
    )


def _malformed(error: Exception, content: bytes, subject: str = "The file") -> BadInput:
    is_worded = isinstance(error, msgspec.DecodeError)
    reason = describe_fault(error, content) if is_worded else "too deep, or not UTF-8"
    return BadInput(
        "invalid_json",
        f"{subject} is not the JSON of a table ({reason}). {_SHAPES} "
        "JSON has no comments or trailing commas.",
    )
