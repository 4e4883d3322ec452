"""What is drawn afresh for each tree: its classes, rows and columns, and the columns' bins."""

from typing import Any

from models.core.jit import inlined
from models.trees.boosted.workspace import Rows, Rules, View
from models.trees.growing.bins import CODES, Bins
from models.trees.intrinsics import advance, pointer

#: Added to a level's hessian when levels are ordered, so that rare ones stay in the middle.
LEVEL_RIDGE = 10.0


@inlined
def _draw(state: int) -> tuple[int, float]:
    """The generator's next state, and a number from 0 up to 1."""
    state = state * 6364136223846793005 + 1442695040888963407
    return state, (state >> 32 & 0xFFFFFFFF) * 2.0**-32


@inlined
def draw_classes(rows: Rows, state: int) -> int:
    """Choose the classes to search for, favouring those that the last tree left worst fitted."""
    misfits = rows.misfits
    for score in range(len(misfits)):
        state, chance = _draw(state)
        misfits[score] /= 1 - chance
    for place in range(len(rows.searched)):
        best = 0
        for score in range(len(misfits)):
            best = score if misfits[score] > misfits[best] else best
        rows.searched[place], misfits[best] = best, -1
    for score in range(len(misfits)):
        misfits[score] = 0
    return state


@inlined
def draw_rows(rows: Rows, subsample: float, state: int) -> tuple[int, int]:
    """Put the rows in the bag first in `order`. Returns their count and the next state."""
    order, length = pointer(rows.order), len(rows.fitted)
    size = 0
    for row in range(len(rows.target)):
        state, chance = _draw(state)
        order[size] = order[length - 1 - row + size] = row
        size += chance < subsample
    for row in range(len(rows.target), length):
        order[length - 1 - row + size] = row
    return size, state


@inlined
def _rank_levels(
    codes: Any, count: int, score: int, rows: Rows, size: int, view: View, ranks: Any
) -> None:
    """Order a category by one score's Newton step: the best set of levels is then a run of them."""
    sums, order, width = pointer(view.level_sums), pointer(rows.order), rows.cells.shape[1]
    for i in range(2 * count):
        sums[i] = 0
    for i in range(size):
        cell, place = advance(pointer(rows.cells), order[i] * width + score), 2 * codes[order[i]]
        sums[place] += cell[0]
        sums[place + 1] += cell[width // 2]
    for code in range(count):
        sums[code] = sums[2 * code] / (sums[2 * code + 1] + LEVEL_RIDGE)
    for code in range(count):
        rank = 0
        for other in range(count):
            rank += (sums[other] < sums[code]) | ((sums[other] == sums[code]) & (other < code))
        ranks[code] = min(rank + 1, CODES - 1)


@inlined
def draw_view(bins: Bins, rows: Rows, size: int, rules: Rules, view: View, state: int) -> int:
    """Choose the tree's columns, and merge their codes into bins that start at a random place.

    Coarse bins are quick to scan and hard to overfit, and all the trees together still reach
    every threshold. Bin 0 holds a number's gaps. Returns the generator's next state.
    """
    for place in range(rules.columns):
        state, chance = _draw(state)
        other = place + int(chance * (len(view.columns) - place))
        column = view.columns[other]
        view.columns[other], view.columns[place] = view.columns[place], column
        own, count = advance(pointer(view.bins), place * CODES), view.codes[column]
        for code in range(count + 1):
            own[code] = code
        if bins.levels[column]:
            state, chance = _draw(state)
            codes = advance(pointer(bins.by_column), column * len(rows.fitted))
            score = int(chance * len(rows.searched))
            _rank_levels(codes, count + 1, score, rows, size, view, own)
            count += 1
        if count > rules.bins:
            state, shift = _draw(state)
            slope = (rules.bins - 1) / (count - 1)
            for code in range(bins.levels[column] == 0, view.codes[column] + 1):
                own[code] = 1 + min(int((own[code] - 1) * slope + shift), rules.bins - 1)
        view.starts[place + 1] = view.starts[place] + min(count, rules.bins) + 1
    return state
