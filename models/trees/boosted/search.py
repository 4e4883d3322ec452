"""A node's histogram, and the best split that it shows."""

from typing import Any

import numpy as np

from models.core.jit import inlined
from models.trees.boosted.workspace import (
    BAG,
    BAG_SIZE,
    COLUMN,
    CUT,
    DEPTH,
    GAPS_RIGHT,
    LANES,
    NARROW,
    Nodes,
    Rows,
    Rules,
    View,
)
from models.trees.growing.bins import CODES, Bins
from models.trees.intrinsics import add_lanes, advance, load, pointer, prefetch, repeat, store

#: Rows ahead whose codes and cell are asked for, since a deep node's rows lie far apart.
_AHEAD = 12
_NARROW_CELL, _STRIDE = 2 * NARROW, 2 * LANES
#: A split must gain more than rounding would.
_LEAST_GAIN = 1e-10


@inlined
def add_cell(target: Any, source: Any, width: int) -> None:
    if width == _NARROW_CELL:
        store(target, load(target, _NARROW_CELL) + load(source, _NARROW_CELL))
        return
    lane = 0
    while lane < width:
        at = advance(target, lane)
        store(at, load(at, _STRIDE) + load(advance(source, lane), _STRIDE))
        lane += _STRIDE


@inlined
def _add_rows(
    histogram: Any, order: Any, size: int, bins: Bins, rows: Rows, view: View, width: int
) -> None:
    columns, starts, bin_of = pointer(view.columns), pointer(view.starts), pointer(view.bins)
    table, cells, row_step = pointer(bins.by_row), pointer(rows.cells), bins.by_row.shape[1]
    for i in range(size):
        later = order[min(i + _AHEAD, size - 1)]
        prefetch(advance(table, later * row_step))
        prefetch(advance(cells, later * width))
        codes, cell = advance(table, order[i] * row_step), advance(cells, order[i] * width)
        narrow = load(cell, _NARROW_CELL)
        for place in range(len(view.bins)):
            at = starts[place] + bin_of[place * CODES + codes[columns[place]]]
            target = advance(histogram, at * width)
            if width == _NARROW_CELL:
                store(target, load(target, _NARROW_CELL) + narrow)
            else:
                add_cell(target, cell, width)


@inlined
def fill(histogram: Any, node: int, bins: Bins, rows: Rows, view: View, nodes: Nodes) -> None:
    width, size = rows.cells.shape[1], nodes.facts[node, BAG_SIZE]
    for i in range(view.starts[len(view.bins)] * width):
        histogram[i] = 0
    side = nodes.facts[node, DEPTH] & 1
    order = advance(pointer(rows.order), side * len(rows.fitted) + nodes.facts[node, BAG])
    if width == _NARROW_CELL:  # A constant, so that this copy of the loop holds no branch.
        _add_rows(histogram, order, size, bins, rows, view, _NARROW_CELL)
    else:
        _add_rows(histogram, order, size, bins, rows, view, width)


@inlined
def _worth(left: Any, total: Any, half: int, l2: float) -> float:
    """Twice the fall in loss from a Newton step on each side, summed over the scores."""
    ridge, worth = repeat(l2, LANES), repeat(0.0, LANES)
    for lane in range(0, half, LANES):
        pull, curve = load(advance(left, lane), LANES), load(advance(left, half + lane), LANES)
        other_pull = load(advance(total, lane), LANES) - pull
        other_curve = load(advance(total, half + lane), LANES) - curve + ridge
        curve = curve + ridge
        both = pull * pull * other_curve + other_pull * other_pull * curve
        worth = worth + both / (curve * other_curve)
    return add_lanes(worth)


