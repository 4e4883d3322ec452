"""Trees that were grown elsewhere, from plain arrays with an entry for each node."""

from typing import Any

import numpy as np

from models.core.arrays import Array, Floats
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MAX_SET_WORDS, MISSING_RIGHT, Trees


def tree_from_nodes(
    *,
    left: Array,
    right: Array,
    columns: Array,
    thresholds: Floats,
    missing_left: Array,
    values: Floats,
    covers: Array,
    is_category: Array | None = None,
    left_levels: Array | None = None,
) -> Trees:
    """One tree whose root is node 0. A leaf's `left` is 0 or less.

    A row goes left if its number is at most the threshold or, where `is_category`, if
    `left_levels[node, level]` is true. `values` has shape (n_nodes, outputs), and `covers` is each
    node's training weight.
    """
    order = _preorder(left.tolist(), right.tolist())
    is_leaf = left[order] <= 0
    leaves, inner = order[is_leaf], order[~is_leaf]
    missing_right = ~missing_left[inner].astype(bool)

    splits = np.zeros((len(inner), 2 if left_levels is None else 1 + MAX_SET_WORDS), np.int64)
    splits[:, 0] = columns[inner].astype(np.int64) << COLUMN_SHIFT | missing_right * MISSING_RIGHT
    splits[:, 1] = thresholds[inner].astype(np.float64).view(np.int64)
    if is_category is not None and left_levels is not None:
        chosen = is_category[inner].astype(bool)
        right_levels = ~left_levels[inner[chosen], : 64 * MAX_SET_WORDS - 1].astype(bool)
        codes = np.zeros((len(right_levels), 64 * MAX_SET_WORDS), bool)
        codes[:, 0], codes[:, 1 : 1 + right_levels.shape[1]] = missing_right[chosen], right_levels
        splits[chosen, 0] = splits[chosen, 0] & ~MISSING_RIGHT | IS_CATEGORY
        splits[chosen, 1:] = np.packbits(codes, axis=1, bitorder="little").view("<i8")
        splits = splits[:, : 2 + np.flatnonzero(splits[:, 1:].any(axis=0)).max(initial=0)].copy()

    nodes = np.empty(len(order), np.int32)
    nodes[is_leaf], nodes[~is_leaf] = ~np.arange(len(leaves)), np.arange(len(inner))
    weights = np.maximum(covers[leaves], 1e-30).astype(np.float32)
    nothing = np.empty(0, np.int64)
    bare = Trees(np.array([0, len(nodes)]), nodes, weights, splits, nothing, nothing, np.empty(0))
    return bare.with_leaf_values(values[leaves])


def tree_from_sklearn(estimator: Any) -> Trees:
    """A fitted `DecisionTreeClassifier` or `DecisionTreeRegressor` on numbers."""
    tree = estimator.tree_
    return tree_from_nodes(
        left=tree.children_left,
        right=tree.children_right,
        columns=tree.feature,
        thresholds=_before_rounding(tree.threshold),
        missing_left=tree.missing_go_to_left,
        values=tree.value[:, 0, :],
        covers=tree.weighted_n_node_samples,
    )


def _preorder(left: list[int], right: list[int]) -> Array:
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        if left[node] > 0:
            pending += (right[node], left[node])
    return np.array(order)


def _before_rounding(thresholds: Floats) -> Floats:
    """scikit-learn rounds cells to float32: the largest float64 that then still goes left."""
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
