"""The kernel that runs rounds of boosting. `booster.py` is its interface."""

from typing import Any

import numpy as np
from numba import types

from models.core.jit import inlined, kernel
from models.trees.boosted.draws import draw_classes, draw_rows, draw_view
from models.trees.boosted.search import add_cell, bounded_step, fill, find_split
from models.trees.boosted.workspace import (
    BAG,
    BAG_SIZE,
    CHILD,
    COLUMN,
    CUT,
    DEPTH,
    GAPS_RIGHT,
    GROWN_TYPE,
    KEPT,
    NARROW,
    NODES_TYPE,
    RIDERS,
    RIDERS_SIZE,
    ROWS_TYPE,
    RULES_TYPE,
    SPLIT,
    VIEW_TYPE,
    Grown,
    Nodes,
    Rows,
    Rules,
    View,
)
from models.trees.growing.bins import BINS_TYPE, CODES, Bins
from models.trees.intrinsics import add_lanes, advance, bits_of, load, pointer, repeat
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT

#: Odds and probabilities are multiplied, not worked out anew, so they must never reach 0.
_TINY = 1e-100
_DOT_LANES = 8


@inlined
def _differentiate(rows: Rows, regression: bool) -> None:
    """Fill each training row's cell."""
    scores, width = rows.fitted.shape[1], rows.cells.shape[1]
    half, target, weights = width // 2, pointer(rows.target), pointer(rows.weights)
    for row in range(len(rows.target)):
        cell = advance(pointer(rows.cells), row * width)
        fitted, weight = advance(pointer(rows.fitted), row * scores), weights[row]
        if regression:
            cell[0], cell[half] = weight * (target[row] - fitted[0]), weight
        elif scores == 1:
            first = 1 / (1 + fitted[0])
            second = fitted[0] * first
            cell[0] = weight * (target[row] * first - (1 - target[row]) * second)
            cell[half] = weight * first * second
        else:
            for lane in range(len(rows.searched)):
                share = fitted[rows.searched[lane]]
                cell[lane] = weight * ((rows.searched[lane] == target[row]) - share)
                cell[half + lane] = weight * share * (1 - share)
        cell[half + len(rows.searched)] = 1


@inlined
def _dot(first: Any, second: Any, size: int) -> float:
    """In lanes, since the compiler may not reorder a sum."""
    whole, sums = size - size % _DOT_LANES, repeat(0.0, _DOT_LANES)
    for at in range(0, whole, _DOT_LANES):
        sums = sums + load(advance(first, at), _DOT_LANES) * load(advance(second, at), _DOT_LANES)
    total = add_lanes(sums)
    for at in range(whole, size):
        total += first[at] * second[at]
    return total


@inlined
def _take_steps(rows: Rows, regression: bool, nodes: Nodes) -> None:
    """A leaf's factor is the exponential of its step, so that no row needs one of its own."""
    scores, leaves = rows.fitted.shape[1], pointer(rows.leaves)
    for row in range(len(rows.fitted)):
        fitted = advance(pointer(rows.fitted), row * scores)
        factors = advance(pointer(nodes.factors), leaves[row] * scores)
        if regression:
            fitted[0] += factors[0]
        elif scores == 1:
            fitted[0] = min(max(fitted[0] * factors[0], _TINY), 1 / _TINY)
        else:
            scale = 1 / _dot(fitted, factors, scores)
            for score in range(scores):
                fitted[score] = max(fitted[score] * factors[score] * scale, _TINY)


@inlined
def _partition(source: Any, target: Any, size: int, codes: Any, goes_right: Any) -> int:
    """Move rows to the other side, filling it from both ends. Returns how many went left."""
    left = 0
    for i in range(size):
        row = source[i]
        right = goes_right[codes[row]]
        target[left + (right & size - 1 - i)] = row
        left += 1 + right
    return left


@inlined
def _write_split(split: Any, column: int, count: int, bins: Bins, goes_right: Any) -> None:
    split[0] = column << COLUMN_SHIFT | (0 if bins.has_missing[column] else MISSING_AVERAGED)
    if bins.levels[column]:
        split[0] |= IS_CATEGORY
        for code in range(count + 1):
            split[1 + (code >> 6)] |= (goes_right[code] & 1) << (code & 63)
        return
    if goes_right[0] and bins.has_missing[column]:
        split[0] |= MISSING_RIGHT
    last_left = count
    for code in range(1, count + 1):
        last_left += goes_right[code]
    split[1] = bits_of(bins.edges[column, last_left])


