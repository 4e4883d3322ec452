"""The memory that a booster works in.

A row, a bin and a node each have one *cell* of sums: each searched score's gradient in its first
half, and in its second their hessians and then the count of rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import writes
from models.trees.growing.bins import CODES
from models.trees.intrinsics import aligned_zeros

#: Half of a cell, with one score. With more, a half is a multiple of `LANES`.
NARROW = 2
LANES = 4
#: With more classes, each tree's splits are chosen for only so many. Its leaves still move all.
MOST_SEARCHED = 7
#: The most that histograms may hold. Nodes that find no room add up their rows again.
HISTOGRAM_BYTES = 64 * 2**20


class Rules(NamedTuple):
    """How each tree grows. It reads `columns` random columns, in `bins` bins and one for gaps.

    A leaf's hessian gains `l2`, and `l2_rows` times that of the tree's average row.
    """

    max_leaves: int
    max_depth: int
    min_leaf: int
    columns: int
    bins: int
    learning_rate: float
    l2: float
    l2_rows: float
    subsample: float
    largest_step: float


class Rows(NamedTuple):
    """The training rows, and after them any that are only predicted.

    `fitted` holds each row's value, its odds of the second of two classes, or its probabilities.
    `searched` lists the scores in the cells, which are drawn by each class's `misfits`.
    """

    target: Floats
    weights: Floats
    fitted: Floats
    searched: Integers
    misfits: Floats
    cells: Floats
    leaves: Array
    order: Array  # Two sides: a split moves a node's rows from one to the other.


class View(NamedTuple):
    """The columns as one tree sees them. The first `Rules.columns` of `columns` are its own."""

    columns: Integers
    codes: Integers  # How many each column of the table has, besides the one for gaps.
    bins: Array  # For each of the tree's columns, each code's bin.
    starts: Integers  # Where each column's cells start in a histogram.
    level_sums: Floats
    directions: Integers  # Each column's 1, -1 or 0, or nothing if no column is monotone.


class Nodes(NamedTuple):
    """One tree's nodes in the order of their making, each with the best split found for it."""

    facts: Integers
    gains: Floats
    bounds: Floats  # The least and the largest step of any leaf below the node.
    sums: Floats
    left_sums: Floats
    histograms: Floats  # The last is a spare, which no node keeps.
    running: Floats
    factors: Floats  # What each leaf does to `Rows.fitted`.
    pending: Integers
    goes_right: Array  # For each code, -1 or 0.


# The columns of `Nodes.facts`. Rows in the bag teach the tree, and the others only ride along.
BAG, BAG_SIZE, RIDERS, RIDERS_SIZE, DEPTH, KEPT, COLUMN, CUT, GAPS_RIGHT, CHILD, SPLIT = range(11)


class Grown(NamedTuple):
    """Room for the fields of some rounds' `Trees`, and each column's gain so far."""

    starts: Integers
    nodes: Array
    covers: Array
    splits: Integers
    steps: Floats
    gains: Floats


def half_cell(scores: int) -> int:
    return NARROW if scores == 1 else (min(scores, MOST_SEARCHED) // LANES + 1) * LANES


def make_rows(target: Floats, weights: Floats, fitted: Floats) -> Rows:
    rows, scores = fitted.shape
    width, searched = 2 * half_cell(scores), np.arange(min(scores, MOST_SEARCHED))
    cells = aligned_zeros(len(target) * width, np.float64).reshape(-1, width)
    leaves, order = np.empty(rows, np.uint32), np.empty((2, rows), np.uint32)
    return Rows(target, weights, fitted, searched, np.ones(scores), cells, leaves, order)


def make_view(usable: Integers, codes: Integers, directions: Integers, rules: Rules) -> View:
    bins = np.zeros((rules.columns, CODES), np.uint8)
    starts = np.zeros(rules.columns + 1, np.int64)
    directions = directions if directions.any() else directions[:0]
    return View(usable.copy(), codes, bins, starts, np.empty((CODES, 2)), directions)


def make_nodes(codes: Integers, scores: int, rules: Rules) -> Nodes:
    count, width = 2 * rules.max_leaves, 2 * half_cell(scores)
    size = width * int(1 + np.sort(codes.clip(max=rules.bins) + 2)[::-1][: rules.columns].sum())
    kept = min(rules.max_leaves, HISTOGRAM_BYTES // (8 * size))
    return Nodes(
        facts=np.empty((count, SPLIT + 1), np.int64),
        gains=np.empty(count),
        bounds=np.empty((count, 2)),
        sums=np.zeros((count, width)),
        left_sums=np.zeros((count, width)),
        histograms=aligned_zeros((kept + 1) * size, np.float64).reshape(-1, size),
        running=aligned_zeros(width, np.float64),
        factors=np.empty((rules.max_leaves, scores)),
        pending=np.empty(count, np.int64),
        goes_right=np.empty(CODES, np.int8),
    )


def make_grown(rounds: int, max_leaves: int, scores: int, most_levels: int, gains: Floats) -> Grown:
    leaves = rounds * max_leaves
    return Grown(
        starts=np.zeros(rounds + 1, np.int64),
        nodes=np.empty(2 * leaves, np.int32),
        covers=np.empty(leaves, np.float32),
        splits=np.zeros((leaves, 2 + most_levels // 64), np.int64),
        steps=np.empty((leaves, scores)),
        gains=gains,
    )


def _type_of(arrays: Any) -> Any:
    return types.NamedTuple([writes(array.dtype, array.ndim) for array in arrays], type(arrays))


_RULES, _ONE = Rules(1, 1, 1, 1, 1, 1.0, 1.0, 1.0, 1.0, 1.0), np.ones(1, np.int64)
RULES_TYPE = types.NamedTuple([types.int64] * 5 + [types.float64] * 5, Rules)
ROWS_TYPE = _type_of(make_rows(np.ones(1), np.ones(1), np.ones((1, 1))))
VIEW_TYPE = _type_of(make_view(_ONE, _ONE, _ONE, _RULES))
NODES_TYPE = _type_of(make_nodes(_ONE, 1, _RULES))
GROWN_TYPE = _type_of(make_grown(1, 1, 1, 0, np.ones(1)))
