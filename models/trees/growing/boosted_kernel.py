"""The kernel that grows a boosted tree. `grower.py` is its interface.

A boosted tree is shallow, tries many columns, and mostly splits off a few rows at a time. So it
uses histogram subtraction: a larger child's histograms are its parent's less its sibling's.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba import types

from models.core.arrays import Array, Floats
from models.core.jit import inlined, kernel, reads, writes
from models.trees.growing.bins import BINS_TYPE, CODES, Bins
from models.trees.growing.histograms import add_rows, list_codes
from models.trees.growing.splitting import (
    NO_CUT,
    Found,
    found_at,
    pick_columns,
    scan_column,
    unshuffle,
)
from models.trees.growing.tree_kernel import is_pure, split_node
from models.trees.growing.workspace import (
    BATCH,
    LIMITS_TYPE,
    OUTPUT_TYPE,
    SCRATCH_TYPE,
    Limits,
    Node,
    Output,
    Scratch,
    node_of,
)
from models.trees.intrinsics import advance, aligned_zeros, load, pointer, repeat, store

#: With fewer rows, adding them up again is quicker than handing histograms down.
KEEPING_ROWS = 2048
_CELLS = 2 * CODES


class Kept(NamedTuple):
    """By shelf and column. A node's shelf is the number of nodes that wait for their turn."""

    histograms: Floats
    is_filled: Array
    fewest_rows: int

    @classmethod
    def make(cls, rows: int, columns: int, max_depth: int) -> Self:
        """The last shelf stays empty, for the nodes that find no room."""
        shelves = min(max_depth, rows // KEEPING_ROWS)
        cells = aligned_zeros(shelves * columns * _CELLS, np.float64)
        is_filled = np.zeros((shelves + 1, columns), np.uint8)
        return cls(cells.reshape(shelves, columns, _CELLS), is_filled, KEEPING_ROWS)


@inlined
def _histogram(kept: Kept, shelf: int, column: int) -> Any:
    return advance(pointer(kept.histograms), (shelf * kept.is_filled.shape[1] + column) * _CELLS)


@inlined
def _copy(source: Any, target: Any) -> None:
    for i in range(0, _CELLS, 8):
        store(advance(target, i), load(advance(source, i), 8))


@inlined
def _list_unfilled(columns: Any, count: int, shelf: int, kept: Kept, unfilled: Any) -> int:
    size = 0
    for i in range(count):
        unfilled[size] = columns[i]
        size += kept.is_filled[shelf, columns[i]] == 0
    return size


@inlined
def _next_filled(node: Node, columns: Any, done: int, count: int, scratch: Scratch) -> Any:
    """The histogram of `columns[done]`. They are added up a batch at a time."""
    histograms, touched = pointer(scratch.histograms), pointer(scratch.touched)
    if done % BATCH == 0:
        batch, size = advance(columns, done), count - done
        if size >= BATCH:  # A constant, so that this copy of the loop holds no branch.
            add_rows(node, node.pairs, batch, BATCH, histograms, touched, False)
        else:
            add_rows(node, node.pairs, batch, size, histograms, touched, False)
    return advance(histograms, done % BATCH * _CELLS)


@inlined
def _list_codes(histogram: Any, order: Any, scratch: Scratch) -> int:
    touched = pointer(scratch.touched)
    for code in range(CODES):
        touched[code] = histogram[2 * code] > 0
    return list_codes(touched, order)


@inlined
def _find_split(
    node: Node,
    bins: Bins,
    limit: int,
    state: int,
    shelf: int,
    keeps: bool,
    kept: Kept,
    scratch: Scratch,
) -> tuple[Found, int]:
    columns, width = pointer(scratch.columns), len(scratch.shuffled)
    unfilled = advance(columns, width)
    order, spare = pointer(scratch.order), advance(pointer(scratch.order), 2 * CODES)
    best, best_column, best_order, best_size = NO_CUT, -1, order, 0
    tried, weight, total = 0, 0.0, 0.0
    while tried < width and best_column < 0:
        count = 1 if tried else limit
        state = pick_columns(tried, count, state, scratch)
        done, lacking = 0, _list_unfilled(columns, count, shelf, kept, unfilled)
        for i in range(count):
            shelved = _histogram(kept, shelf, columns[i])
            if kept.is_filled[shelf, columns[i]]:
                histogram = advance(pointer(scratch.histograms), BATCH * _CELLS)
                _copy(shelved, histogram)  # Scanning clears it.
            else:
                histogram, done = _next_filled(node, unfilled, done, lacking, scratch), done + 1
                if keeps:
                    _copy(histogram, shelved)
                    kept.is_filled[shelf, columns[i]] = 1
            size = _list_codes(histogram, order, scratch)
            for place in range(0 if weight else size):
                weight += histogram[2 * order[place]]
                total += histogram[2 * order[place] + 1]
            is_category = bins.levels[columns[i]] > 0
            cut, turn = scan_column(
                node, columns[i], is_category, histogram, order, size, weight, total, 2, 1, scratch
            )
            if cut >> 8 > best >> 8:
                best, best_column, best_size = cut, columns[i], size
                best_order, order, spare = advance(order, turn), spare, order
        tried += count
    return found_at(best, best_column, best_order, best_size, weight), state


@inlined
def _gathered(bins: Bins, rows: Any, size: int, pairs: Floats, scratch: Scratch) -> Node:
    """A node with its pairs side by side, which pays if they are read many times."""
    own = pointer(scratch.pairs)
    for i in range(size):
        store(advance(own, 2 * i), load(advance(pointer(pairs), 2 * rows[i]), 2))
    return node_of(bins, rows, own, size, True)


@inlined
def _hand_down(smaller: Node, is_left: bool, shelf: int, kept: Kept, scratch: Scratch) -> None:
    """The right child takes its parent's shelf, and the left one the next."""
    columns, count = pointer(scratch.columns), 0
    for column in range(kept.is_filled.shape[1]):
        kept.is_filled[shelf + 1, column] = kept.is_filled[shelf, column]
        columns[count] = column
        count += kept.is_filled[shelf, column]
    for i in range(count):
        added = _next_filled(smaller, columns, i, count, scratch)
        parent = _histogram(kept, shelf, columns[i])
        small = _histogram(kept, shelf + is_left, columns[i])
        large = _histogram(kept, shelf + 1 - is_left, columns[i])
        for cell in range(0, _CELLS, 8):
            whole, part = load(advance(parent, cell), 8), load(advance(added, cell), 8)
            store(advance(large, cell), whole - part)
            store(advance(small, cell), part)
            store(advance(added, cell), repeat(0.0, 8))


@inlined
def _empty(shelf: int, kept: Kept) -> None:
    for column in range(kept.is_filled.shape[1] if shelf < len(kept.histograms) else 0):
        kept.is_filled[shelf, column] = 0


_KEPT_TYPE = types.NamedTuple([writes(float, 3), writes(np.uint8, 2), types.int64], Kept)


@kernel(
    (BINS_TYPE, reads(float), reads(float, 2), LIMITS_TYPE, types.int64, _KEPT_TYPE, SCRATCH_TYPE,
     OUTPUT_TYPE),
    _nrt=False,
)  # fmt: skip
def grow_boosted_tree(
    bins: Bins,
    errors: Floats,
    pairs: Floats,
    limits: Limits,
    seed: int,
    kept: Kept,
    scratch: Scratch,
    out: Output,
) -> int:
    """Write the nodes, the splits and each row's leaf. Returns the number of leaves."""
    length, shelves = len(errors), len(kept.histograms)
    rows, pending = pointer(scratch.rows), pointer(scratch.pending)
    for row in range(length):
        rows[row] = row
    unshuffle(scratch)
    _empty(0, kept)
    start, size, depth, state, waiting, splits, leaves = 0, length, 0, seed, 0, 0, 0
    while size:
        here, there = start + (depth & 1) * length, start + (~depth & 1) * length
        node = node_of(bins, advance(rows, here), pointer(pairs), size, False)
        if depth < limits.max_depth and not is_pure(node, pointer(errors)):
            has_heirs = depth + 1 < limits.max_depth and waiting + 1 < shelves
            keeps = has_heirs and size >= kept.fewest_rows
            shelf = min(waiting, shelves)
            found, state = _find_split(node, bins, limits.tried, state, shelf, keeps, kept, scratch)
            if found.column >= 0:
                left = split_node(node, found, there, splits, bins, scratch, out)
                if keeps:
                    is_left = 2 * left < size
                    first, count = (there, left) if is_left else (there + left, size - left)
                    smaller = _gathered(bins, advance(rows, first), count, pairs, scratch)
                    _hand_down(smaller, is_left, shelf, kept, scratch)
                else:
                    _empty(shelf, kept)
                    _empty(shelf + 1, kept)
                out.nodes[splits + leaves] = splits
                pending[2 * waiting], pending[2 * waiting + 1] = size - left, depth + 1
                size, depth, waiting, splits = left, depth + 1, waiting + 1, splits + 1
                continue
        for i in range(size):
            out.leaves[node.rows[i]] = leaves
        out.nodes[splits + leaves] = ~leaves
        leaves += 1
        if waiting == 0:
            break
        waiting -= 1
        start, size, depth = start + size, pending[2 * waiting], pending[2 * waiting + 1]
    return leaves
