"""The search for a node's best split."""

from typing import Any, NamedTuple

from models.core.jit import inlined
from models.trees.growing.bins import CODES, Bins
from models.trees.growing.histograms import (
    clear_classes,
    count_classes,
    fill_histograms,
    list_codes,
    number_classes,
)
from models.trees.growing.workspace import (
    BATCH,
    LANES,
    Limits,
    Node,
    Scratch,
    code_at,
)
from models.trees.intrinsics import (
    add_lanes,
    advance,
    bits_of,
    float_of,
    load,
    pointer,
    repeat,
    store,
)

#: A cut is ranked by one integer: its gain's bits, with its place in the last byte.
PLACE = 255
NO_CUT = -1
_MAGNITUDE = 2**63 - 1


class Found(NamedTuple):
    """A node's best split, or a `column` of -1: of its `size` codes in `order`, `left` go left."""

    column: int
    gain: float
    order: Any
    left: int
    size: int


@inlined
def found_at(cut: int, column: int, order: Any, size: int, weight: float) -> Found:
    return Found(column, float_of(cut & ~PLACE) / weight, order, PLACE - (cut & PLACE) + 1, size)


@inlined
def _sort_by_mean(order: Any, size: int, histogram: Any, keys: Any) -> None:
    """The best set of levels is a run of them in this order (Breiman et al. 1984, section 9.4)."""
    for i in range(size):
        code = order[i]
        bits = bits_of(histogram[2 * code + 1] / histogram[2 * code])
        ordered = bits ^ (bits >> 63 & _MAGNITUDE)  # Or negative means would sort backwards.
        keys[i] = float_of(ordered & ~PLACE | code)
    for i in range(size):
        key, rank = bits_of(keys[i]), 0
        for other in range(size):
            rank += bits_of(keys[other]) < key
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
def scan_column(
    node: Node,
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
            counts[code_at(node, column, i)] += 1
    if present > 2:
        count_classes(node, column, scratch)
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
        clear_classes(order, size, present, histogram, scratch)
    else:
        for i in range(cleared, size):
            store(advance(histogram, 2 * order[i]), repeat(0.0, 2))
    return best, best_turn


@inlined
def unshuffle(scratch: Scratch) -> None:
    """So that a tree depends on its seed alone."""
    for choice in range(len(scratch.shuffled)):
        scratch.shuffled[choice] = choice


@inlined
def pick_columns(start: int, count: int, state: int, scratch: Scratch) -> int:
    """Shuffle `count` more choices to the front, and pick a coded column of each.

    Returns the generator's next state.
    """
    shuffled, starts = pointer(scratch.shuffled), pointer(scratch.choice_starts)
    for i in range(start, start + count):
        state = state * 6364136223846793005 + 1442695040888963407
        other = i + ((state >> 32 & 0xFFFFFFFF) * (len(scratch.shuffled) - i) >> 32)
        choice = shuffled[other]
        shuffled[i], shuffled[other] = choice, shuffled[i]
        layer = (state >> 16 & 0xFFFF) * (starts[choice + 1] - starts[choice]) >> 16
        pointer(scratch.columns)[i - start] = starts[choice] + layer
    return state


@inlined
def find_split(
    node: Node, bins: Bins, limits: Limits, state: int, scratch: Scratch
) -> tuple[Found, int]:
    """Also returns the generator's state. Columns past the limit are tried while none can split."""
    present, pairs = 2, node.pairs
    if limits.classes > 2:
        present, pairs = number_classes(node, scratch), pointer(scratch.marks)
    columns, width = pointer(scratch.columns), len(scratch.shuffled)
    histograms, touched = pointer(scratch.histograms), pointer(scratch.touched)
    order, spare = pointer(scratch.order), advance(pointer(scratch.order), 2 * CODES)
    best, best_column, best_order, best_size = NO_CUT, -1, order, 0
    tried, weight = 0, 1.0
    while tried < width and (tried < limits.tried or best_column < 0):
        count = min(BATCH, limits.tried - tried) if tried < limits.tried else 1
        state = pick_columns(tried, count, state, scratch)
        weight, total = fill_histograms(node, pairs, columns, count, histograms, touched)
        for slot in range(count):
            column = columns[slot]
            histogram = advance(histograms, 2 * slot * CODES)
            size = list_codes(advance(touched, slot * CODES), order)
            is_category = pointer(bins.levels)[column] > 0
            cut, turn = scan_column(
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
    return found_at(best, best_column, best_order, best_size, weight), state
