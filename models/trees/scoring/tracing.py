"""The careful way down the trees: for explanations, and for cells that training never saw."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import float_of
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT, Trees

#: A path takes both sides of this many splits at most, and then the heavier side, which bounds
#: the work for a row that is unknown throughout.
MAX_FORKS = 4
_LEFT, _RIGHT, _BOTH = 0, 1, 2


class Sums(NamedTuple):
    """For each row and output: the sum of the leaves, and the trees that favour it."""

    totals: Floats
    votes: Floats

    @classmethod
    def zeros(cls, rows: int, outputs: int) -> Self:
        return cls(np.zeros((rows, outputs)), np.zeros((rows, outputs)))


class Means(NamedTuple):
    """Each node's training average of one output, for only the trees with these `roots`."""

    roots: Integers
    nodes: Floats

    def of_trees(self) -> float:
        return float(self.nodes[self.roots].sum())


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

    def means(self, output: int, members: Integers) -> Means:
        trees = self.trees
        roots, ends = trees.starts[members], trees.starts[members + 1]
        return Means(roots, _average(roots, ends, *self._arrays, output))

    def trace(self, values: Floats, sums: Sums, means: Means | None = None) -> Floats:
        """Add each row's leaves to `sums`.

        With `means`, go down only its trees, and return each column's part in their output.
        """
        roots, averages = means or (self.trees.starts[:-1], np.empty(0))
        contributions = np.zeros(values.shape if means else (0, 0))
        _trace(roots, *self._arrays, self.trees.splits, averages, values, *sums, contributions)
        return contributions

    @property
    def _arrays(self) -> tuple[Array, ...]:
        leaves = (self.trees.leaf_starts, self.trees.outputs, self.trees.amounts)
        return self.nodes, self.rights, self.right_shares, *leaves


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


_ARRAYS = tuple(map(reads, (np.int32, np.int32, np.float32, np.int64, np.int32, float)))


@kernel((reads(np.int64), reads(np.int64), *_ARRAYS, types.int64), serving=True)
def _average(
    roots: Integers,
    ends: Integers,
    nodes: Array,
    rights: Array,
    right_shares: Array,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    output: int,
) -> Floats:
    means = np.empty(len(nodes))
    for tree in range(len(roots)):
        for node in range(ends[tree] - 1, roots[tree] - 1, -1):
            if nodes[node] < 0:
                means[node] = 0
                for entry in range(leaf_starts[~nodes[node]], leaf_starts[~nodes[node] + 1]):
                    means[node] += amounts[entry] * (outputs[entry] == output)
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
    (reads(np.int64), *_ARRAYS, reads(np.int64, 2), reads(float), reads(float, 2),
     *[writes(float, 2)] * 3),
    serving=True,
)  # fmt: skip
def _trace(
    roots: Integers,
    nodes: Array,
    rights: Array,
    right_shares: Array,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    splits: Integers,
    means: Floats,
    values: Floats,
    totals: Floats,
    votes: Floats,
    contributions: Floats,
) -> None:
    pending, shares = np.empty((MAX_FORKS + 1, 2), np.int64), np.empty(MAX_FORKS + 1)
    for root in roots:
        for row in range(len(values)):
            pending[0, 0], pending[0, 1], shares[0] = root, 0, 1.0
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
