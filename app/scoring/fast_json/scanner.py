"""Reads plain JSON rows straight into a matrix, with no Python object for any cell.

This is only a shortcut. It takes flat rows whose names and levels are spelt as in training,
and gives up on anything else, so that every coercion and error has one home in `cells.py`.
It passes on the columns that no list of spellings can hold, such as texts and dates.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from msgspec import Struct

from app.scoring.fast_json.scanner_kernels import (
    UNREAD,
    UNUSED,
    gather_unread,
    scan_lists,
    scan_numbers,
    scan_objects,
)
from app.scoring.fast_json.tokens import GIVE_UP, PADDING
from models.core.arrays import Array, Floats

_NO_IDS = np.empty(0, np.uint8)


class Scanned(Struct):
    """`end` is the place after the list's `]`. `unread` holds each such column as a JSON list.

    So does `ids`, if they were asked for. A row with no id has null.
    """

    values: Floats
    end: int
    unread: dict[int, bytes]
    ids: bytes | None


class RowScanner:
    def __init__(
        self, names: Mapping[bytes, int], levels: Sequence[Mapping[bytes, float] | None]
    ) -> None:
        """Take the JSON spellings of each column's name and levels. None leaves a column unread."""
        self._unread = [column for column, spellings in enumerate(levels) if spellings is None]
        spelt = [{UNREAD: 0.0} if spellings is None else spellings for spellings in levels]
        in_order = sorted({column: name for name, column in names.items()}.items())
        groups = [sorted(group.items()) for group in (*spelt, names)]
        groups.append([(name, column) for column, name in in_order])
        entries = [entry for group in groups for entry in group]
        self._entries = (
            b"".join(spelling for spelling, _ in entries) + PADDING,
            np.array([0, *accumulate(len(spelling) for spelling, _ in entries)]),
            np.array([code for _, code in entries], np.float64),
            np.array([0, *accumulate(map(len, groups))]),
        )
        self._width = len(levels)
        self._shortest_row = len(levels) * (min(map(len, names)) + len(":0,"))

    def scan(
        self, body: bytes, start: int, id_name: str | None = None, id_column: int | None = None
    ) -> Scanned | None:
        """The rows of the list whose `[` is just before `start`. An id may be one of the inputs."""
        values = np.empty((len(body) // self._shortest_row + 1, self._width))
        text, ids, name = _padded(body), _NO_IDS, PADDING
        if id_name:
            ids, name = np.empty(len(text), np.uint8), _spelt(id_name)
        column = UNUSED if id_column is None else id_column
        rows, end, listed = scan_objects.compiled(
            text, start, *self._entries, values, ids, column, name
        )
        return None if rows == GIVE_UP else self._scanned(text, values[:rows], end, ids, listed)

    def scan_lists(
        self, body: bytes, start: int, places: Sequence[int], cells: int, id_place: int | None
    ) -> Scanned | None:
        """The same for rows that are lists of this many cells, with each column in its place."""
        columns = np.full(cells, UNUSED)
        columns[places] = np.arange(self._width)
        values = np.empty((len(body) // (cells * len("0,")) + 1, self._width))
        text, ids, place = _padded(body), _NO_IDS, UNUSED
        if id_place is not None:
            ids, place = np.empty(len(text), np.uint8), id_place
        rows, end, listed = scan_lists.compiled(
            text, start, *self._entries, values, ids, place, columns
        )
        return None if rows == GIVE_UP else self._scanned(text, values[:rows], end, ids, listed)

    def _scanned(self, text: bytes, values: Floats, end: int, ids: Array, listed: int) -> Scanned:
        unread = {}
        for column in self._unread:
            unread[column] = _gathered(text, values, column)
        return Scanned(values, end, unread, ids[: listed + 1].tobytes() if listed else None)


class ListScanner:
    """Reads any of one body's flat lists of numbers, in order."""

    def __init__(self, body: bytes) -> None:
        self._text = _padded(body)
        self._free = np.empty(len(body) // len("0,") + 1)

    def scan(self, start: int) -> tuple[Floats, int] | None:
        """The numbers of the list whose `[` is just before `start`, and the place after its `]`."""
        count, end = scan_numbers.compiled(self._text, start, self._free)
        if count == GIVE_UP:
            return None
        numbers, self._free = self._free[:count], self._free[count:]
        return numbers, end


def _gathered(text: bytes, places: Floats, column: int) -> bytes:
    listed = np.empty(len(text), np.uint8)
    return listed[: gather_unread.compiled(text, places, column, listed)].tobytes()


@lru_cache(256)
def _spelt(name: str) -> bytes:
    return _padded(json.dumps(name).encode())


def _padded(body: bytes) -> bytes:
    return b"".join((body, PADDING))  # Unlike `+`, this lets go of the GIL for a large body.
