"""The kernel that grows one tree. `grower.py` is its interface.

Each drawn row carries a pair: its weight, and its weight times its target scaled into [0, 1]. For
two classes Gini impurity is the variance of that target, so one histogram of pairs serves both
them and regression. Only a node that holds three classes or more also counts each class.

It is one file because numba's cache watches only the file that defines a kernel.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from models.arrays import Array, Floats, Integers
from models.jit import kernel, reads, writes
from models.trees.bins import BINS_TYPE, CODES, Bins
from models.trees.intrinsics import (
    add_lanes,
    advance,
    bits_of,
    count_bits,
    float_of,
    inlined,
    load,
    lowest_bit,
    pointer,
    repeat,
    store,
    take_flags,
)
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT

#: Columns whose histograms are filled in one pass over a node's rows.
BATCH = 4
#: Classes that are scanned at once.
LANES = 8
#: A node with less than this share of the table's rows reads its codes along rows.
SPARSE_SHARE = 1 / 48
#: A cut is ranked by one integer: its gain's bits, with its place in the last byte.
PLACE = 255
NO_CUT = -1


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
    columns: Integers
    histograms: Floats
    touched: Array
    order: Array
    keys: Floats
    counts: Integers
    class_histogram: Floats
    class_totals: Floats
    class_lanes: Integers
    lane_classes: Integers
    right_set: Integers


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


class _Node(NamedTuple):
    """A node's rows. Row `r`'s code in column `c` is `codes[r * row_step + c * column_step]`."""

    rows: Any
    pairs: Any
    size: int
    codes: Any
    row_step: int
    column_step: int


@inlined
def _code_at(node: _Node, column: int, i: int) -> int:
    return node.codes[node.rows[i] * node.row_step + column * node.column_step]


@inlined
def _draw_rows(targets: Floats, weights: Floats, classes: int, scratch: Scratch) -> int:
    low, scale = 0.0, 1.0
    if classes == 0:
        low, high = np.inf, -np.inf
        for row in range(len(targets)):
            if weights[row] > 0:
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
def _is_pure(node: _Node, targets: Any) -> bool:
    first = targets[node.rows[0]]
    i = 1
    while i < node.size and targets[node.rows[i]] == first:
        i += 1
    return i == node.size


@inlined
def _number_classes(node: _Node, scratch: Scratch) -> int:
    """Give each class in the node a lane and a total, and mark the rows of the first class."""
    lane_of, classes = pointer(scratch.class_lanes), pointer(scratch.lane_classes)
    totals, marks = pointer(scratch.class_totals), pointer(scratch.marks)
    present = 0
    for i in range(node.size):
        weight, label = node.pairs[2 * i], int(node.pairs[2 * i + 1])
        lane = min(lane_of[label], present)
        lane_of[label], classes[lane] = lane, label
        totals[present] = 0
        totals[lane] += weight
        present += lane == present
        pointer(scratch.lanes)[i] = lane
        marks[2 * i], marks[2 * i + 1] = weight, weight * (lane == 0)
    for lane in range(present):
        lane_of[classes[lane]] = len(scratch.class_lanes)
    store(advance(totals, present), repeat(0.0, LANES))
    return present


@inlined
def _add_pair(histograms: Any, touched: Any, place: int, pair: Any) -> None:
    cell = advance(histograms, 2 * place)
    store(cell, load(cell, 2) + pair)
    touched[place] = 1


@inlined
def _fill(
    node: _Node, pairs: Any, columns: Any, count: int, histograms: Any, touched: Any
) -> tuple[float, float]:
    """Fill the histograms of `count` columns, and return the node's total pair."""
    first = advance(node.codes, columns[0] * node.column_step)
    second = advance(node.codes, columns[1] * node.column_step)
    third = advance(node.codes, columns[2] * node.column_step)
    fourth = advance(node.codes, columns[3] * node.column_step)
    total = repeat(0.0, 2)
    for i in range(node.size):
        at = node.rows[i] * node.row_step
        pair = load(advance(pairs, 2 * i), 2)
        total = total + pair
        _add_pair(histograms, touched, first[at], pair)
        if count > 1:
            _add_pair(histograms, touched, CODES + second[at], pair)
        if count > 2:
            _add_pair(histograms, touched, 2 * CODES + third[at], pair)
        if count > 3:
            _add_pair(histograms, touched, 3 * CODES + fourth[at], pair)
    spare = advance(histograms, 2 * BATCH * CODES)
    store(spare, total)
    return spare[0], spare[1]


