"""The fast ways down the trees: 8-byte nodes, a step with no branch, and many rows in flight.

A node is a test's word (see `cells.py`) and a link. The link's low bits are the test's slot, and
the rest is the distance to the left child, which the right one follows. A leaf's link is 0, so
it never moves on, and its word is its place in the table of leaves.
"""

from typing import Any

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import (
    WORD_LANES,
    advance,
    load,
    on_stack,
    pointer,
    prefetch,
    repeat_word,
    shift_left,
    step_lanes,
    store,
)

#: Pairs of a row and a tree that go down together.
WALKERS = 256
#: Walkers whose steps are interleaved, so that none waits for its own loads.
GROUP = 8
#: Steps between one look for walkers that have arrived and the next.
STRIDE = 4
#: The type of a node's halves. A tree so vast that a link outgrows the first takes the second.
HALVES = (np.uint32, np.int64)
_ROOM = WALKERS + GROUP
#: For each walker: its node, its row's cells, its number, its leaf and its row's totals.
_WALKERS_ROOM = 5 * _ROOM
EVERY_ROW = np.empty((0, 0), np.uint8)


@inlined
def _step(nodes: Any, slot_bits: int, cells: Any, at: int, origin: int) -> int:
    link = nodes[2 * at + 1]
    cell = cells[origin + (link & (1 << slot_bits) - 1)]
    return at + (link >> slot_bits) + (cell > shift_left(nodes[2 * at], cell))


@inlined
def _stride(nodes: Any, slot_bits: int, cells: Any, at: Any, origins: Any, steps: int) -> None:
    a, b, c, d, e, f, g, h = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
    for _ in range(steps):
        a = _step(nodes, slot_bits, cells, a, origins[0])
        b = _step(nodes, slot_bits, cells, b, origins[1])
        c = _step(nodes, slot_bits, cells, c, origins[2])
        d = _step(nodes, slot_bits, cells, d, origins[3])
        e = _step(nodes, slot_bits, cells, e, origins[4])
        f = _step(nodes, slot_bits, cells, f, origins[5])
        g = _step(nodes, slot_bits, cells, g, origins[6])
        h = _step(nodes, slot_bits, cells, h, origins[7])
    at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7] = a, b, c, d, e, f, g, h


@inlined
def _descend(nodes: Any, slot_bits: int, cells: Any, at: Any, count: int, lead: int) -> int:
    """Move `count` walkers to their leaves. Returns how many were left after `lead` steps."""
    origins, names, leaves = advance(at, _ROOM), advance(at, 2 * _ROOM), advance(at, 3 * _ROOM)
    steps, late = lead, -1
    while count:
        for i in range(count, count + GROUP):
            at[i], origins[i] = at[0], origins[0]
        for i in range(0, count, GROUP):
            _stride(nodes, slot_bits, cells, advance(at, i), advance(origins, i), steps)
        remaining = 0
        for i in range(count):
            place, name = at[i], names[i]
            leaves[name] = nodes[2 * place]
            at[remaining], origins[remaining], names[remaining] = place, origins[i], name
            remaining += nodes[2 * place + 1] != 0
        count, steps, late = remaining, STRIDE, remaining if late < 0 else late
    return late


@inlined
def _add_leaf(
    sums: Any, classes: int, leaf: int, leaf_starts: Any, outputs: Any, amounts: Any
) -> None:
    if classes == 2:
        store(sums, load(sums, 2) + load(advance(amounts, 2 * leaf), 2))
    elif classes == 1:
        sums[0] += amounts[leaf]
    else:
        entry = leaf_starts[leaf]
        while entry < leaf_starts[leaf + 1]:
            sums[outputs[entry]] += amounts[entry]
            entry += 1


@inlined
def _divide(totals: Floats, divisor: float) -> None:
    for i in range(0 if divisor == 1 else totals.size):
        pointer(totals)[i] /= divisor


def tree_types(half: type) -> tuple[Any, ...]:
    """The types of `Walker.arrays`."""
    return reads(half, 2), reads(np.int64), types.int64, *map(reads, (np.int64, np.int32, float))


def _signatures(*more: Any) -> list[tuple[Any, ...]]:
    rows = (reads(np.uint32, 2), writes(float, 2), types.float64)
    return [(*tree_types(half), *rows, *more) for half in HALVES]


