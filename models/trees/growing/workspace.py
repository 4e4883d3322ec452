"""The memory that the growing kernel works in, which is made once for many trees."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, writes
from models.trees.growing.bins import CODES, Bins
from models.trees.intrinsics import aligned_zeros, pointer

#: Columns whose histograms are filled in one pass over a node's rows.
BATCH = 4
#: Classes that are scanned at once.
LANES = 8
#: A node with less than this share of the table's rows reads its codes along rows.
SPARSE_SHARE = 1 / 48


class Limits(NamedTuple):
    """`classes` is 0 for a regression, and `tried` is the number of columns a split looks at."""

    classes: int
    max_depth: int
    min_leaf: int
    tried: int


class Scratch(NamedTuple):
    """Memory that is reused from tree to tree. Histograms and flags are left cleared."""

    rows: Array  # Two sides: a split moves a node's rows from one to the other.
    pairs: Floats  # Likewise. With many classes a pair holds the class, and `marks` stands in.
    marks: Floats
    lanes: Array  # Each row's class, numbered among those that its node holds.
    pending: Integers
    choice_starts: Integers  # A split's choices are runs of coded columns, which start here.
    shuffled: Integers
    columns: Integers
    histograms: Floats  # A batch of them, and a spare.
    touched: Array
    order: Array
    keys: Floats
    counts: Integers
    class_histogram: Floats
    class_totals: Floats
    class_lanes: Integers
    lane_classes: Integers
    goes_right: Array  # For each code, -1 or 0.


class Output(NamedTuple):
    """Room for the fields of one `Trees`, each column's gain, and each row's leaf if wanted."""

    nodes: Array
    covers: Array
    splits: Integers
    leaf_starts: Integers
    outputs: Array
    amounts: Floats
    gains: Floats
    leaves: Array


class Node(NamedTuple):
    """A node's rows. Row `r`'s code in column `c` is `codes[r * row_step + c * column_step]`.

    If it `owns_pairs`, they are in the order of its `rows`. Otherwise they are the whole table's.
    """

    rows: Any
    pairs: Any
    size: int
    codes: Any
    row_step: int
    column_step: int
    owns_pairs: bool


@inlined
def node_of(bins: Bins, rows: Any, pairs: Any, size: int, owns_pairs: bool) -> Node:
    width, length = bins.by_column.shape
    if size < length * SPARSE_SHARE:
        return Node(rows, pairs, size, pointer(bins.by_row), width, 1, owns_pairs)
    return Node(rows, pairs, size, pointer(bins.by_column), 1, length, owns_pairs)


@inlined
def code_at(node: Node, column: int, i: int) -> int:
    return node.codes[node.rows[i] * node.row_step + column * node.column_step]


def make_scratch(rows: int, choice_starts: Integers, classes: int) -> Scratch:
    lanes = classes + LANES
    class_rows = rows if classes > 2 else 0
    return Scratch(
        rows=np.empty(2 * rows, np.uint32),
        pairs=np.empty(4 * rows),
        marks=np.empty(2 * class_rows),
        lanes=np.empty(class_rows, np.int32),
        pending=np.empty(2 * rows, np.int64),
        choice_starts=choice_starts,
        shuffled=np.empty(len(choice_starts) - 1, np.int64),
        columns=np.zeros(2 * len(choice_starts) + BATCH, np.int64),
        histograms=aligned_zeros(2 * (BATCH + 1) * CODES, np.float64),
        touched=aligned_zeros(BATCH * CODES, np.uint8),
        order=np.empty(4 * CODES, np.int16),
        keys=np.empty(CODES),
        counts=np.empty(CODES, np.int64),
        class_histogram=aligned_zeros(lanes * CODES, np.float64),
        class_totals=np.empty(lanes),
        class_lanes=np.full(classes, classes),
        lane_classes=np.empty(lanes, np.int64),
        goes_right=np.empty(CODES, np.int8),
    )


def make_output(rows: int, columns: int, most_levels: int) -> Output:
    return Output(
        nodes=np.empty(2 * rows, np.int32),
        covers=np.empty(rows, np.float32),
        splits=np.empty((rows, 2 + most_levels // 64), np.int64),
        leaf_starts=np.zeros(rows + 1, np.int64),
        outputs=np.empty(rows + 1, np.int32),
        amounts=np.empty(rows + 1),
        gains=np.empty(columns),
        leaves=np.empty(0, np.int32),
    )


def _type_of(arrays: Any) -> Any:
    return types.NamedTuple([writes(array.dtype, array.ndim) for array in arrays], type(arrays))


SCRATCH_TYPE = _type_of(make_scratch(0, np.zeros(1, np.int64), 0))
OUTPUT_TYPE = _type_of(make_output(0, 0, 0))
LIMITS_TYPE = types.NamedUniTuple(types.int64, len(Limits._fields), Limits)