@inlined
def _split(
    node: int, child: int, split: Any, bins: Bins, rows: Rows, view: View, nodes: Nodes
) -> None:
    """Write the split that was found for the node, and make its children."""
    facts, length, goes_right = nodes.facts, len(rows.fitted), pointer(nodes.goes_right)
    column = view.columns[facts[node, COLUMN]]
    bin_of, cut = advance(pointer(view.bins), facts[node, COLUMN] * CODES), facts[node, CUT]
    for code in range(view.codes[column] + 1):
        goes_right[code] = -np.int8(bin_of[code] > cut)
    if not bins.levels[column]:
        goes_right[0] = -facts[node, GAPS_RIGHT]
    _write_split(split, column, view.codes[column], bins, goes_right)
    codes, side = advance(pointer(bins.by_column), column * length), facts[node, DEPTH] & 1
    for run in range(BAG, RIDERS + 1, RIDERS - BAG):
        start, size = facts[node, run], facts[node, run + 1]
        source = advance(pointer(rows.order), side * length + start)
        target = advance(pointer(rows.order), (1 - side) * length + start)
        left = _partition(source, target, size, codes, goes_right)
        facts[child, run], facts[child, run + 1] = start, left
        facts[child + 1, run], facts[child + 1, run + 1] = start + left, size - left
    for lane in range(nodes.sums.shape[1]):
        nodes.sums[child, lane] = nodes.left_sums[node, lane]
        nodes.sums[child + 1, lane] = nodes.sums[node, lane] - nodes.left_sums[node, lane]
    facts[node, CHILD], nodes.gains[node] = child, 0
    for new in range(child, child + 2):
        facts[new, DEPTH], facts[new, CHILD], nodes.gains[new] = facts[node, DEPTH] + 1, -1, 0


@inlined
def _bound_children(node: int, child: int, l2: float, view: View, nodes: Nodes) -> None:
    """Below a split on a monotone column, the sides' steps may meet midway, and never cross."""
    for end in range(2):
        nodes.bounds[child, end] = nodes.bounds[child + 1, end] = nodes.bounds[node, end]
    if len(view.directions) and nodes.facts[node, CUT]:
        direction, middle = view.directions[view.columns[nodes.facts[node, COLUMN]]], 0.0
        for side in range(child, child + 2):
            curve = max(nodes.sums[side, NARROW], 0) + l2
            middle += bounded_step(nodes.sums[side, 0], curve, node, nodes) / 2
        if direction:
            nodes.bounds[child, int(direction > 0)] = middle
            nodes.bounds[child + 1, int(direction < 0)] = middle


@inlined
def _histogram(nodes: Nodes, shelf: int) -> Any:
    return advance(pointer(nodes.histograms), shelf * nodes.histograms.shape[1])


