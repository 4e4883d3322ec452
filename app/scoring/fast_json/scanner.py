"""Reads plain JSON rows straight into a matrix, with no Python object for any cell.

This is only a shortcut. It takes flat rows whose names and levels are spelt as in training,
and gives up on anything else, so that every coercion and error has one home in `cells.py`.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from app.scoring.fast_json.scanner_kernels import UNUSED, scan_lists, scan_numbers, scan_objects
from app.scoring.fast_json.tokens import GIVE_UP, PADDING
from models.core.arrays import Floats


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
        rows, end = scan_objects.compiled(_padded(body), start, *self._entries, values)
        return None if rows == GIVE_UP else (values[:rows], end)

    def scan_lists(
        self, body: bytes, start: int, places: Sequence[int], cells: int
    ) -> tuple[Floats, int] | None:
        """The same for rows that are lists of this many cells, with each column in its place."""
        columns = np.full(cells, UNUSED)
        columns[places] = np.arange(self._width)
        values = np.empty((len(body) // (cells * len("0,")) + 1, self._width))
        rows, end = scan_lists.compiled(_padded(body), start, *self._entries, values, columns)
        return None if rows == GIVE_UP else (values[:rows], end)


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


def _padded(body: bytes) -> bytes:
    return b"".join((body, PADDING))  # Unlike `+`, this lets go of the GIL for a large body.
