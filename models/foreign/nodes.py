"""A foreign forest's nodes, checked and in our order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers, Mask
from models.foreign.source import LARGEST, Forest, Tree, expect, unsupported
from models.trees.nodes import Trees

MAX_DEPTH = 1_000
#: The share of its tree's weight that a leaf gets if no training row reached it.
_EMPTY_LEAF_SHARE = 1e-7


@dataclass(frozen=True, eq=False)
class Nodes:
    """Every tree in preorder. `features` to `sets` have an entry a split, and the rest a leaf."""

    starts: Integers
    is_leaf: Mask
    features: Integers
    thresholds: Floats
    missing_left: Mask
    gains: Floats
    sets: list[tuple[int, ...] | None]
    covers: Floats
    values: Floats
    outputs: Integers

    @classmethod
    def of(cls, forest: Forest, features: int) -> Self:
        expect(forest.trees and 0 < forest.width <= len(forest.base), "it has no trees")
        orders = [_preorder(tree, forest.width) for tree in forest.trees]
        parts = [_arrays(*each, forest.width) for each in zip(forest.trees, orders, strict=True)]
        is_leaf, read, thresholds, missing_left, gains, covers, values, outputs = map(
            np.concatenate, zip(*parts, strict=True)
        )
        sets = [
            tuple(tree.sets[node]) if node in tree.sets else None
            for tree, order in zip(forest.trees, orders, strict=True)
            for node in order
            if tree.left[node] >= 0
        ]
        values *= forest.scale
        expect(np.all((read >= 0) & (read < features)), "a split's feature is out of range")
        has_set = np.array([each is not None for each in sets], bool)
        expect(np.all(has_set | ~np.isnan(thresholds)), "a threshold is not a number")
        expect(np.all(abs(values) < LARGEST), "a leaf's value is not a usable number")
        expect(np.all((covers > 0) & (covers < 1e30)), "a leaf's weight is not a usable number")
        last = len(forest.base) - forest.width
        expect(np.all((outputs >= 0) & (outputs <= last)), "a tree's class is out of range")
        starts = np.cumsum([0, *map(len, orders)])
        gains = np.nan_to_num(gains).clip(0, LARGEST)
        return cls(
            starts, is_leaf, read, thresholds, missing_left, gains, sets, covers, values, outputs
        )

    def trees(self, splits: Integers) -> Trees:
        """`splits` has a row for each split, as `Trees` stores them."""
        nodes = np.empty(len(self.is_leaf), np.int32)
        nodes[self.is_leaf] = ~np.arange(len(self.values))
        nodes[~self.is_leaf] = np.arange(len(splits))
        leaves, places = np.nonzero(self.values)
        whole = Trees(
            self.starts,
            nodes,
            self.covers.clip(1e-30).astype(np.float32),
            splits,
            np.searchsorted(leaves, np.arange(len(self.values) + 1)),
            (self.outputs[leaves] + places).astype(np.int32),
            self.values[leaves, places],
        )
        return Trees.join([whole])


def _preorder(tree: Tree, width: int) -> list[int]:
    """The nodes that a row can reach. Pruning may have left others."""
    size = len(tree.left)
    lists = (tree.right, tree.features, tree.thresholds, tree.missing_left, tree.covers)
    is_even = all(len(each) == size for each in (*lists, tree.gains or tree.left))
    expect(size and is_even and len(tree.values) == size * width, "a tree's nodes are miscounted")
    order, pending, unseen = [], [(0, 0)], [True] * size
    while pending:
        node, depth = pending.pop()
        expect(0 <= node < size, "a node's child is out of range")
        expect(unseen[node], "a tree has a cycle, or a node with two parents")
        if depth > MAX_DEPTH:
            raise unsupported(f"a tree is deeper than {MAX_DEPTH:,} splits")
        unseen[node] = False
        order.append(node)
        if tree.left[node] >= 0:
            pending += ((tree.right[node], depth + 1), (tree.left[node], depth + 1))
    return order


def _arrays(tree: Tree, order: list[int], width: int) -> tuple[Array, ...]:
    nodes = np.array(order)
    is_leaf = np.array(tree.left, np.int64)[nodes] < 0
    splits, leaves = nodes[~is_leaf], nodes[is_leaf]
    covers = np.array(tree.covers, np.float64)[leaves]
    covers[covers == 0] = (covers.sum() or 1) * _EMPTY_LEAF_SHARE
    return (
        is_leaf,
        np.array(tree.features, np.int64)[splits],
        np.array(tree.thresholds, np.float64)[splits],
        np.array(tree.missing_left, bool)[splits],
        np.array(tree.gains, np.float64)[splits] if tree.gains else np.ones(len(splits)),
        covers,
        np.array(tree.values, np.float64).reshape(-1, width)[leaves],
        np.full(len(leaves), tree.output, np.int64),
    )
