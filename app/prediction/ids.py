"""Finds each row's id in a predict request that has already been read without fault."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from app.reading.files import FileTable
from app.reading.names import find_name
from app.serving.call import Call, parse_json
from models.data.table import Table

_ID = attrgetter("id")


def read_ids(call: Call, table: Table, column: str) -> Sequence[Any]:
    """Empty if the request has no such column."""
    if isinstance(table, FileTable):
        return table.ids
    if call.scanned_ids:
        scanned: list[Any] = parse_json(call.scanned_ids)
        return scanned
    with suppress(ValueError, msgspec.DecodeError):
        return list(map(_ID, _decoder(column).decode(call.body).rows))
    request = parse_json(call.body.removeprefix(b"\xef\xbb\xbf"))
    rows = request if isinstance(request, list) else request["rows"]
    if isinstance(request, dict) and (names := request.get("columns")) is not None:
        place = find_name(column, names)
        return [] if place is None else [row[place] for row in rows]
    spellings = {names: find_name(column, names) for names in set(map(tuple, rows))}
    places = (spellings[tuple(row)] for row in rows)
    return [
        None if at is None else [*row.values()][at] for row, at in zip(rows, places, strict=True)
    ]


@lru_cache(256)
def _decoder(column: str) -> msgspec.json.Decoder[Any]:
    """For the usual request. It skips every other cell, which is quicker than reading it."""
    row: Any = msgspec.defstruct("Row", ["id"], rename={"id": column}, gc=False)
    return msgspec.json.Decoder(msgspec.defstruct("Request", [("rows", list[row])], gc=False))
