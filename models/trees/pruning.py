"""Cuts a full tree back to the splits that its rows bear out, with no further fit.

A leaf costs the nats that it takes to state its rows' targets, and a split those that it takes to
name it. The subtree that costs least in all is kept: the minimum description length.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from models.core.arrays import Array, Floats, Integers, Mask
from models.core.jit import kernel, reads
from models.data.agreement import agreement
from models.family import Sample
from models.trees.growing.grower import Grown
from models.trees.nodes import COLUMN_SHIFT, Trees
from models.trees.scoring.tracing import Branches

#: Each leaf starts with this many rows, shared out as the classes are in the whole sample.
_PRIOR_ROWS = 3.0
#: What it costs to name a cut, beyond its column, and to place one more level of a category.
_CUT_NATS, _LEVEL_NATS = 2.0, 0.35
#: A side's variance counts as at least this share of its parent's, since the cut was chosen for it.
_LEAST_NOISE = 0.8
#: Larger groups are blocks of time, whose rows are far from being copies.
_LARGEST_GROUP = 20


def prune(grown: Grown, sample: Sample, weights: Floats) -> Grown:
    """`grown` was grown with `find_leaves`. No class that has rows gets a probability of 0."""
    used = np.flatnonzero(grown.leaves >= 0)
    weights = (weights * _rows_a_weight(sample, weights))[used]
    nodes, leaves, target = _Nodes(grown.tree), grown.leaves[used], sample.target[used]
    sizes = nodes.sums(leaves, weights)
    split_costs = _split_costs(grown.tree, sample, sizes)
    cut_back = _by_classes if sample.classes else _by_values
    splits, squares = cut_back(nodes, leaves, target, weights, sizes, split_costs)
    kept = nodes.reached(splits)
    ends = np.flatnonzero(kept & ~splits)
    places = np.searchsorted(nodes.firsts[ends], np.arange(len(grown.tree.covers)), "right") - 1
    if sample.classes:
        values = _shares(places[leaves], target, weights, len(sample.classes))
    else:
        values = (np.bincount(places[leaves], weights * target) / sizes[ends])[:, None]
    forks = np.flatnonzero(kept & splits)
    falls = squares[forks + 1] + squares[nodes.rights[forks]] - squares[forks]
    rules = grown.tree.splits[grown.tree.nodes[forks]]
    numbers = np.where(
        splits[kept], np.cumsum(splits[kept]) - 1, -np.cumsum(~splits[kept], dtype=np.int64)
    )
    tree = replace(
        grown.tree,
        starts=np.array([0, len(numbers)]),
        nodes=numbers.astype(np.int32),
        covers=np.bincount(places, grown.tree.covers).astype(grown.tree.covers.dtype),
        splits=rules,
    )
    return Grown(
        tree.with_leaf_values(values),
        np.bincount(rules[:, 0] >> COLUMN_SHIFT, falls.clip(0), len(grown.gains)).astype(float),
        np.where(grown.leaves >= 0, places[grown.leaves], -1).astype(np.int32),
    )


class _Nodes:
    """A tree's nodes in preorder. Below each lie the leaves from `firsts` up to `lasts`."""

    def __init__(self, tree: Trees) -> None:
        self.is_split = tree.nodes >= 0
        self.rights = Branches.of(tree).rights
        before = np.append(0, np.cumsum(~self.is_split))
        self._stops = _subtree_stops(self.is_split, self.rights)
        self.firsts, self.lasts = before[:-1], before[self._stops]

    def sums(self, leaves: Array, amounts: Floats) -> Floats:
        """For each node, the sum of its rows' `amounts`."""
        by_leaf = np.bincount(leaves, amounts, self.lasts[0]).astype(np.float64)
        return _added_up(self.is_split, self.rights, by_leaf)

    def reached(self, splits: Mask) -> Mask:
        """The nodes that remain if only those marked in `splits` split."""
        hidden_until = np.maximum.accumulate(np.where(splits, 0, self._stops))
        return np.arange(len(splits)) >= np.append(0, hidden_until[:-1])

    def cheapest(self, leaf_costs: Floats, split_costs: Floats) -> Mask:
        """The nodes that cost less with the best subtree below them than as a leaf."""
        return _cheapest(self.is_split, self.rights, leaf_costs, split_costs)


def _rows_a_weight(sample: Sample, weights: Floats) -> float:
    """The independent rows that a weight of 1 is worth: Kish's count, over the design effect."""
    if sample.counted:
        return float(sample.row_weights().sum() / weights.sum())
    worth = float(weights.sum() / (weights @ weights))
    if sample.groups is None:
        return worth
    size = min(len(sample) / np.count_nonzero(np.bincount(sample.groups)), _LARGEST_GROUP)
    alike = agreement(sample.target, sample.groups, has_classes=bool(sample.classes))
    return float(worth / (1 + (size - 1) * alike))


