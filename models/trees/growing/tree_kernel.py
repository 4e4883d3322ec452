"""The kernel that grows one tree. `grower.py` is its interface."""

from typing import Any

import numpy as np
from numba import types

from models.core.arrays import Floats
from models.core.jit import inlined, kernel, reads
from models.trees.growing.bins import BINS_TYPE, Bins
from models.trees.growing.splitting import Found, find_split, unshuffle
from models.trees.growing.workspace import (
    LIMITS_TYPE,
    OUTPUT_TYPE,
    SCRATCH_TYPE,
    Limits,
    Node,
    Output,
    Scratch,
    code_at,
    node_of,
)
from models.trees.intrinsics import advance, bits_of, load, pointer, store
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT


@inlined
def _draw_rows(targets: Floats, weights: Floats, classes: int, scratch: Scratch) -> int:
    low, scale = 0.0, 1.0
    if classes == 0:
        low, high = np.inf, -np.inf
        for row in range(len(targets)):
            low, high = min(low, targets[row]), max(high, targets[row])
        scale = 1 / max(high - low, 1e-300)
    rows, pairs = pointer(scratch.rows), pointer(scratch.pairs)
    size = 0
    for row in range(len(targets)):
        weight, target = weights[row], targets[row]
        rows[size] = row
        pairs[2 * size] = weight
        pairs[2 * size + 1] = target if classes > 2 else weight * ((target - low) * scale)
        size += weight > 0
    return size


@inlined
def is_pure(node: Node, targets: Any) -> bool:
    first = targets[node.rows[0]]
    i = 1
    while i < node.size and targets[node.rows[i]] == first:
        i += 1
    return i == node.size


@inlined
def _partition(node: Node, column: int, goes_right: Any, rows: Any, pairs: Any) -> int:
    """Move the rows to the other side, filling it from both ends. Returns how many went left."""
    left = 0
    for i in range(node.size):
        row, right = node.rows[i], goes_right[code_at(node, column, i)]
        place = left + (right & node.size - 1 - i)
        rows[place] = row
        if node.owns_pairs:
            store(advance(pairs, 2 * place), load(advance(node.pairs, 2 * i), 2))
        left += 1 + right
    return left


@inlined
def _write_split(
    split: Any, bins: Bins, column: int, order: Any, left: int, size: int, right_is_larger: bool
) -> None:
    """Levels and missing cells that the node does not hold go with the larger side."""
    levels = bins.levels[column]
    split[0] = bins.sources[column] << COLUMN_SHIFT
    if not bins.has_missing[column]:
        split[0] |= MISSING_AVERAGED
    if levels:
        split[0] |= IS_CATEGORY
        for word in range(levels // 64 + 1 if right_is_larger else 0):
            split[1 + word] = -1 if levels - 64 * word >= 63 else (2 << levels - 64 * word) - 1
        for i in range(0 if right_is_larger else left, left if right_is_larger else size):
            split[1 + (order[i] >> 6)] ^= 1 << (order[i] & 63)
        return
    if order[size - 1] == 0 or (order[0] != 0 and right_is_larger and bins.has_missing[column]):
        split[0] |= MISSING_RIGHT
    low, high = order[left - 1], order[left]
    threshold = bins.edges[column, (low + high - 1) // 2]
    split[1] = bits_of(-np.inf if low == 0 else np.inf if high == 0 else threshold)


@inlined
def split_node(
    node: Node, found: Found, there: int, number: int, bins: Bins, scratch: Scratch, out: Output
) -> int:
    """Write split `number`, and move the node's rows to `there`. Returns how many went left."""
    column, gain, order, cut, codes = found
    goes_right = pointer(scratch.goes_right)
    for i in range(codes):
        goes_right[order[i]] = -np.int8(i >= cut)
    rows, pairs = advance(pointer(scratch.rows), there), advance(pointer(scratch.pairs), 2 * there)
    left = _partition(node, column, goes_right, rows, pairs)
    split = advance(pointer(out.splits), number * out.splits.shape[1])
    for word in range(out.splits.shape[1]):
        split[word] = 0
    _write_split(split, bins, column, order, cut, codes, node.size - left > left)
    out.gains[bins.sources[column]] += gain
    return left


@inlined
def _write_leaf(
    node: Node, targets: Any, pure: bool, classes: int, leaf: int, scratch: Scratch, out: Output
) -> None:
    entry = out.leaf_starts[leaf]
    outputs, amounts = advance(pointer(out.outputs), entry), advance(pointer(out.amounts), entry)
    first = targets[node.rows[0]]
    weight = offset = 0.0
    for i in range(node.size):
        weight += node.pairs[2 * i]
        if classes == 0:
            offset += node.pairs[2 * i] * (targets[node.rows[i]] - first)
    entries = 1
    if classes == 0:
        outputs[0], amounts[0] = 0, first + offset / weight
    elif pure:
        outputs[0], amounts[0] = int(first), 1.0
    else:
        totals = pointer(scratch.class_totals)
        for label in range(classes):
            totals[label] = 0
        for i in range(node.size):
            totals[int(targets[node.rows[i]])] += node.pairs[2 * i]
        entries = 0
        for label in range(classes):
            outputs[entries], amounts[entries] = label, totals[label] / weight
            entries += totals[label] > 0
    out.leaf_starts[leaf + 1] = entry + entries
    out.covers[leaf] = max(weight, 1e-30)
    for i in range(node.size if len(out.leaves) else 0):
        out.leaves[node.rows[i]] = leaf


@kernel(
    (BINS_TYPE, reads(float), reads(float), LIMITS_TYPE, types.int64, SCRATCH_TYPE, OUTPUT_TYPE),
    _nrt=False,
)
def grow_tree(
    bins: Bins,
    targets: Floats,
    weights: Floats,
    limits: Limits,
    seed: int,
    scratch: Scratch,
    out: Output,
) -> int:
    """Grow depth first on the rows whose weight is above 0. Returns the number of leaves."""
    length, pending = len(targets), pointer(scratch.pending)
    unshuffle(scratch)
    start, size, depth = 0, _draw_rows(targets, weights, limits.classes, scratch), 0
    state, waiting, splits, leaves = seed, 0, 0, 0
    while size:
        here, there = start + (depth & 1) * length, start + (~depth & 1) * length
        rows, pairs = pointer(scratch.rows), pointer(scratch.pairs)
        node = node_of(bins, advance(rows, here), advance(pairs, 2 * here), size, True)
        pure = is_pure(node, pointer(targets))
        if not pure and depth < limits.max_depth and size >= 2 * limits.min_leaf:
            found, state = find_split(node, bins, limits, state, scratch)
            if found.column >= 0:
                left = split_node(node, found, there, splits, bins, scratch, out)
                out.nodes[splits + leaves] = splits
                pending[2 * waiting], pending[2 * waiting + 1] = size - left, depth + 1
                size, depth, waiting, splits = left, depth + 1, waiting + 1, splits + 1
                continue
        _write_leaf(node, pointer(targets), pure, limits.classes, leaves, scratch, out)
        out.nodes[splits + leaves] = ~leaves
        leaves += 1
        if waiting == 0:
            break
        waiting -= 1
        start, size, depth = start + size, pending[2 * waiting], pending[2 * waiting + 1]
    return leaves
