"""What a node's rows add up to in each bin.

Each drawn row carries a pair: its weight, and its weight times its target scaled into [0, 1]. For
two classes Gini impurity is the variance of that target, so one histogram of pairs serves both
them and regression. Only a node that holds three classes or more also counts each class.
"""

from typing import Any

from models.core.jit import inlined
from models.trees.growing.bins import CODES
from models.trees.growing.workspace import (
    BATCH,
    LANES,
    Node,
    Scratch,
    code_at,
)
from models.trees.intrinsics import (
    advance,
    count_bits,
    load,
    lowest_bit,
    pointer,
    repeat,
    store,
    take_flags,
)

#: From this many rows, it is quicker to look for the touched codes than to flag them row by row.
MANY_ROWS = 4 * CODES


@inlined
def number_classes(node: Node, scratch: Scratch) -> int:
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
def _add_pair(histograms: Any, touched: Any, place: int, pair: Any, flag: bool) -> None:
    cell = advance(histograms, 2 * place)
    store(cell, load(cell, 2) + pair)
    if flag:
        touched[place] = 1


@inlined
def add_rows(
    node: Node, pairs: Any, columns: Any, count: int, histograms: Any, touched: Any, flag: bool
) -> Any:
    first = advance(node.codes, columns[0] * node.column_step)
    second = advance(node.codes, columns[1] * node.column_step)
    third = advance(node.codes, columns[2] * node.column_step)
    fourth = advance(node.codes, columns[3] * node.column_step)
    total = repeat(0.0, 2)
    for i in range(node.size):
        at = node.rows[i] * node.row_step
        pair = load(advance(pairs, 2 * (i if node.owns_pairs else node.rows[i])), 2)
        total = total + pair
        _add_pair(histograms, touched, first[at], pair, flag)
        if count > 1:
            _add_pair(histograms, touched, CODES + second[at], pair, flag)
        if count > 2:
            _add_pair(histograms, touched, 2 * CODES + third[at], pair, flag)
        if count > 3:
            _add_pair(histograms, touched, 3 * CODES + fourth[at], pair, flag)
    return total


@inlined
def fill_histograms(
    node: Node, pairs: Any, columns: Any, count: int, histograms: Any, touched: Any
) -> tuple[float, float]:
    """Fill the histograms of `count` columns, and return the node's total pair."""
    if node.size >= MANY_ROWS and count == BATCH:
        total = add_rows(node, pairs, columns, BATCH, histograms, touched, False)
        for place in range(BATCH * CODES):
            touched[place] = histograms[2 * place] > 0
    else:
        total = add_rows(node, pairs, columns, count, histograms, touched, True)
    spare = advance(histograms, 2 * BATCH * CODES)
    store(spare, total)
    return spare[0], spare[1]


@inlined
def list_codes(touched: Any, order: Any) -> int:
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
def count_classes(node: Node, column: int, scratch: Scratch) -> None:
    cells, lanes = pointer(scratch.class_histogram), pointer(scratch.lanes)
    for i in range(node.size):
        lane = (lanes[i] & -LANES) * CODES + (lanes[i] & LANES - 1)
        cells[lane + code_at(node, column, i) * LANES] += node.pairs[2 * i]


@inlined
def clear_classes(order: Any, size: int, present: int, histogram: Any, scratch: Scratch) -> None:
    for lane in range(0, present, LANES):
        cells = advance(pointer(scratch.class_histogram), lane * CODES)
        for i in range(size):
            store(advance(cells, order[i] * LANES), repeat(0.0, LANES))
            store(advance(histogram, 2 * order[i]), repeat(0.0, 2))
