"""Columns of numbers as plain matrices, which are far quicker to read than Parquet.

Most numbers in files are short decimals, so 12.34 is held as 1234 and a scale of 100, in the
narrowest type that fits. That is done only where every number comes back bit for bit.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, subroutine, writes

_WHOLE_TYPES = ("<i1", "<i2", "<i4")
_MOST_PLACES = 9
_LARGEST = 2**31 - 1
_SAMPLE_ROWS = 64
#: So many rows are written at a time that they stay in the processor's nearest cache.
_TILE_ROWS = 64


@dataclass(frozen=True)
class Packed:
    """`cells` has a row for each key. A missing cell is NaN, or the least of a whole type."""

    keys: Sequence[str]
    scales: Sequence[float]
    cells: Array

    @property
    def rows(self) -> int:
        return self.cells.shape[1]

    def unpack(
        self, sources: Sequence[int], targets: Sequence[int], start: int, out: Floats
    ) -> None:
        """Fill the `targets` columns of `out` from the `sources`, beginning at the row `start`."""
        if start + len(out) > self.rows:
            raise IndexError("The part has fewer rows than its dataset says.")
        missing = np.nan if self.cells.dtype.kind == "f" else np.iinfo(self.cells.dtype).min
        positions = np.array([sources, targets], np.int64)
        _unpack(self.cells, np.array(self.scales), float(missing), positions, start, out)


def pack(keys: Sequence[str], columns: Floats) -> Iterator[Packed]:
    """The widest type comes first. Long numbers that repeat are left out, as they compress well.

    >>> [prices] = pack(["price"], np.array([[12.34, np.nan, -0.5]]))
    >>> prices.scales, prices.cells
    ([100.0], array([[  1234, -32768,    -50]], dtype=int16))
    """
    whole = np.empty(columns.shape, np.int32)
    scales, largest = _as_whole(columns, whole)
    sample = np.sort(columns[:, :: max(columns.shape[1] // _SAMPLE_ROWS, 1)])
    is_varied = 2 * (sample[:, 1:] > sample[:, :-1]).sum(axis=1) > sample.shape[1]
    if len(long := np.flatnonzero((scales == 0) & is_varied).tolist()):
        yield Packed([keys[at] for at in long], [1.0] * len(long), columns[long])
    narrowest = np.searchsorted([np.iinfo(name).max for name in _WHOLE_TYPES], largest)
    for rank, name in reversed(list(enumerate(_WHOLE_TYPES))):
        if len(chosen := np.flatnonzero((scales > 0) & (narrowest == rank)).tolist()):
            cells = whole if len(chosen) == len(whole) else whole[chosen]
            if cells.dtype != name:
                cells = np.maximum(cells, np.iinfo(name).min).astype(name)
            yield Packed([keys[at] for at in chosen], scales[chosen].tolist(), cells)


@subroutine
def _scale(numbers: Floats, scale: float, whole: Any) -> int:
    """Fill `whole`, and return its largest magnitude, or -1 if a number would be changed."""
    largest, changed = 0, 0
    for row in range(len(numbers)):
        number = numbers[row]
        scaled = np.rint(number * scale)
        is_exact = (scaled / scale == number) & (abs(scaled) <= _LARGEST)
        is_minus_zero = (number == 0) & (math.copysign(1, number) < 0)
        changed += (number == number) & (is_minus_zero | (not is_exact))
        value = np.int32(scaled if is_exact else 0.0)
        whole[row] = value if is_exact else -_LARGEST - 1
        largest = max(largest, abs(int(value)))
    return -1 if changed else largest


@kernel((reads(np.float64, 2), writes(np.int32, 2)), serving=True)
def _as_whole(columns: Floats, whole: Any) -> tuple[Floats, Integers]:
    """Each column's scale, or 0 if none fits, and its largest magnitude at that scale."""
    scales, largest = np.zeros(len(columns)), np.zeros(len(columns), np.int64)
    for column in range(len(columns)):
        for places in range(_MOST_PLACES + 1):
            scale = float(10**places)
            if _scale(columns[column, :_SAMPLE_ROWS], scale, whole[column]) >= 0:
                largest[column] = _scale(columns[column], scale, whole[column])
                if largest[column] >= 0:
                    scales[column] = scale
                    break
    return scales, largest


_PLACING = (reads(np.float64), numba.float64, reads(np.int64, 2), numba.int64, numba.float64[:, :])


@kernel(*((reads(name, 2), *_PLACING) for name in (*_WHOLE_TYPES, "<f8")), serving=True)
def _unpack(
    cells: Array, scales: Floats, missing: float, positions: Integers, start: int, out: Floats
) -> None:
    tile = np.empty(_TILE_ROWS)
    for first in range(0, len(out), _TILE_ROWS):
        size = min(_TILE_ROWS, len(out) - first)
        for column in range(positions.shape[1]):
            source, target = positions[0, column], positions[1, column]
            stored, scale = cells[source, start + first :], scales[source]
            # Two loops, so that the first can divide several numbers at once.
            for row in range(size):
                tile[row] = np.nan if stored[row] == missing else stored[row] / scale
            placed = out[first:, target]
            for row in range(size):
                placed[row] = tile[row]
