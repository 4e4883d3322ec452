"""Finds the few values, such as a stand-in for "missing", that dwarf the rest of their column.

One such row can decide its column's coefficient, mean or variance alone. What marks it is the
empty stretch before it, measured against the stretches in the column's own tail: a fence at a
quantile would also cut a column that is only skewed, or mostly zero.
"""

import re
from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.core.jit import kernel, reads
from models.data.table import Features

#: How many times further from the median than every nearer value one lies, to be extreme: at
#: least the first, and the second is always enough.
LEAST_JUMP, SURE_JUMP = 10, 1000
#: Between those, a tail like that of so many nearer values must make the jump this unlikely.
_TAIL_VALUES, _CHANCE = 20, 1e-3
#: More distinct values than both of these are a part of the column, not strays.
_FEW_VALUES, _FEW_SHARE = 3, 0.01
#: A cell within this share of the median differs from it only by rounding, as 0.1 + 0.2 from 0.3.
_ROUNDING = 1e-13
_STAND_IN = re.compile(r"9{2,}(\.9+)?")
_GLANCED_ROWS = 101


class Cap(NamedTuple):
    """A column's furthest ordinary values, or infinity on a side that has no extreme ones."""

    position: int
    low: float
    high: float
    rows: int
    furthest: float


def survey(features: Features) -> tuple[list[Cap], Mask]:
    """The caps of the numbers that need one, and whether each column has gaps. One pass."""
    values = features.values
    glanced = np.linspace(0, len(values) - 1, min(len(values), _GLANCED_ROWS)).astype(np.int64)
    in_doubt, has_gaps = _screen(values, glanced)
    caps = (
        _cap(values[:, position], position)
        for position in np.flatnonzero(in_doubt).tolist()
        if features.columns[position].kind == "number"
    )
    return [cap for cap in caps if cap is not None], has_gaps


def _cap(cells: Floats, position: int) -> Cap | None:
    """Cut at the first jump that has most of the column on its near side."""
    rows, cells = len(cells), cells[~np.isnan(cells)]
    median = np.partition(cells, len(cells) // 2)[len(cells) // 2]
    distances = np.abs(cells / 2 - median / 2)
    # Cells at the median say nothing of the usual spread, and may be most of a column.
    distinct, counts = np.unique(distances[distances > _ROUNDING * abs(median)], return_counts=True)
    logs = np.log(distinct)
    few = max(_FEW_VALUES, int(_FEW_SHARE * rows))
    for last in np.flatnonzero(np.diff(logs) >= np.log(LEAST_JUMP)):
        if len(distinct) - last - 1 > few or 2 * counts[: last + 1].sum() <= counts.sum():
            continue
        nearest = cells[np.argmax(distances == distinct[last + 1])]
        stands_in = _STAND_IN.fullmatch(f"{abs(nearest):.15g}")
        if stands_in or logs[last + 1] - logs[last] >= _longest_likely_jump(logs[: last + 1]):
            ordinary = cells[distances <= distinct[last]]
            return Cap(
                position,
                float(ordinary.min()) if cells.min() < ordinary.min() else -np.inf,
                float(ordinary.max()) if cells.max() > ordinary.max() else np.inf,
                len(cells) - len(ordinary),
                float(cells[distances.argmax()]),
            )
    return None


def _longest_likely_jump(logs: Floats) -> float:
    """In a Pareto tail the last jump, in logarithms, is exponential with Hill's (1975) mean."""
    tail = logs[-_TAIL_VALUES - 1 :]
    if len(tail) < 2:
        return float(np.log(SURE_JUMP))
    likely = (tail[1:] - tail[0]).sum() * (_CHANCE ** (-1 / (len(tail) - 1)) - 1)
    return float(min(likely, np.log(SURE_JUMP)))


@kernel((reads(np.float64, 2), reads(np.int64)))
def _screen(values: Floats, glanced: Integers) -> tuple[Mask, Mask]:
    """Whether each column's distances from its middle skip two powers of 2, as those of any jump
    do, and whether it has gaps. Bit b stands for 2**b times a small distance among `glanced` rows.
    """
    width = values.shape[1]
    middles, least = np.zeros(width), np.full(width, 1000, np.int64)
    for column in range(width):
        cells = values[:, column][glanced]
        cells = np.sort(cells[cells == cells])
        if not len(cells):
            middles[column] = np.nan
            continue
        middles[column] = cells[len(cells) // 2] / 2
        distances = np.sort(np.abs(cells / 2 - middles[column]))
        distances = distances[distances > 0]
        if len(distances) >= 8:
            least[column] = np.float64(distances[len(distances) // 4]).view(np.int64) >> 52
    powers, gaps = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for row in range(len(values)):
        for column in range(width):
            value = values[row, column]
            distance = abs(value / 2 - middles[column])
            power = (np.float64(distance).view(np.int64) >> 52) - least[column]
            powers[column] |= np.int64(distance > 0) << min(max(power, 0), 60)
            gaps[column] += value != value
    after_a_skip = powers & ~(powers << 1) & ~(powers << 2)
    unglanced = np.isnan(middles) & (gaps < len(values))
    return (after_a_skip & (after_a_skip - 1) != 0) | unglanced, gaps > 0
