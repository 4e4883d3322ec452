"""The scanner's kernels. Each fills `values`, and returns a count or `GIVE_UP`, and its end.

They find JSON spellings among entries: entry e is `spellings[starts[e]:starts[e + 1]]`, and stands
for `codes[e]`. Group g holds the entries from `groups[g]` to `groups[g + 1]`. There is a sorted
group for each column's levels, one for the columns' names, and last those names in order.
A column whose one level is spelt `UNREAD` is not read: its cells get their places in the text.
Unless `ids` is empty, it gets the rows' ids as a JSON list, and the place of its `]` is returned.
"""

import numba
import numpy as np

from app.scoring.fast_json.intrinsics import word_at
from app.scoring.fast_json.tokens import (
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
from models.core.arrays import Array, Floats, Integers
from models.core.jit import BYTES, inlined, kernel, writes

_ENTRIES = (BYTES, writes(np.int64), writes(np.float64), writes(np.int64))
_ROW_ARGUMENTS = (
    BYTES,
    numba.int64,
    *_ENTRIES,
    writes(np.float64, 2),
    writes(np.uint8),
    numba.int64,
)
#: The column of a cell that the model does not use, and of one such that is the row's id.
UNUSED, ID = -2, -3
UNREAD = b""
#: How many such cells a row may have before the rest of it is read without the last row's help.
_SPARE_CELLS = 64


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
def _column_at(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    likely: int,
) -> tuple[int, int]:
    """The column that is named here, or `UNUSED`; and where its value starts, or `GIVE_UP`."""
    name = min(groups[-2] + likely, groups[-1] - 1)
    if not starts_with(text, at, spellings, starts[name], starts[name + 1] - starts[name]):
        name = _find(text, at, spellings, starts, groups[-3], groups[-2])
    if name != GIVE_UP:
        column, at = int(codes[name]), at + starts[name + 1] - starts[name]
    else:
        column, at = UNUSED, skip_scalar(text, at) if byte_at(text, at) == QUOTE else GIVE_UP
        if at == GIVE_UP:
            return column, GIVE_UP
    mark, at = mark_at(text, at)
    return column, skip_space(text, at) if mark == COLON else GIVE_UP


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
    if starts[low] == starts[high]:
        end = token_end(text, at)
        return end > at, float(at), end
    level = _find(text, at, spellings, starts, low, high)
    if level == GIVE_UP:
        return False, np.nan, at
    return True, codes[level], at + starts[level + 1] - starts[level]


@inlined
def _list_cell(text: bytes, start: int, listed: Array, end: int) -> int:
    """Add the cell at `start`, or null if that is 0, to a JSON list. Returns its new `end`."""
    listed[end], end = COMMA if end else OPEN_LIST, end + 1
    if start:
        for at in range(start, token_end(text, start)):
            listed[end], end = byte_at(text, at), end + 1
    else:
        for shift in range(0, 32, 8):
            listed[end], end = NULL >> shift & 0xFF, end + 1
    listed[end] = CLOSE_LIST
    return end


@kernel((*_ROW_ARGUMENTS, BYTES), serving=True)
def scan_objects(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
    ids: Array,
    id_column: int,
    id_name: bytes,
) -> tuple[int, int, int]:
    """Rows mostly repeat all that leads from one value to the next, such as `, "age": `. So each
    lead is first compared with the last that was read at that position in a row.

    A row's id is the unused cell called `id_name`, or else the model's `id_column`.
    """
    width = values.shape[1]
    last = np.uint64(width + _SPARE_CELLS)
    # For each position: where its lead is, how long that is, and the column that it names.
    leads = np.zeros((width + _SPARE_CELLS + 1, 3), np.int64)
    filled_in, listed = np.full(width, -1), 0
    for row in range(len(values)):
        position, filled, id_at = np.uint64(0), 0, 0
        while True:
            length, column = leads[position, 1], leads[position, 2]
            if length and starts_with(text, at, text, leads[position, 0], length):
                at += length
            else:
                lead, at = at, skip_space(text, at)
                if byte_at(text, at) != (COMMA if position else OPEN_ROW):
                    break
                name = skip_space(text, at + 1)
                column, at = _column_at(text, name, spellings, starts, codes, groups, filled)
                if at == GIVE_UP:
                    return GIVE_UP, at, 0
                if column == UNUSED and len(ids):
                    is_id = starts_with(text, name, id_name, 0, len(id_name) - len(PADDING))
                    column = ID if is_id else UNUSED
                leads[position, 0], leads[position, 1], leads[position, 2] = lead, at - lead, column
            at, position = skip_space(text, at), min(position + np.uint64(1), last)
            if column < 0:
                if column == ID:
                    id_at = at
                at = skip_scalar(text, at)
                if at == GIVE_UP:
                    return GIVE_UP, at, 0
                continue
            if column == id_column and not id_at:
                id_at = at
            place = np.uint64(column)
            low, high = groups[place], groups[place + np.uint64(1)]
            is_plain, value, at = _cell_at(text, at, spellings, starts, codes, low, high)
            if not is_plain or filled_in[place] == row:
                return GIVE_UP, at, 0
            values[row, place], filled_in[place] = value, row
            filled += 1
        if byte_at(text, at) != CLOSE_ROW or filled < width:
            break
        if len(ids):
            if not id_at and position > np.uint64(width):  # The id may be spelt another way.
                break
            listed = _list_cell(text, id_at, ids, listed)
        mark, at = mark_at(text, at + 1)
        if mark != COMMA:
            return row + 1 if mark == CLOSE_LIST else GIVE_UP, at, listed
    return GIVE_UP, at, 0


@kernel((*_ROW_ARGUMENTS, writes(np.int64)), serving=True)
def scan_lists(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
    ids: Array,
    id_place: int,
    columns: Integers,
) -> tuple[int, int, int]:
    listed = 0
    for row in range(len(values)):
        expected, id_at = OPEN_LIST, 0
        for place, column in enumerate(columns):
            mark, at = mark_at(text, at)
            if mark != expected:
                return GIVE_UP, at, 0
            expected, at = COMMA, skip_space(text, at)
            if place == id_place:
                id_at = at
            if column < 0:
                at = skip_scalar(text, at)
                is_plain = at != GIVE_UP
            else:
                low, high = groups[column], groups[column + 1]
                is_plain, value, at = _cell_at(text, at, spellings, starts, codes, low, high)
                values[row, column] = value
            if not is_plain:
                return GIVE_UP, at, 0
        mark, at = mark_at(text, at)
        if mark != CLOSE_LIST:
            break
        if len(ids):
            listed = _list_cell(text, id_at, ids, listed)
        mark, at = mark_at(text, at)
        if mark != COMMA:
            return row + 1 if mark == CLOSE_LIST else GIVE_UP, at, listed
    return GIVE_UP, at, 0


@kernel((BYTES, writes(np.float64, 2), numba.int64, writes(np.uint8)), serving=True)
def gather_unread(text: bytes, values: Floats, column: int, listed: Array) -> int:
    """Write an unread column's cells as a JSON list, and return its length."""
    end = 0
    for row in range(len(values)):
        start = values[row, column]
        end = _list_cell(text, 0 if np.isnan(start) else int(start), listed, end)
    return end + 1


@kernel((BYTES, numba.int64, writes(np.float64)), serving=True)
def scan_numbers(text: bytes, at: int, values: Floats) -> tuple[int, int]:
    for count in range(len(values)):
        value, at = number_at(text, skip_space(text, at))
        if not abs(value) < 2**53:  # A longer whole number may be a level, which must stay exact.
            break
        values[count] = value
        mark, at = mark_at(text, at)
        if mark != COMMA:
            return count + 1 if mark == CLOSE_LIST else GIVE_UP, at
    return GIVE_UP, at
