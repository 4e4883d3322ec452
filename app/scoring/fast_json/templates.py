"""Sets the numbers of a JSON list between fixed pieces of text, to make a reply's rows."""

from itertools import accumulate
from typing import Any

import numba
import numpy as np

from app.scoring.fast_json.intrinsics import SPAN, copy_span, lowest_bit, outside
from app.scoring.fast_json.tokens import COMMA, PADDING
from models.core.arrays import Array, Integers
from models.core.jit import BYTES, inlined, kernel, reads, writes


class RowTemplates:
    """A row is one of the `openings`, and then a number before each of the `sequels`."""

    def __init__(self, openings: list[bytes], sequels: list[bytes]) -> None:
        pieces = [*sequels[:-1], sequels[-1] + b",", *openings]
        self._pieces = b"".join(pieces) + PADDING
        self._starts = np.array([0, *accumulate(map(len, pieces))])
        self._numbers_a_row = len(sequels)
        self._row_bytes = max(map(len, openings)) + sum(map(len, sequels)) + 1

    def fill(self, openings: Integers, numbers: bytes) -> Any:
        """A buffer of the rows that these openings start, with commas between them."""
        rows = np.empty(len(openings) * self._row_bytes + len(numbers) + SPAN, np.uint8)
        end = _fill.compiled(
            self._pieces, self._starts, self._numbers_a_row, openings, numbers + PADDING, rows
        )
        return rows[:end]


@inlined
def _copy(source: bytes, start: int, end: int, target: Array, to: int) -> int:
    """This writes whole spans, whose excess the next copy covers."""
    copy_span(source, start, target, to)
    for offset in range(SPAN, end - start, SPAN):
        copy_span(source, start + offset, target, to + offset)
    return to + end - start


@kernel(
    (BYTES, writes(np.int64), numba.int64, reads(np.int64), BYTES, writes(np.uint8)),
    serving=True,
)
def _fill(
    pieces: bytes, starts: Integers, width: int, openings: Integers, numbers: bytes, rows: Array
) -> int:
    at, to, closing_bracket = 1, 0, len(numbers) - len(PADDING) - 1
    for opening in openings:
        to = _copy(pieces, starts[width + opening], starts[width + opening + 1], rows, to)
        for sequel in range(width):
            end = min(at + lowest_bit(~outside(numbers, at, COMMA, COMMA)), closing_bracket)
            to = _copy(numbers, at, end, rows, to)
            to = _copy(pieces, starts[sequel], starts[sequel + 1], rows, to)
            at = end + 1
    return to - 1