@inlined
def _list_codes(touched: Any, order: Any) -> int:
    """List the touched codes in rising order, and clear their flags."""
    size = 0
    for first in range(0, CODES, 64):
        word = take_flags(advance(touched, first))
        place = advance(order, size)
        size += count_bits(word)
        # Writing eight at a time, needed or not, spares a mispredicted branch.
        while True:
            for i in range(8):
                place[i] = first + lowest_bit(word)
                word &= word - 1
            if word == 0:
                break
            place = advance(place, 8)
    return size


@inlined
def _sort_by_mean(order: Any, size: int, histogram: Any, keys: Any) -> None:
    """The best set of levels is a run of them in this order (Breiman et al. 1984, section 9.4)."""
    for i in range(size):
        code = order[i]
        mean = histogram[2 * code + 1] / histogram[2 * code]
        keys[i] = float_of(bits_of(mean) & ~PLACE | code)
    words = advance(keys, 0)
    for i in range(size):
        key, rank = bits_of(words[i]), 0
        for other in range(size):
            rank += bits_of(words[other]) < key
        order[rank] = key & PLACE


@inlined
def _allowed_cuts(order: Any, size: int, counts: Any, rows: int, min_leaf: int) -> tuple[int, int]:
    """The range of places after which a cut leaves enough rows on both sides."""
    first = last = left = 0
    for i in range(size):
        left += counts[order[i]]
        first += left < min_leaf
        last += rows - left >= min_leaf
    return first, last


@inlined
def _rank(spread: float, left_weight: float, weight: float, place: int) -> int:
    """The gain is the fall in weighted impurity, times the node's weight."""
    # The excess keeps rounding from leaving nothing on the right.
    gain = spread / (left_weight * (weight * (1 + 2.0**-40) - left_weight))
    return (bits_of(gain) | PLACE) - place


@inlined
def _best_cut(
    order: Any, first: int, last: int, histogram: Any, weight: float, total: float, keep: bool
) -> int:
    """Rank the cuts by variance, clearing the cells that it passes unless told to keep them."""
    left_weight = left_total = 0.0
    best = NO_CUT
    for i in range(last):
        cell = advance(histogram, 2 * order[i])
        left_weight += cell[0]
        left_total += cell[1]
        if not keep:
            store(cell, repeat(0.0, 2))
        excess = left_total * weight - total * left_weight
        if i >= first:
            best = max(best, _rank(excess * excess, left_weight, weight, i))
    return best


@inlined
def _best_class_cut(
    order: Any, first: int, last: int, histogram: Any, weight: float, present: int, scratch: Scratch
) -> int:
    """Rank the cuts by half of Gini impurity, which for two classes is the variance."""
    spreads = pointer(scratch.keys)
    best = NO_CUT
    for lane in range(0, present, LANES):
        cells = advance(pointer(scratch.class_histogram), lane * CODES)
        totals = load(advance(pointer(scratch.class_totals), lane), LANES)
        left, left_weight = repeat(0.0, LANES), 0.0
        for i in range(last):
            left = left + load(advance(cells, order[i] * LANES), LANES)
            left_weight += histogram[2 * order[i]]
            excess = left * repeat(weight, LANES) - totals * repeat(left_weight, LANES)
            spread = add_lanes(excess * excess) + (spreads[i] if lane else 0.0)
            if lane + LANES < present:
                spreads[i] = spread
            elif i >= first:
                best = max(best, _rank(spread / 2, left_weight, weight, i))
    return best


@inlined
def _count_classes(node: _Node, column: int, scratch: Scratch) -> None:
    cells, lanes = pointer(scratch.class_histogram), pointer(scratch.lanes)
    for i in range(node.size):
        cells[
            (lanes[i] & -LANES) * CODES + (lanes[i] & LANES - 1) + _code_at(node, column, i) * LANES
        ] += node.pairs[2 * i]


