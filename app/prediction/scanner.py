"""Reads plain JSON rows straight into a matrix, with no Python object for any cell.

This is only a shortcut. It takes flat objects whose names and levels are spelt as in training,
and gives up on anything else, so that every coercion and error has one home in `encoding.py`.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numba
import numpy as np

from app.prediction.json_tokens import (
    CLOSE_LIST,
    CLOSE_ROW,
    COLON,
    COMMA,
    GIVE_UP,
    NULL,
    OPEN_ROW,
    PADDING,
    QUOTE,
    byte_at,
    number_at,
    skip_scalar,
    skip_space,
    step,
    token_end,
    word_at,
)
from models.arrays import Floats, Integers
from models.jit import kernel, writes

_BYTES = numba.typeof(b"")


class RowScanner:
    def __init__(self, names: Mapping[bytes, int], levels: Sequence[Mapping[bytes, float]]) -> None:
        """Take the JSON spellings of each column's name, and of each column's levels if any."""
        groups = [*levels, names]
        entries = [entry for group in groups for entry in sorted(group.items())]
        self._spellings = b"".join(spelling for spelling, _ in entries) + PADDING
        self._starts = np.array([0, *accumulate(len(spelling) for spelling, _ in entries)])
        self._codes = np.array([code for _, code in entries], np.float64)
        self._groups = np.array([0, *accumulate(map(len, groups))])
        self._width = len(levels)
        self._shortest_row = len(levels) * (min(map(len, names)) + len(":0,"))

    def scan(self, body: bytes, start: int) -> tuple[Floats, int] | None:
        """The rows of the list whose `[` is just before `start`, and the place after its `]`."""
        values = np.empty((len(body) // self._shortest_row + 1, self._width))
        rows, end = _scan.compiled(
            body + PADDING, start, self._spellings, self._starts, self._codes, self._groups, values
        )
        return None if rows == GIVE_UP else (values[:rows], end)


class ListScanner:
    """Reads any of one body's flat lists of numbers, in order."""

    def __init__(self, body: bytes) -> None:
        self._text = body + PADDING
        self._free = np.empty(len(body) // len("0,") + 1)

    def scan(self, start: int) -> tuple[Floats, int] | None:
        """The numbers of the list whose `[` is just before `start`, and the place after its `]`."""
        count, end = _scan_list.compiled(self._text, start, self._free)
        if count == GIVE_UP:
            return None
        numbers, self._free = self._free[:count], self._free[count:]
        return numbers, end


@step
def _starts_with(text: bytes, at: int, spellings: bytes, start: int, end: int) -> bool:
    while end - start > 8:
        if word_at(text, at) != word_at(spellings, start):
            return False
        at, start = at + 8, start + 8
    return (word_at(text, at) ^ word_at(spellings, start)) << (8 * (8 - end + start)) == 0


@step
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


@kernel(
    (
        _BYTES,
        numba.int64,
        _BYTES,
        writes(np.int64),
        writes(np.float64),
        writes(np.int64),
        writes(np.float64, 2),
    ),
    serving=True,
)
def _scan(
    text: bytes,
    at: int,
    spellings: bytes,
    starts: Integers,
    codes: Floats,
    groups: Integers,
    values: Floats,
) -> tuple[int, int]:
    """Fill `values`. Group c of the entries holds column c's levels, and the last, the names."""
    width = values.shape[1]
    # Rows mostly list their names in one order, so the previous row's is tried first.
    expected = np.full(width + 1, groups[width])
    filled_in = np.full(width, -1)
    for row in range(len(values)):
        at = skip_space(text, at)
        filled, mark = 0, COMMA if byte_at(text, at) == OPEN_ROW else 0
        while mark == COMMA:
            at = skip_space(text, at + 1)
            name = expected[filled]
            if not _starts_with(text, at, spellings, starts[name], starts[name + 1]):
                name = _find(text, at, spellings, starts, groups[width], groups[width + 1])
            if name != GIVE_UP:
                at += starts[name + 1] - starts[name]
            else:
                at = skip_scalar(text, at) if byte_at(text, at) == QUOTE else GIVE_UP
                if at == GIVE_UP:
                    return GIVE_UP, at
            at = skip_space(text, at)
            if byte_at(text, at) != COLON:
                return GIVE_UP, at
            at = skip_space(text, at + 1)
            if name == GIVE_UP:
                at = skip_scalar(text, at)
                if at == GIVE_UP:
                    return GIVE_UP, at
            else:
                column = int(codes[name])
                if word_at(text, at) & 0xFFFFFFFF == NULL:
                    value, at = np.nan, at + 4
                elif groups[column] == groups[column + 1]:
                    value, at = number_at(text, at)
                    if np.isnan(value):
                        return GIVE_UP, at
                else:
                    level = _find(text, at, spellings, starts, groups[column], groups[column + 1])
                    if level == GIVE_UP:
                        return GIVE_UP, at
                    value, at = codes[level], at + starts[level + 1] - starts[level]
                if filled_in[column] == row:
                    return GIVE_UP, at
                values[row, column], filled_in[column], expected[filled] = value, row, name
                filled += 1
            at = skip_space(text, at)
            mark = byte_at(text, at)
        if mark != CLOSE_ROW or filled < width:
            break
        at = skip_space(text, at + 1)
        if byte_at(text, at) == CLOSE_LIST:
            return row + 1, at + 1
        if byte_at(text, at) != COMMA:
            break
        at += 1
    return GIVE_UP, at


@kernel((_BYTES, numba.int64, writes(np.float64)), serving=True)
def _scan_list(text: bytes, at: int, values: Floats) -> tuple[int, int]:
    for count in range(len(values)):
        value, at = number_at(text, skip_space(text, at))
        if not abs(value) < 2**53:  # A longer whole number may be a level, which must stay exact.
            break
        values[count], at = value, skip_space(text, at)
        if byte_at(text, at) == CLOSE_LIST:
            return count + 1, at + 1
        if byte_at(text, at) != COMMA:
            break
        at += 1
    return GIVE_UP, at