def _walk(
    packed: Array,
    roots: Integers,
    slot_bits: int,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    cells: Array,
    totals: Floats,
    divisor: float,
    wanted: Array,
) -> None:
    """For trees of any size: walkers that have arrived make room for others."""
    (length, width), trees, classes = cells.shape, len(roots) - 1, totals.shape[1]
    at, nodes = on_stack(_WALKERS_ROOM), pointer(packed)
    origins, names = advance(at, _ROOM), advance(at, 2 * _ROOM)
    leaves, places = advance(at, 3 * _ROOM), advance(at, 4 * _ROOM)
    table = (pointer(leaf_starts), pointer(outputs), pointer(amounts))
    tree, row, lead = 0, 0, max(1, int(np.log2(len(packed) / trees)))
    while tree < trees and length:
        count = 0
        while count < WALKERS and tree < trees:
            root, stop = roots[tree], min(length, row + WALKERS - count)
            if length >= WALKERS and tree + 1 < trees:
                # Fetch the next tree in order, a little at a time, if rows will visit most of it.
                size = roots[tree + 2] - roots[tree + 1]
                if size < 8 * length:
                    for i in range(size * row // length, size * stop // length, 8):
                        prefetch(advance(nodes, 2 * (roots[tree + 1] + i)))
            flags = advance(pointer(wanted), tree * length)
            for i in range(row, stop):
                at[count], origins[count] = root, i * width
                names[count], places[count] = count, i * classes
                count += len(wanted) == 0 or flags[i] > 0
            tree, row = (tree + 1, 0) if stop == length else (tree, stop)
        late = _descend(nodes, slot_bits & 31, pointer(cells), at, count, lead)
        # The first look is best taken when about half have arrived.
        lead = lead + 1 if 2 * late > count else max(1, lead - 1)
        for walker in range(count):
            sums = advance(pointer(totals), places[walker])
            _add_leaf(sums, classes, leaves[walker], *table)
    _divide(totals, divisor)


walk_inline = inlined(_walk)
walk = kernel(*_signatures(reads(np.uint8, 2)), serving=True, _nrt=False)(_walk)


@inlined
def _visit_nodes(nodes: Any, root: int, end: int, slot_bits: int, by_slot: Any, at: Any) -> None:
    """A node comes after its parent, so one pass brings every row of the tile to its leaf."""
    places = repeat_word(root)
    for node in range(root, end):
        link = nodes[2 * node + 1]
        if link != 0:
            cells = advance(by_slot, (link & (1 << slot_bits) - 1) * WORD_LANES)
            places = step_lanes(places, node, cells, nodes[2 * node], node + (link >> slot_bits))
    store(at, places)


@inlined
def _add_leaves(sums: Any, classes: int, rows: int, nodes: Any, at: Any, table: Any) -> None:
    for i in range(rows):
        _add_leaf(advance(sums, i * classes), classes, nodes[2 * at[i]], *table)


@kernel(*_signatures(), serving=True)
def walk_by_node(
    packed: Array,
    roots: Integers,
    slot_bits: int,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    cells: Array,
    totals: Floats,
    divisor: float,
) -> None:
    """For small trees: each node tests a whole tile of rows, and moves on those that it holds."""
    (length, width), classes, nodes = cells.shape, totals.shape[1], pointer(packed)
    table = (pointer(leaf_starts), pointer(outputs), pointer(amounts))
    by_slot, places = np.zeros((width, WORD_LANES), np.uint32), np.empty(WORD_LANES, np.uint32)
    for first in range(0, length, WORD_LANES):
        rows, sums = min(WORD_LANES, length - first), advance(pointer(totals), first * classes)
        for i in range(rows):
            for slot in range(width):
                by_slot[slot, i] = cells[first + i, slot]
        for tree in range(len(roots) - 1):
            at = pointer(places)
            _visit_nodes(nodes, roots[tree], roots[tree + 1], slot_bits, pointer(by_slot), at)
            if classes == 2:  # A constant, so that this copy of the loop holds no branch.
                _add_leaves(sums, 2, rows, nodes, at, table)
            else:
                _add_leaves(sums, classes, rows, nodes, at, table)
    _divide(totals, divisor)
