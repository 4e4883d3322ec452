"""Finds the few values, such as a stand-in for "missing", that dwarf the rest of their column.

One such row can decide its column's coefficient alone. Far enough out, it also leaves the other
rows to rounding error, in the Hessian and in the test for collinearity.
"""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.core.jit import kernel, reads
from models.core.notice import Notice, listing
from models.data.table import Features
from models.linear.terms import Terms

#: How many times further from the median a value lies than all nearer ones put together (the root
#: of their sum of squares), to be warned of and to be refused.
NOTABLE, SWAMPING = 100, 1e5
#: More distinct values than both of these are a part of the column, not strays.
_FEW_VALUES, _FEW_SHARE = 3, 0.01
#: A cell within this share of the median differs from it only by rounding, as 0.1 + 0.2 from 0.3.
_ROUNDING = 1e-13

_REMEDY = "If it stands for a missing value, upload the file again with it in `missing=`"


class Stray(NamedTuple):
    times: float
    column: str
    value: float


def check_extremes(features: Features, terms: Terms) -> list[Notice]:
    """Refuse a column that a few values swamp, and warn of one in which they weigh heavily."""
    positions, medians = terms.columns[terms.is_number], np.zeros(len(features.columns))
    medians[positions] = terms.fills[terms.is_number]
    furthest, counts, exponents = _distances(features.values, medians)
    # The geometric mean of the distances, which a few huge ones hardly move, clears most columns.
    usual = np.exp2(exponents / counts.clip(1) - 1023)
    in_doubt = furthest / (NOTABLE / 4 * np.sqrt(counts.clip(1))) > usual
    found = [_stray(features, p, medians[p]) for p in positions[in_doubt[positions]]]
    strays = sorted((stray for stray in found if stray.times > NOTABLE), reverse=True)
    if not strays:
        return []
    worst, names = strays[0], [stray.column for stray in strays]
    cause = f"`{worst.column}` holds {worst.value:.15g}, which dwarfs its other values"
    others = f" The same goes for {listing(names[1:])}." if names[1:] else ""
    if worst.times > SWAMPING:
        raise BadInput(
            "extreme_values",
            f"{cause}, so logistic regression cannot measure the column's effect. {_REMEDY}. "
            f"Otherwise correct it, exclude the column, or use trees.{others}",
        )
    message = f"{cause} and can hide the column's effect. {_REMEDY}.{others}"
    return [Notice("extreme_values", message, None if others else worst.column)]


def _stray(features: Features, position: int, median: float) -> Stray:
    """The value past the widest gap that has most of the column on its near side."""
    name, cells = features.columns[position].name, features.values[:, position]
    # Cells at the median say nothing of the usual spread, and may be most of a column.
    cells = cells[np.abs(cells / 2 - median / 2) > _ROUNDING * abs(median)]
    if not len(cells):
        return Stray(0, name, median)
    distances = np.abs(cells / 2 - median / 2)
    ordered = np.sort(distances)
    few = np.unique(ordered)[-max(_FEW_VALUES, int(_FEW_SHARE * len(features))) :]
    first = max(len(ordered) // 2 + 1, int(np.searchsorted(ordered, few[0])))
    with np.errstate(over="ignore"):
        times = ordered[first:] / np.hypot.accumulate(ordered)[first - 1 : -1]
    if not len(times):
        return Stray(0, name, median)
    return Stray(times.max(), name, cells[np.argmax(distances == ordered[first + times.argmax()])])


@kernel((reads(np.float64, 2), reads(np.float64)))
def _distances(values: Floats, medians: Floats) -> tuple[Floats, Integers, Integers]:
    """Of each column's half distances from its median: the greatest, how many are not zero, and
    the sum of their binary exponents.
    """
    width = values.shape[1]
    furthest = np.zeros(width)
    counts, exponents = np.zeros(width, np.int64), np.zeros(width, np.int64)
    for row in range(len(values)):
        for column in range(width):
            distance = abs(values[row, column] / 2 - medians[column] / 2)
            distance = distance if distance > 0 else 0.0
            furthest[column] = distance if distance > furthest[column] else furthest[column]
            counts[column] += distance > 0
            exponents[column] += np.float64(distance).view(np.int64) >> 52
    return furthest, counts, exponents