def _split_costs(tree: Trees, sample: Sample, sizes: Floats) -> Floats:
    levels = np.array([len(column.levels) for column in sample.features.columns], np.int64)
    is_split, costs = tree.nodes >= 0, np.zeros(len(tree.nodes))
    placed = np.minimum(
        levels[tree.splits[tree.nodes[is_split], 0] >> COLUMN_SHIFT], sizes[is_split]
    )
    costs[is_split] = math.log(len(levels) or 1) + _CUT_NATS + _LEVEL_NATS * (placed - 2).clip(0)
    return costs


def _by_classes(
    nodes: _Nodes, leaves: Array, target: Array, weights: Floats, sizes: Floats, split_costs: Floats
) -> tuple[Mask, Floats]:
    """The nodes that split, and each one's sum of squared counts over its size.

    A leaf's cost is that of its rows under the Dirichlet prior that also smooths its shares.
    """
    costs, squares = gammaln(sizes + _PRIOR_ROWS) - gammaln(_PRIOR_ROWS), np.zeros(len(sizes))
    for label in np.flatnonzero(np.bincount(target)):
        is_own = target == label
        counts = nodes.sums(leaves[is_own], weights[is_own])
        prior, present = _PRIOR_ROWS * counts[0] / sizes[0], np.flatnonzero(counts)
        costs[present] -= gammaln(counts[present] + prior) - gammaln(prior)
        squares[present] += counts[present] ** 2 / sizes[present]
    return nodes.cheapest(costs, split_costs), squares


def _by_values(
    nodes: _Nodes, leaves: Array, target: Array, weights: Floats, sizes: Floats, split_costs: Floats
) -> tuple[Mask, Floats]:
    """The nodes that split, and each one's squared sum over its size.

    A split saves half the square of Welch's t. Each side is judged by its own noise, so one
    extreme value cannot pay for a split, while a few rows that are all extreme can.
    """
    centred = target - np.average(target, weights=weights)
    centred /= abs(centred).max() or 1
    means = nodes.sums(leaves, weights * centred) / sizes
    variances = (nodes.sums(leaves, weights * centred**2) / sizes - means**2).clip(1e-24)
    forks = np.flatnonzero(nodes.is_split)
    sides = np.array([forks + 1, nodes.rights[forks]])
    noise = np.maximum(variances[sides], _LEAST_NOISE * variances[forks]) / sizes[sides]
    savings = np.zeros(len(sizes))
    savings[forks] = (means[sides[0]] - means[sides[1]]) ** 2 / noise.sum(axis=0) / 2
    return nodes.cheapest(np.log1p(sizes) / 2, split_costs - savings), sizes * means**2


def _shares(leaves: Integers, target: Integers, weights: Floats, classes: int) -> Floats:
    counts = np.bincount(leaves * classes + target, weights, (leaves.max() + 1) * classes)
    table = counts.reshape(-1, classes)
    # Counts of 1e20 would round a share to 1.
    priors = np.maximum(_PRIOR_ROWS, table.sum(axis=1, keepdims=True) * 1e-9)
    table = table + priors * table.sum(axis=0) / table.sum()
    return table / table.sum(axis=1, keepdims=True)


@kernel((reads(bool), reads(np.int32)))
def _subtree_stops(is_split: Mask, rights: Array) -> Integers:
    stops = np.arange(1, len(is_split) + 1)
    for node in range(len(is_split) - 1, -1, -1):
        if is_split[node]:
            stops[node] = stops[rights[node]]
    return stops


@kernel((reads(bool), reads(np.int32), reads(float)))
def _added_up(is_split: Mask, rights: Array, by_leaf: Floats) -> Floats:
    sums, leaf = np.empty(len(is_split)), len(by_leaf)
    for node in range(len(is_split) - 1, -1, -1):
        if is_split[node]:
            sums[node] = sums[node + 1] + sums[rights[node]]
        else:
            leaf -= 1
            sums[node] = by_leaf[leaf]
    return sums


@kernel((reads(bool), reads(np.int32), reads(float), reads(float)))
def _cheapest(is_split: Mask, rights: Array, leaf_costs: Floats, split_costs: Floats) -> Mask:
    costs, splits = leaf_costs.copy(), np.zeros(len(is_split), np.bool_)
    for node in range(len(is_split) - 1, -1, -1):
        if is_split[node]:
            below = split_costs[node] + costs[node + 1] + costs[rights[node]]
            splits[node] = below < costs[node]
            costs[node] = min(below, costs[node])
    return splits
