"""The careful way down the trees: for explanations, and for cells that training never saw."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from models.arrays import Array, Floats, Integers
from models.jit import kernel, reads, writes
from models.trees.intrinsics import float_of, inlined
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT, Trees

#: A path takes both sides of this many splits at most, and then the heavier side, which bounds
#: the work for a row that is unknown throughout.
MAX_FORKS = 4
_LEFT, _RIGHT, _BOTH = 0, 1, 2
_NO_MEANS = np.empty(0)


class Trace(NamedTuple):
    """For each row: the trees that favour each class, and each column's part in one output."""

    votes: Floats
    contributions: Floats


@dataclass(frozen=True, eq=False)
class Branches:
    """For each split node, its right child and the share of training weight that went there."""

    trees: Trees
    nodes: Array
    rights: Array
    right_shares: Array

    @classmethod
    def of(cls, trees: Trees) -> Self:
        nodes = trees.nodes.astype(np.int32, copy=False)
        return cls(trees, nodes, *_link(nodes, trees.covers.astype(np.float32, copy=False)))

    def means(self, output: int) -> Floats:
        """Each node's training average of one output."""
        trees = self.trees
        leaf_values = np.zeros(len(trees.leaf_starts) - 1)
        entries = np.flatnonzero(trees.outputs == output)
        leaves = np.searchsorted(trees.leaf_starts, entries, side="right") - 1
        leaf_values[leaves] = trees.amounts[entries]
        return _average(self.nodes, self.rights, self.right_shares, leaf_values)

    def trace(self, values: Floats, totals: Floats, means: Floats = _NO_MEANS) -> Trace:
        """Add each row's leaves to `totals`.

        Each step's change in `means`, if given, is credited to the column that it split on.
        """
        trees = self.trees
        contributions = np.zeros(values.shape if len(means) else (0, 0))
        found = Trace(np.zeros_like(totals), contributions)
        _trace(
            trees.starts, self.nodes, self.rights, self.right_shares, trees.splits,
            trees.leaf_starts, trees.outputs, trees.amounts, means, values, totals, *found,
        )  # fmt: skip
        return found


@kernel((reads(np.int32), reads(np.float32)), serving=True)
def _link(nodes: Array, covers: Array) -> tuple[Array, Array]:
    rights, right_shares = np.zeros(len(nodes), np.int32), np.zeros(len(nodes), np.float32)
    # Read backwards, a split finds its two subtrees on top of the stack.
    roots, weights = np.empty(len(covers), np.int32), np.empty(len(covers))
    top, leaf = -1, len(covers)
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node] < 0:
            top, leaf = top + 1, leaf - 1
            weights[top] = covers[leaf]
        else:
            top -= 1
            weight = weights[top] + weights[top + 1]
            rights[node], right_shares[node] = roots[top], weights[top] / weight
            weights[top] = weight
        roots[top] = node
    return rights, right_shares


@kernel((reads(np.int32), reads(np.int32), reads(np.float32), reads(float)), serving=True)
def _average(nodes: Array, rights: Array, right_shares: Array, leaf_values: Floats) -> Floats:
    means = np.empty(len(nodes))
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node] < 0:
            means[node] = leaf_values[~nodes[node]]
        else:
            share = np.float64(right_shares[node])
            means[node] = means[node + 1] * (1 - share) + means[rights[node]] * share
    return means


@inlined
def _side(splits: Integers, split: int, value: float) -> Any:
    head, missing = splits[split, 0], value != value
    if missing and head & MISSING_AVERAGED:
        return _BOTH
    if not head & IS_CATEGORY:
        return head & MISSING_RIGHT if missing else int(value > float_of(splits[split, 1]))
    if value < 0:
        return _BOTH
    code = 0 if missing else int(min(value, 1e9)) + 1
    word = 1 + (code >> 6)
    return splits[split, word] >> (code & 63) & 1 if word < splits.shape[1] else _LEFT


@kernel(
    (reads(np.int64), reads(np.int32), reads(np.int32), reads(np.float32), reads(np.int64, 2),
     reads(np.int64), reads(np.int32), reads(float), reads(float), reads(float, 2),
     *[writes(float, 2)] * 3),
    serving=True,
)  # fmt: skip
def _trace(
    starts: Integers,
    nodes: Array,
    rights: Array,
    right_shares: Array,
    splits: Integers,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    means: Floats,
    values: Floats,
    totals: Floats,
    votes: Floats,
    contributions: Floats,
) -> None:
    pending, shares = np.empty((MAX_FORKS + 1, 2), np.int64), np.empty(MAX_FORKS + 1)
    for tree in range(len(starts) - 1):
        for row in range(len(values)):
            pending[0, 0], pending[0, 1], shares[0] = starts[tree], 0, 1.0
            waiting = 1
            while waiting:
                waiting -= 1
                node, forks, share = pending[waiting, 0], pending[waiting, 1], shares[waiting]
                while nodes[node] >= 0:
                    column = splits[nodes[node], 0] >> COLUMN_SHIFT
                    side = _side(splits, nodes[node], values[row, column])
                    if side == _BOTH and forks < MAX_FORKS:
                        right_share = np.float64(right_shares[node])
                        pending[waiting, 0], pending[waiting, 1] = rights[node], forks + 1
                        shares[waiting] = share * right_share
                        node, forks, share = node + 1, forks + 1, share * (1 - right_share)
                        waiting += 1
                        continue
                    goes_right = side == _RIGHT or (side == _BOTH and right_shares[node] > 0.5)
                    child = rights[node] if goes_right else node + 1
                    if len(means):
                        contributions[row, column] += share * (means[child] - means[node])
                    node = child
                favoured, most = 0, 0.0
                for entry in range(leaf_starts[~nodes[node]], leaf_starts[~nodes[node] + 1]):
                    totals[row, outputs[entry]] += share * amounts[entry]
                    if amounts[entry] > most:
                        favoured, most = outputs[entry], amounts[entry]
                votes[row, favoured] += share
