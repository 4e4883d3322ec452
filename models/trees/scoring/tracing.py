"""The careful way down the trees: to count votes, and for cells that training never saw."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import float_of
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT, Trees

#: A path takes both sides of this many splits at most, and then the heavier side, which bounds
#: the work for a row that is unknown throughout.
MAX_FORKS = 4
_LEFT, _RIGHT, BOTH = 0, 1, 2


class Sums(NamedTuple):
    """For each row and output: the sum of the leaves, and the trees that favour it."""

    totals: Floats
    votes: Floats

    @classmethod
    def zeros(cls, rows: int, outputs: int) -> Self:
        return cls(np.zeros((rows, outputs)), np.zeros((rows, outputs)))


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
        rights, right_shares = link(nodes, trees.covers.astype(np.float32, copy=False))
        return cls(trees, nodes, rights, right_shares.astype(np.float32))

    def trace(self, values: Floats, sums: Sums) -> None:
        """Add each row's leaves to `sums`."""
        trees, branches = self.trees, (self.nodes, self.rights, self.right_shares)
        leaves = (trees.leaf_starts, trees.outputs, trees.amounts)
        _trace(trees.starts[:-1], *branches, *leaves, trees.splits, values, *sums)


@kernel((reads(np.int32), reads(np.float32)), serving=True)
def link(nodes: Array, covers: Array) -> tuple[Array, Array]:
    rights, right_shares = np.zeros(len(nodes), np.int32), np.zeros(len(nodes))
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


@inlined
def side_of(splits: Integers, split: int, value: float) -> Any:
    head, missing = splits[split, 0], value != value
    if missing and head & MISSING_AVERAGED:
        return BOTH
    if not head & IS_CATEGORY:
        return head & MISSING_RIGHT if missing else int(value > float_of(splits[split, 1]))
    if value < 0:
        return BOTH
    code = 0 if missing else int(min(value, 1e9)) + 1
    word = 1 + (code >> 6)
    return splits[split, word] >> (code & 63) & 1 if word < splits.shape[1] else _LEFT


@kernel(
    (reads(np.int64), *_ARRAYS, reads(np.int64, 2), reads(float, 2), *[writes(float, 2)] * 2),
    serving=True,
)
def _trace(
    roots: Integers,
    nodes: Array,
    rights: Array,
    right_shares: Array,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    splits: Integers,
    values: Floats,
    totals: Floats,
    votes: Floats,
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
                    side = side_of(splits, nodes[node], values[row, column])
                    if side == BOTH and forks < MAX_FORKS:
                        right_share = np.float64(right_shares[node])
                        pending[waiting, 0], pending[waiting, 1] = rights[node], forks + 1
                        shares[waiting] = share * right_share
                        node, forks, share = node + 1, forks + 1, share * (1 - right_share)
                        waiting += 1
                        continue
                    goes_right = side == _RIGHT or (side == BOTH and right_shares[node] > 0.5)
                    node = rights[node] if goes_right else node + 1
                favoured, most = 0, 0.0
                for entry in range(leaf_starts[~nodes[node]], leaf_starts[~nodes[node] + 1]):
                    totals[row, outputs[entry]] += share * amounts[entry]
                    if amounts[entry] > most:
                        favoured, most = outputs[entry], amounts[entry]
                votes[row, favoured] += share