@inlined
def _scan_wide(
    cells: Any, first: int, last: int, total: Any, scores: int, rules: Rules, nodes: Nodes
) -> tuple[float, int]:
    """The best worth of sending left the bins from `first` up to a cut, and that cut."""
    left, width = pointer(nodes.running), len(nodes.running)
    count = width // 2 + scores
    for lane in range(width):
        left[lane] = 0
    best, best_cut = 0.0, 0
    for cut in range(first, last):
        cell = advance(cells, cut * width)
        if cell[count] > 0:
            add_cell(left, cell, width)
            if total[count] - left[count] < rules.min_leaf:
                break
            if left[count] >= rules.min_leaf:
                worth = _worth(left, total, width // 2, rules.l2)
                best, best_cut = (worth, cut) if worth > best else (best, best_cut)
    return best, best_cut


@inlined
def _scan_narrow(cells: Any, first: int, last: int, total: Any, rules: Rules) -> tuple[float, int]:
    """As `_scan_wide`, for one score, with its sums in registers."""
    pull, curve, count = 0.0, rules.l2, 0.0
    all_pull, all_curve, most = total[0], total[2] + 2 * rules.l2, total[3] - rules.min_leaf
    best, best_cut = 0.0, 0
    for cut in range(first, last):
        cell = advance(cells, cut * _NARROW_CELL)
        pull, curve, count = pull + cell[0], curve + cell[2], count + cell[3]
        other_pull, other_curve = all_pull - pull, all_curve - curve
        both = pull * pull * other_curve + other_pull * other_pull * curve
        allowed = (count >= rules.min_leaf) & (count <= most) & (cell[3] > 0)
        worth = both / (curve * other_curve) if allowed else 0.0
        best, best_cut = (worth, cut) if worth > best else (best, best_cut)
    return best, best_cut


@inlined
def bounded_step(pull: float, curve: float, node: int, nodes: Nodes) -> float:
    return min(max(pull / curve, nodes.bounds[node, 0]), nodes.bounds[node, 1])


@inlined
def _bounded_worth(pull: float, curve: float, node: int, nodes: Nodes) -> tuple[float, float]:
    """Twice the fall in loss from the best step within the node's bounds, and that step."""
    step = bounded_step(pull, curve, node, nodes)
    return step * (2 * pull - step * curve), step


@inlined
def _scan_bounded(
    cells: Any, first: int, last: int, node: int, direction: int, rules: Rules, nodes: Nodes
) -> tuple[float, int]:
    """As `_scan_narrow`, where the right side's step may differ only in one `direction`."""
    total, pull, curve, count = advance(pointer(nodes.sums), node * _NARROW_CELL), 0.0, 0.0, 0.0
    best, best_cut = -np.inf, 0
    for cut in range(first, last):
        cell = advance(cells, cut * _NARROW_CELL)
        pull, curve, count = pull + cell[0], curve + cell[2], count + cell[3]
        if cell[3] > 0 and rules.min_leaf <= count <= total[3] - rules.min_leaf:
            worth, left = _bounded_worth(pull, curve + rules.l2, node, nodes)
            more, right = _bounded_worth(total[0] - pull, total[2] - curve + rules.l2, node, nodes)
            # A cut at 0 parts the gaps from the values, which have no order between them.
            if worth + more > best and (cut == 0 or direction * (right - left) >= 0):
                best, best_cut = worth + more, cut
    return best, best_cut


@inlined
def find_split(
    histogram: Any, node: int, scores: int, rules: Rules, view: View, nodes: Nodes
) -> None:
    """Note the node's best split and its gain, which stays 0 if there is none."""
    width = len(nodes.running)
    total, count = advance(pointer(nodes.sums), node * width), width // 2 + scores
    unsplit = 0.0
    for score in range(scores):
        unsplit += total[score] ** 2 / (total[width // 2 + score] + rules.l2)
    if len(view.directions):
        unsplit = _bounded_worth(total[0], total[2] + rules.l2, node, nodes)[0]
    best, best_place, best_cut, best_first = unsplit + abs(unsplit) * _LEAST_GAIN, -1, 0, 0
    for place in range(len(view.bins)):
        cells = advance(histogram, view.starts[place] * width)
        last = view.starts[place + 1] - view.starts[place]
        # Gaps are tried on the left, and if there are any, on the right too.
        for first in range(1 + (cells[count] > 0)):
            if len(view.directions):
                direction = view.directions[view.columns[place]]
                worth, cut = _scan_bounded(cells, first, last - 1, node, direction, rules, nodes)
            elif width == _NARROW_CELL:
                worth, cut = _scan_narrow(cells, first, last - 1, total, rules)
            else:
                worth, cut = _scan_wide(cells, first, last - 1, total, scores, rules, nodes)
            if worth > best:
                best, best_place, best_cut, best_first = worth, place, cut, first
    if best_place >= 0:
        nodes.gains[node] = best - unsplit
        _note_split(histogram, node, best_place, best_first, best_cut, count, view, nodes)


@inlined
def _note_split(
    histogram: Any, node: int, place: int, first: int, cut: int, count: int, view: View,
    nodes: Nodes,
) -> None:  # fmt: skip
    width = len(nodes.running)
    cells = advance(histogram, view.starts[place] * width)
    left = advance(pointer(nodes.left_sums), node * width)
    for lane in range(width):
        left[lane] = 0
    for taken in range(first, cut + 1):
        add_cell(left, advance(cells, taken * width), width)
    last, beyond = view.starts[place + 1] - view.starts[place] - 1, cut + 1
    while beyond < last and cells[beyond * width + count] == 0:
        beyond += 1
    right_is_larger = 2 * left[count] < nodes.sums[node, count]
    nodes.facts[node, COLUMN] = place
    nodes.facts[node, CUT] = (cut + beyond - 1) // 2 if cut else 0  # Midway across empty bins.
    nodes.facts[node, GAPS_RIGHT] = first if cells[count] > 0 else right_is_larger