@inlined
def _clear_classes(order: Any, size: int, present: int, histogram: Any, scratch: Scratch) -> None:
    for lane in range(0, present, LANES):
        cells = advance(pointer(scratch.class_histogram), lane * CODES)
        for i in range(size):
            store(advance(cells, order[i] * LANES), repeat(0.0, LANES))
            store(advance(histogram, 2 * order[i]), repeat(0.0, 2))


@inlined
def _search_column(
    node: _Node,
    column: int,
    is_category: bool,
    histogram: Any,
    order: Any,
    size: int,
    weight: float,
    total: float,
    present: int,
    min_leaf: int,
    scratch: Scratch,
) -> tuple[int, int]:
    """The best cut of `size` touched codes, and where its ordering starts in `order`.

    A number's missing cells come first, and are then tried last. Leaves the histogram cleared.
    """
    counts = pointer(scratch.counts)
    if min_leaf > 1:
        for i in range(size):
            counts[order[i]] = 0
        for i in range(node.size):
            counts[_code_at(node, column, i)] += 1
    if present > 2:
        _count_classes(node, column, scratch)
    if is_category:
        _sort_by_mean(order, size, histogram, pointer(scratch.keys))
    turns = 2 if order[0] == 0 and not is_category else 1
    order[size] = 0
    best, best_turn, cleared = NO_CUT, 0, 0
    for turn in range(turns):
        turned = advance(order, turn)
        first, last = 0, size - 1
        if min_leaf > 1:
            first, last = _allowed_cuts(turned, size, counts, node.size, min_leaf)
        if present > 2:
            cut = _best_class_cut(turned, first, last, histogram, weight, present, scratch)
        else:
            cut = _best_cut(turned, first, last, histogram, weight, total, turns > 1)
            cleared = last if turns == 1 else 0
        if cut >> 8 > best >> 8:
            best, best_turn = cut, turn
    if present > 2:
        _clear_classes(order, size, present, histogram, scratch)
    else:
        for i in range(cleared, size):
            store(advance(histogram, 2 * order[i]), repeat(0.0, 2))
    return best, best_turn


@inlined
def _pick_columns(columns: Any, start: int, count: int, width: int, state: int) -> int:
    """Shuffle `count` more columns to the front, and return the generator's next state."""
    for i in range(start, start + count):
        state = state * 6364136223846793005 + 1442695040888963407
        other = i + ((state >> 32 & 0xFFFFFFFF) * (width - i) >> 32)
        columns[i], columns[other] = columns[other], columns[i]
    return state


@inlined
def _search(
    node: _Node, bins: Bins, limits: Limits, state: int, scratch: Scratch
) -> tuple[int, float, Any, int, int, int]:
    """The best split's column (or -1), gain, codes in order, how many go left, and of how many.

    Columns past the limit are tried only while none can split. Last comes the generator's state.
    """
    present, pairs = 2, node.pairs
    if limits.classes > 2:
        present, pairs = _number_classes(node, scratch), pointer(scratch.marks)
    columns, width = pointer(scratch.columns), len(bins.sources)
    histograms, touched = pointer(scratch.histograms), pointer(scratch.touched)
    order, spare = pointer(scratch.order), advance(pointer(scratch.order), 2 * CODES)
    best, best_column, best_order, best_size = NO_CUT, -1, order, 0
    tried, weight, gain = 0, 1.0, 0.0
    while tried < width and (tried < limits.tried or best_column < 0):
        count = min(BATCH, limits.tried - tried) if tried < limits.tried else 1
        state = _pick_columns(columns, tried, count, width, state)
        weight, total = _fill(node, pairs, advance(columns, tried), count, histograms, touched)
        for slot in range(count):
            column = columns[tried + slot]
            histogram = advance(histograms, 2 * slot * CODES)
            size = _list_codes(advance(touched, slot * CODES), order)
            is_category = pointer(bins.levels)[column] > 0
            cut, turn = _search_column(
                node, column, is_category, histogram, order, size, weight, total, present,
                limits.min_leaf, scratch,
            )  # fmt: skip
            if cut >> 8 > best >> 8:
                best, best_column, best_order, best_size = cut, column, advance(order, turn), size
                order, spare = spare, order
        tried += count
        gain = float_of(best & ~PLACE)
        if present == 2 and gain >= total * (weight - total) * (1 - 1e-9):
            break  # Both sides are pure, so no other column can do better.
    return best_column, gain / weight, best_order, PLACE - (best & PLACE) + 1, best_size, state


