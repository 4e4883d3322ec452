"""Trees as `TreeEnsemble` operators, which compare and add in double precision."""

from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers, Mask
from models.data.table import UNKNOWN
from models.onnx_export.graph import Rows, Tensor, side_by_side
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT, Trees
from models.trees.scoring.tracing import Branches

#: The trees of one operator. It bounds what a row takes in memory, there and here.
_TREES_AT_ONCE = 32
_IS_AT_MOST, _IS_MEMBER = 0, 6


def sum_of_trees(trees: Trees, rows: Rows, outputs: int) -> Tensor:
    """Where we average both sides of a split, the graph takes the heavier, and is in doubt."""
    graph, heads = rows.values.graph, trees.splits[:, 0]
    averaged = np.unique(heads[heads & MISSING_AVERAGED > 0] >> COLUMN_SHIFT)
    if len(averaged):
        graph.doubts.append(rows.values.columns(averaged).is_nan().any())
    # A pooled level's fraction would keep it out of every set.
    is_category = [column.kind == "category" for column in rows.columns]
    whole = graph.constant(is_category).where(rows.values.op("Floor"), rows.values)
    rows = Rows(rows.columns, side_by_side([whole, whole]))  # See `_at_odd_depth`.
    parts = [
        trees.take(range(first, min(first + _TREES_AT_ONCE, len(trees))))
        for first in range(0, len(trees), _TREES_AT_ONCE)
    ]
    if np.diff(trees.leaf_starts).max() <= 1:
        return reduce(add, (_add_leaves(part, rows, outputs) for part in parts))
    # An operator's leaf has a single output, so these give their place in a table instead.
    table = graph.constant(trees.leaf_values(outputs))
    found = (_find_leaves(part, rows).look_up(table).sum(keepdims=False) for part in parts)
    return reduce(add, found)


def _add_leaves(trees: Trees, rows: Rows, outputs: int) -> Tensor:
    leaves = ~trees.nodes[trees.nodes < 0]
    is_empty = np.diff(trees.leaf_starts)[leaves] == 0
    entries = np.where(is_empty, -1, trees.leaf_starts[leaves])
    targets, amounts = np.append(trees.outputs, 0), np.append(trees.amounts, 0.0)
    return _ensemble(trees, rows, targets[entries], amounts[entries], outputs)


def _find_leaves(trees: Trees, rows: Rows) -> Tensor:
    is_leaf = trees.nodes < 0
    owners = np.repeat(np.arange(len(trees)), np.diff(trees.starts))[is_leaf]
    leaves = (~trees.nodes[is_leaf]).astype(np.float64)
    return _ensemble(trees, rows, owners, leaves, len(trees)).as_integers()


def _ensemble(trees: Trees, rows: Rows, targets: Array, amounts: Floats, outputs: int) -> Tensor:
    """Each leaf node in turn adds one of the `amounts` to one of the `targets`."""
    branches, is_leaf, roots = Branches.of(trees), trees.nodes < 0, trees.starts[:-1]
    places = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    forks, lone = np.flatnonzero(~is_leaf), roots[is_leaf[roots]]
    tests = _Tests.of(trees.splits[trees.nodes[forks]], branches.right_shares[forks] > 0.5, rows)
    columns = tests.columns + len(rows.columns) * _at_odd_depth(branches)[forks]
    sides = forks + 1, branches.rights[forks]
    # A tree of one leaf is written as a split with that leaf on both sides.
    passed = np.append(np.where(tests.passes_left, *sides), lone)
    failed = np.append(np.where(~tests.passes_left, *sides), lone)
    firsts, padding = places[roots], (0, len(lone))
    firsts[is_leaf[roots]] = len(forks) + np.arange(len(lone))
    return rows.values.op(
        "TreeEnsemble",
        domain="ai.onnx.ml",
        n_targets=outputs,
        tree_roots=firsts.tolist(),
        nodes_modes=np.pad(tests.modes, padding).astype(np.uint8),
        nodes_featureids=np.pad(columns, padding).tolist(),
        nodes_splits=np.pad(tests.thresholds, padding),
        nodes_missing_value_tracks_true=np.pad(tests.missing_passes, padding).astype(int).tolist(),
        membership_values=tests.members if len(tests.members) else None,
        nodes_truenodeids=places[passed].tolist(),
        nodes_trueleafs=is_leaf[passed].astype(int).tolist(),
        nodes_falsenodeids=places[failed].tolist(),
        nodes_falseleafs=is_leaf[failed].astype(int).tolist(),
        leaf_targetids=targets.tolist(),
        leaf_weights=amounts,
    )


def _at_odd_depth(branches: Branches) -> Mask:
    """These nodes read a second copy of the columns, so that none shares its parent's.

    ONNX Runtime 1.32 joins a set to its child's on the same column if their leaves have equal
    amounts, even for different outputs.
    """
    is_odd = np.zeros(len(branches.nodes), np.bool_)
    level = branches.trees.starts[:-1]
    while len(forks := level[branches.nodes[level] >= 0]):
        level = np.append(forks + 1, branches.rights[forks])
        is_odd[level] = not is_odd[forks[0]]
    return is_odd


class _Tests(NamedTuple):
    """Splits as the operator asks them. `members` lists each set of codes, and ends it with NaN."""

    modes: Array
    columns: Integers
    thresholds: Floats
    members: Floats
    passes_left: Mask
    missing_passes: Mask

    @classmethod
    def of(cls, splits: Integers, right_is_heavier: Mask, rows: Rows) -> Self:
        heads = splits[:, 0]
        columns, is_set = heads >> COLUMN_SHIFT, heads & IS_CATEGORY > 0
        missing_right = np.where(is_set, splits[:, 1] & 1, heads & MISSING_RIGHT) > 0
        missing_right = np.where(heads & MISSING_AVERAGED, right_is_heavier, missing_right)
        levels = np.array([len(column.levels) for column in rows.columns])[columns[is_set]]
        passes_left = np.ones(len(splits), np.bool_)
        members, passes_left[is_set] = _sets(splits[is_set], levels, right_is_heavier[is_set])
        thresholds = np.where(is_set, 0.0, splits[:, 1].view(np.float64))
        modes = np.where(is_set, _IS_MEMBER, _IS_AT_MOST)
        return cls(modes, columns, thresholds, members, passes_left, missing_right != passes_left)


def _sets(splits: Integers, levels: Integers, unknown_right: Mask) -> tuple[Floats, Mask]:
    """The codes on the smaller side of each split, and whether that is the left."""
    codes = np.arange(UNKNOWN, levels.max(initial=0))
    words = splits[:, 1:].astype("<i8", order="C").view(np.uint8)
    right = np.unpackbits(words, axis=1, count=len(codes), bitorder="little") > 0
    right[:, 0] = unknown_right
    exists = codes < levels[:, None]
    on_left, on_right = (~right & exists).sum(axis=1), (right & exists).sum(axis=1)
    lists_left = (on_right == 0) | ((on_left > 0) & (on_left < on_right))  # No set may be empty.
    listed = np.column_stack([(right != lists_left[:, None]) & exists, np.ones(len(right), bool)])
    return np.append(codes, np.nan)[listed.nonzero()[1]], lists_left
