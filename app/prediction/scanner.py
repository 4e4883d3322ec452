"""Reads plain JSON rows straight into a matrix, with no Python object for any cell.

This is only a shortcut. It takes flat rows whose names and levels are spelt as in training,
and gives up on anything else, so that every coercion and error has one home in `encoding.py`.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numba
import numpy as np

from app.prediction.intrinsics import word_at
from app.prediction.json_tokens import (
    CLOSE_LIST,
    CLOSE_ROW,
    COLON,
    COMMA,
    GIVE_UP,
    NULL,
    OPEN_LIST,
    OPEN_ROW,
    PADDING,
    QUOTE,
    byte_at,
    mark_at,
    number_at,
    skip_scalar,
    skip_space,
    starts_with,
    token_end,
)
from models.arrays import Floats, Integers
from models.jit import BYTES, inlined, kernel, writes

_ENTRIES = (BYTES, writes(np.int64), writes(np.float64), writes(np.int64))
_ROW_ARGUMENTS = (BYTES, numba.int64, *_ENTRIES, writes(np.float64, 2))
#: The column of a cell that the model does not use.
_UNUSED = -2
#: How many such cells a row may have before the rest of it is read without the last row's help.
_SPARE_CELLS = 64


class RowScanner:
    def __init__(self, names: Mapping[bytes, int], levels: Sequence[Mapping[bytes, float]]) -> None:
        """Take the JSON spellings of each column's name, and of each column's levels if any."""
        in_order = sorted({column: name for name, column in names.items()}.items())
        groups = [sorted(group.items()) for group in (*levels, names)]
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

    def scan(self, body: bytes, start: int) -> tuple[Floats, int] | None:
        """The rows of the list whose `[` is just before `start`, and the place after its `]`."""
        values = np.empty((len(body) // self._shortest_row + 1, self._width))
        rows, end = _scan_objects.compiled(_padded(body), start, *self._entries, values)
        return None if rows == GIVE_UP else (values[:rows], end)

    def scan_lists(
        self, body: bytes, start: int, places: Sequence[int], cells: int
    ) -> tuple[Floats, int] | None:
        """The same for rows that are lists of this many cells, with each column in its place."""
        columns = np.full(cells, _UNUSED)
        columns[places] = np.arange(self._width)
        values = np.empty((len(body) // (cells * len("0,")) + 1, self._width))
        rows, end = _scan_lists.compiled(_padded(body), start, *self._entries, values, columns)
        return None if rows == GIVE_UP else (values[:rows], end)


class ListScanner:
    """Reads any of one body's flat lists of numbers, in order."""

    def __init__(self, body: bytes) -> None:
        self._text = _padded(body)
        self._free = np.empty(len(body) // len("0,") + 1)

    def scan(self, start: int) -> tuple[Floats, int] | None:
        """The numbers of the list whose `[` is just before `start`, and the place after its `]`."""
        count, end = _scan_numbers.compiled(self._text, start, self._free)
        if count == GIVE_UP:
            return None
        numbers, self._free = self._free[:count], self._free[count:]
        return numbers, end


def _padded(body: bytes) -> bytes:
    return b"".join((body, PADDING))  # Unlike `+`, this lets go of the GIL for a large body.


@inlined
def _find(text: bytes, at: int, spellings: bytes, starts: Integers, low: int, high: int) -> int:
    """Bisect the entries from `low` to `high` for the token at this place."""
    length = token_end(text, at) - at
    while low < high:
        entry = (low + high) >> 1
        start, size = starts[entry], starts[entry + 1] - starts[entry]
        order, offset = 0, 0
        while order == 0 and offset < min(length, size):
            order = byte_at(text, at + offset) - byte_at(spellings, start + offset)
            offset += 1
        if order == 0:
            order = length - size
        if order == 0:
            return entry
        low, high = (entry + 1, high) if order > 0 else (low, entry)
    return GIVE_UP


@inlined
def _name_at(
    text: bytes, at: int, spellings: bytes, starts: Integers, low: int, high: int, likely: int
) -> tuple[int, int]:
    """The entry of a cell's name, or `_UNUSED`; and the place after its colon, or `GIVE_UP`."""
    name = likely
    if not starts_with(text, at, spellings, starts[name], starts[name + 1] - starts[name]):
        name = _find(text, at, spellings, starts, low, high)
    if name != GIVE_UP:
        at += starts[name + 1] - starts[name]
    else:
        name, at = _UNUSED, skip_scalar(text, at) if byte_at(text, at) == QUOTE else GIVE_UP
        if at == GIVE_UP:
            return name, GIVE_UP
    mark, at = mark_at(text, at)
    return name, at if mark == COLON else GIVE_UP


@inlined
def _cell_at(
    text: bytes, at: int, spellings: bytes, starts: Integers, codes: Floats, low: int, high: int
) -> tuple[bool, float, int]:
    """Whether a plain cell is here; its number, or its level's code; and its end.

    The end does not tell of a failure, since then the next cell would wait for this one's value.
    """
    if word_at(text, at) & 0xFFFFFFFF == NULL:
        return True, np.nan, at + 4
    if low == high:
        value, end = number_at(text, at)
        return not np.isnan(value), value, end
    level = _find(text, at, spellings, starts, low, high)
    if level == GIVE_UP:
        return False, np.nan, at
    return True, codes[level], at + starts[level + 1] - starts[level]


@kernel(_ROW_ARGUMENTS, serving=True)
def _scan_objects(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
) -> tuple[int, int]:
    """Fill `values`. Group c of the entries holds column c's levels. Two more hold the names:
    sorted, and in the columns' order.

    Rows mostly repeat all that leads from one value to the next, such as `, "age": `. So each
    lead is first compared with the last that was read at that position in a row.
    """
    width = values.shape[1]
    names, names_end = groups[width], groups[width + 1]
    last = np.uint64(width + _SPARE_CELLS)
    # For each position: where its lead is, how long that is, and the column that it names.
    leads = np.zeros((width + _SPARE_CELLS + 1, 3), np.int64)
    filled_in = np.full(width, -1)
    for row in range(len(values)):
        position, filled = np.uint64(0), 0
        while True:
            length, column = leads[position, 1], leads[position, 2]
            if length and starts_with(text, at, text, leads[position, 0], length):
                at += length
            else:
                lead, at = at, skip_space(text, at)
                if byte_at(text, at) != (COMMA if position else OPEN_ROW):
                    break
                at, likely = skip_space(text, at + 1), names_end + min(filled, width - 1)
                name, at = _name_at(text, at, spellings, starts, names, names_end, likely)
                if at == GIVE_UP:
                    return GIVE_UP, at
                at, column = skip_space(text, at), _UNUSED if name == _UNUSED else int(codes[name])
                leads[position, 0], leads[position, 1], leads[position, 2] = lead, at - lead, column
            at, position = skip_space(text, at), min(position + np.uint64(1), last)
            if column == _UNUSED:
                at = skip_scalar(text, at)
                if at == GIVE_UP:
                    return GIVE_UP, at
                continue
            place = np.uint64(column)
            low, high = groups[place], groups[place + np.uint64(1)]
            is_plain, value, at = _cell_at(text, at, spellings, starts, codes, low, high)
            if not is_plain or filled_in[place] == row:
                return GIVE_UP, at
            values[row, place], filled_in[place] = value, row
            filled += 1
        if byte_at(text, at) != CLOSE_ROW or filled < width:
            break
        mark, at = mark_at(text, at + 1)
        if mark != COMMA:
            return row + 1 if mark == CLOSE_LIST else GIVE_UP, at
    return GIVE_UP, at


@kernel((*_ROW_ARGUMENTS, writes(np.int64)), serving=True)
def _scan_lists(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
    columns: Integers,
) -> tuple[int, int]:
    for row in range(len(values)):
        expected = OPEN_LIST
        for column in columns:
            mark, at = mark_at(text, at)
            if mark != expected:
                return GIVE_UP, at
            expected, at = COMMA, skip_space(text, at)
            if column == _UNUSED:
                at = skip_scalar(text, at)
                is_plain = at != GIVE_UP
            else:
                low, high = groups[column], groups[column + 1]
                is_plain, value, at = _cell_at(text, at, spellings, starts, codes, low, high)
                values[row, column] = value
            if not is_plain:
                return GIVE_UP, at
        mark, at = mark_at(text, at)
        if mark != CLOSE_LIST:
            break
        mark, at = mark_at(text, at)
        if mark != COMMA:
            return row + 1 if mark == CLOSE_LIST else GIVE_UP, at
    return GIVE_UP, at


@kernel((BYTES, numba.int64, writes(np.float64)), serving=True)
def _scan_numbers(text: bytes, at: int, values: Floats) -> tuple[int, int]:
    for count in range(len(values)):
        value, at = number_at(text, skip_space(text, at))
        if not abs(value) < 2**53:  # A longer whole number may be a level, which must stay exact.
            break
        values[count] = value
        mark, at = mark_at(text, at)
        if mark != COMMA:
            return count + 1 if mark == CLOSE_LIST else GIVE_UP, at
    return GIVE_UP, at