@inlined
def _search(
    first: int, count: int, inherited: int, bins: Bins, rows: Rows, rules: Rules, view: View,
    nodes: Nodes,
) -> None:  # fmt: skip
    """Find the splits of the root, or of two children.

    Only the smaller child's rows are added up. The larger one's histogram is what is left of the
    `inherited` one, unless that was the spare.
    """
    facts, spare, width = nodes.facts, len(nodes.histograms) - 1, rows.cells.shape[1]
    smaller = first + (count > 1 and facts[first + 1, BAG_SIZE] < facts[first, BAG_SIZE])
    larger = 2 * first + count - 1 - smaller
    if facts[first, DEPTH] >= rules.max_depth or facts[larger, BAG_SIZE] < 2 * rules.min_leaf:
        return
    fresh = min((first + 1) // 2, spare)
    for turn in range(count):
        node, shelf = (larger, inherited) if turn else (smaller, fresh)
        histogram, other = _histogram(nodes, shelf), _histogram(nodes, fresh)
        if turn and inherited < spare:
            for i in range(view.starts[len(view.bins)] * width):
                histogram[i] -= other[i]
        else:
            fill(histogram, node, bins, rows, view, nodes)
        facts[node, KEPT] = shelf
        if facts[node, BAG_SIZE] >= 2 * rules.min_leaf:
            find_split(histogram, node, len(rows.searched), rules, view, nodes)


@inlined
def _plant(size: int, rows: Rows, rules: Rules, nodes: Nodes) -> None:
    facts, width = nodes.facts, rows.cells.shape[1]
    facts[0, BAG], facts[0, BAG_SIZE] = 0, size
    facts[0, RIDERS], facts[0, RIDERS_SIZE] = size, len(rows.fitted) - size
    facts[0, DEPTH], facts[0, CHILD], nodes.gains[0] = 0, -1, 0
    nodes.bounds[0, 0], nodes.bounds[0, 1] = -rules.largest_step, rules.largest_step
    for lane in range(width):
        nodes.sums[0, lane] = 0
    for i in range(size):
        cell = advance(pointer(rows.cells), pointer(rows.order)[i] * width)
        add_cell(pointer(nodes.sums), cell, width)


@inlined
def _with_whole_ridge(rules: Rules, scores: int, nodes: Nodes) -> Rules:
    """The same rules, with all of this tree's ridge in `l2`."""
    half, hessian = nodes.sums.shape[1] // 2, 0.0
    for score in range(scores):
        hessian += nodes.sums[0, half + score]
    average = hessian / (scores * max(nodes.sums[0, half + scores], 1))
    leaves, depth, min_leaf, columns, bins, rate, l2, l2_rows, subsample, step = rules
    l2 += l2_rows * average
    return Rules(leaves, depth, min_leaf, columns, bins, rate, l2, 0.0, subsample, step)


@inlined
def _grow(
    splits: int, bins: Bins, rows: Rows, rules: Rules, view: View, nodes: Nodes, out: Grown
) -> int:
    """Split the leaf that gains most, again and again. Returns the count of splits so far."""
    first, made, inherited = 0, 1, 0
    while made < 2 * rules.max_leaves - 1:
        _search(first, made - first, inherited, bins, rows, rules, view, nodes)
        best = 0
        for node in range(made):
            best = node if nodes.gains[node] > nodes.gains[best] else best
        if not nodes.gains[best] > 0:
            break
        out.gains[view.columns[nodes.facts[best, COLUMN]]] += nodes.gains[best]
        nodes.facts[best, SPLIT] = splits
        split = advance(pointer(out.splits), splits * out.splits.shape[1])
        _split(best, made, split, bins, rows, view, nodes)
        _bound_children(best, made, rules.l2, view, nodes)
        first, made, inherited, splits = made, made + 2, nodes.facts[best, KEPT], splits + 1
    return splits


@inlined
def _add_up_classes(bag: Any, size: int, rows: Rows, pulls: Any, curves: Any) -> None:
    """A leaf's gradient and hessian for every class, where its cell holds only some."""
    scores = len(rows.misfits)
    for score in range(scores):
        pulls[score] = curves[score] = 0
    for i in range(size):
        fitted, weight = advance(pointer(rows.fitted), bag[i] * scores), rows.weights[bag[i]]
        for score in range(scores):
            pulls[score] -= weight * fitted[score]
            curves[score] += weight * fitted[score] * (1 - fitted[score])
        label = int(rows.target[bag[i]])
        pulls[label] += weight
        rows.misfits[label] += weight * (1 - fitted[label])


@inlined
def _write_leaf(
    node: int, leaf: int, own: int, regression: bool, rows: Rows, rules: Rules, nodes: Nodes,
    out: Grown,
) -> None:  # fmt: skip
    """`leaf` is its number among all the leaves, and `own` within its tree."""
    facts, half, leaves = nodes.facts, nodes.sums.shape[1] // 2, pointer(rows.leaves)
    order = advance(pointer(rows.order), (facts[node, DEPTH] & 1) * len(rows.fitted))
    scores, pulls = rows.fitted.shape[1], advance(pointer(nodes.sums), node * 2 * half)
    curves = advance(pulls, half)
    if len(rows.searched) < scores:
        pulls = advance(pointer(out.steps), leaf * scores)
        curves = advance(pointer(nodes.factors), own * scores)
        _add_up_classes(
            advance(order, facts[node, BAG]), facts[node, BAG_SIZE], rows, pulls, curves
        )
    for score in range(scores):
        curve = max(curves[score], 0) + rules.l2
        step = rules.learning_rate * bounded_step(pulls[score], curve, node, nodes)
        out.steps[leaf, score] = step
        nodes.factors[own, score] = step if regression else np.exp(step)
    out.covers[leaf] = max(facts[node, BAG_SIZE], 1)
    for run in range(BAG, RIDERS + 1, RIDERS - BAG):
        for i in range(facts[node, run], facts[node, run] + facts[node, run + 1]):
            leaves[order[i]] = own


@inlined
def _write_tree(
    tree: int, regression: bool, rows: Rows, rules: Rules, nodes: Nodes, out: Grown
) -> None:
    """List the nodes in preorder."""
    at, first_leaf = out.starts[tree], (out.starts[tree] + tree) // 2
    nodes.pending[0], waiting, own = 0, 1, 0
    while waiting:
        node = nodes.pending[waiting - 1]
        child = nodes.facts[node, CHILD]
        if child < 0:
            _write_leaf(node, first_leaf + own, own, regression, rows, rules, nodes, out)
            out.nodes[at], waiting, own = ~(first_leaf + own), waiting - 1, own + 1
        else:
            nodes.pending[waiting - 1], nodes.pending[waiting] = child + 1, child
            out.nodes[at], waiting = nodes.facts[node, SPLIT], waiting + 1
        at += 1
    out.starts[tree + 1] = at


@kernel(
    (BINS_TYPE, ROWS_TYPE, types.boolean, RULES_TYPE, types.int64, VIEW_TYPE, NODES_TYPE,
     GROWN_TYPE),
    _nrt=False,
)  # fmt: skip
def boost(
    bins: Bins,
    rows: Rows,
    regression: bool,
    rules: Rules,
    state: int,
    view: View,
    nodes: Nodes,
    out: Grown,
) -> int:
    """Grow as many trees as `out` has room for. Returns the generator's next state."""
    splits = 0
    for tree in range(len(out.starts) - 1):
        if len(rows.searched) < len(rows.misfits):
            state = draw_classes(rows, state)
        _differentiate(rows, regression)
        size, state = draw_rows(rows, rules.subsample, state)
        state = draw_view(bins, rows, size, rules, view, state)
        _plant(size, rows, rules, nodes)
        own = _with_whole_ridge(rules, len(rows.searched), nodes)
        splits = _grow(splits, bins, rows, own, view, nodes, out)
        _write_tree(tree, regression, rows, own, nodes, out)
        _take_steps(rows, regression, nodes)
    return state
