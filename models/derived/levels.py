"""A category as numbers: how common each level is, and what its rows' targets are like."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers
from models.core.jit import inlined, kernel, reads
from models.data.encoder import POOLED_STEP
from models.derived.targets import FOLDS, Targets

#: With more classes than this, a level is described by as many principal directions.
MOST_MEANS = 8
#: A level's mean is pulled towards that of all rows, as by a number of rows in this range.
_LEAST_PULL, _MOST_PULL = 2.0, 200.0
#: The first rows of a table. Those of the levels follow.
UNKNOWN_SLOT, MISSING_SLOT, FIRST_LEVEL_SLOT = range(3)


class LevelNumbers(NamedTuple):
    """`table` has a row for each slot, and `cells` one for each training row, made out of fold."""

    names: list[str]
    table: Floats
    cells: Floats


def learn_levels(name: str, codes: Floats, targets: Targets) -> LevelNumbers:
    slots = _slots(codes)
    size = max(int(slots.max()) + 1, FIRST_LEVEL_SLOT)
    if len(targets.classes) > MOST_MEANS:
        names = [f"profile({name}, {index + 1})" for index in range(MOST_MEANS)]
        means, held_out = _profiles(slots, size, targets)
    elif targets.classes:
        names, outcomes = targets.score_names(name), np.eye(len(targets.classes))
        shares = _means(slots, size, outcomes[targets.values], targets.prior, targets)
        means, held_out = map(targets.scores, shares)
    else:
        names = targets.score_names(name)
        means, held_out = _means(slots, size, targets.values[:, None], targets.prior, targets)
    # A new level is as rare as a level of one row, which is the rarest that a tree can learn from.
    counts = np.bincount(slots, targets.weights > 0, size).clip(min=1)
    cells = np.column_stack([held_out[slots, targets.folds], counts[slots]])
    return LevelNumbers([*names, f"count({name})"], np.column_stack([means, counts]), cells)


def _profiles(slots: Integers, size: int, targets: Targets) -> tuple[Floats, Floats]:
    """Mean class scores along the axes of a correspondence analysis of levels and classes."""
    prior, shape = targets.prior, (size, len(targets.classes))
    totals = np.bincount(slots, targets.weights, size)
    scaled = targets.weights / np.sqrt((totals[slots] + _LEAST_PULL) * prior[targets.values])
    table = sparse.csr_array((scaled, (slots, targets.values)), shape)
    centring = np.eye(len(prior)) - np.outer(np.sqrt(prior), np.sqrt(prior))
    axes = np.linalg.eigh(centring @ (table.T @ table).toarray() @ centring)[1]
    scores = axes[:, : -MOST_MEANS - 1 : -1] / np.sqrt(prior)[:, None]
    return _means(slots, size, scores[targets.values], prior @ scores, targets)


def _means(
    slots: Integers, size: int, outcomes: Floats, prior: Floats, targets: Targets
) -> tuple[Floats, Floats]:
    """Each slot's smoothed mean outcome: from all rows, and without each fold in turn."""
    cells, weights, centred = slots * FOLDS + targets.folds, targets.weights, outcomes - prior
    totals = np.bincount(cells, weights, size * FOLDS).reshape(size, FOLDS, 1)
    by_outcome = [np.bincount(cells, weights * each, size * FOLDS) for each in centred.T]
    sums = np.stack(by_outcome, axis=1).reshape(size, FOLDS, -1)
    total, whole = totals.sum(axis=1), sums.sum(axis=1)
    pull = _pull(total[:, 0], whole, float((weights[:, None] * centred**2).sum()))
    others = (whole[:, None] - sums) / (total[:, None] - totals + pull)
    return prior + whole / (total + pull), prior + others


def _pull(totals: Floats, sums: Floats, squares: float) -> float:
    """The variance within levels over that between them, from a one-way analysis of variance."""
    seen, rows = totals > 0, totals.sum()
    levels = np.count_nonzero(seen)
    if not 1 < levels < rows:
        return _MOST_PULL
    explained = ((sums[seen] ** 2).sum(axis=1) / totals[seen]).sum()
    within = (squares - explained) / (rows - levels)
    between = (explained - (levels - 1) * within) / (rows - (totals**2).sum() / rows)
    return float(np.clip(within / between, _LEAST_PULL, _MOST_PULL)) if between > 0 else _MOST_PULL


@inlined
def slot_of(code: float) -> int:
    """A cell's row in a table of levels. Each pooled level has its own."""
    if code != code:
        return MISSING_SLOT
    if code < 0:
        return UNKNOWN_SLOT
    return FIRST_LEVEL_SLOT + int(code) + int((code - int(code)) / POOLED_STEP)


@kernel((reads(float),))
def _slots(codes: Floats) -> Integers:
    slots = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        slots[row] = slot_of(codes[row])
    return slots