@inlined
def _mark_right(order: Any, left: int, size: int, is_category: bool, right_set: Any) -> None:
    for word in range(CODES // 64):
        below = order[left - 1] + 1 - 64 * word
        right_set[word] = 0 if is_category or below > 63 else -1 << max(below, 0)
    for i in range(left if is_category else size - 1, size):
        right_set[order[i] >> 6] |= 1 << (order[i] & 63)


@inlined
def _partition(node: _Node, column: int, right_set: Any, rows: Any, pairs: Any) -> int:
    """Move the rows to the other side, filling it from both ends. Returns how many went left."""
    left = 0
    for i in range(node.size):
        code = _code_at(node, column, i)
        goes_right = right_set[code >> 6] >> (code & 63) & 1
        place = left + (-goes_right & node.size - 1 - i)
        rows[place] = node.rows[i]
        store(advance(pairs, 2 * place), load(advance(node.pairs, 2 * i), 2))
        left += 1 - goes_right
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
def _write_leaf(
    node: _Node, targets: Any, pure: bool, classes: int, leaf: int, scratch: Scratch, out: Output
) -> None:
    entry = out.leaf_starts[leaf]
    outputs, amounts = advance(pointer(out.outputs), entry), advance(pointer(out.amounts), entry)
    first = targets[node.rows[0]]
    weight = 0.0
    for i in range(node.size):
        weight += node.pairs[2 * i]
    entries = 1
    if classes == 0:
        offset = 0.0
        for i in range(0 if pure else node.size):
            offset += node.pairs[2 * i] / weight * (targets[node.rows[i]] - first)
        outputs[0], amounts[0] = 0, first + offset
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


_FLOATS, _INTEGERS = writes(np.float64), writes(np.int64)
_SCRATCH_TYPE = types.NamedTuple(
    [writes(np.uint32), _FLOATS, _FLOATS, writes(np.int32), _INTEGERS, _INTEGERS, _FLOATS,
     writes(np.uint8), writes(np.int16), _FLOATS, _INTEGERS, _FLOATS, _FLOATS, _INTEGERS,
     _INTEGERS, _INTEGERS],
    Scratch,
)  # fmt: skip
_OUTPUT_TYPE = types.NamedTuple(
    [writes(np.int32), writes(np.float32), writes(np.int64, 2), _INTEGERS, writes(np.int32),
     _FLOATS, _FLOATS, writes(np.int32)],
    Output,
)  # fmt: skip
_LIMITS_TYPE = types.NamedUniTuple(types.int64, len(Limits._fields), Limits)


@kernel(
    (BINS_TYPE, reads(float), reads(float), _LIMITS_TYPE, types.int64, _SCRATCH_TYPE, _OUTPUT_TYPE),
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
    width, length = bins.by_column.shape
    for column in range(width):
        scratch.columns[column] = column
    pending, right_set = pointer(scratch.pending), pointer(scratch.right_set)
    start, size, depth = 0, _draw_rows(targets, weights, limits.classes, scratch), 0
    state, waiting, splits, leaves = seed, 0, 0, 0
    while size:
        here, there = start + (depth & 1) * length, start + (~depth & 1) * length
        sparse = size < length * SPARSE_SHARE
        node = _Node(
            advance(pointer(scratch.rows), here),
            advance(pointer(scratch.pairs), 2 * here),
            size,
            pointer(bins.by_row) if sparse else pointer(bins.by_column),
            width if sparse else 1,
            1 if sparse else length,
        )
        pure = _is_pure(node, pointer(targets))
        if not pure and depth < limits.max_depth and size >= 2 * limits.min_leaf:
            column, gain, order, cut, codes, state = _search(node, bins, limits, state, scratch)
            if column >= 0:
                _mark_right(order, cut, codes, bins.levels[column] > 0, right_set)
                rows = advance(pointer(scratch.rows), there)
                pairs = advance(pointer(scratch.pairs), 2 * there)
                left = _partition(node, column, right_set, rows, pairs)
                split = advance(pointer(out.splits), splits * out.splits.shape[1])
                for word in range(out.splits.shape[1]):
                    split[word] = 0
                _write_split(split, bins, column, order, cut, codes, size - left > left)
                out.gains[bins.sources[column]] += gain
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
