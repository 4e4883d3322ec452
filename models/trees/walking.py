"""The fast way down the trees: 16-byte nodes, and a step with no branch.

A row becomes unsigned `cells`, one for each slot that the splits read. A number's cell sorts as
the number does, and a category's has its level's bit. A node holds a word, its slot, and its left
child, which the right one follows. Numbers have the negative slots, so a row goes right if

    cell > word & (cell | sign of the slot)

that is, if it is above the threshold, or not in the set that goes left. Slot 0 is always 0: a leaf
reads it and points at itself, which frees its word to hold its place in the table of leaves.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import types

from models.arrays import Array, Floats, Integers
from models.jit import kernel, reads, writes
from models.trees.intrinsics import advance, bits_of, inlined, pointer
from models.trees.nodes import (
    COLUMN_SHIFT,
    IS_CATEGORY,
    MAX_SET_WORDS,
    MISSING_AVERAGED,
    MISSING_RIGHT,
    Trees,
)

#: Pairs of a row and a tree that go down together, so that their loads overlap.
WALKERS = 256
#: Rows are turned into about this many cells at a time, which stay in cache for every tree.
BLOCK_CELLS = 65_536
#: A category has a slot for each word of its sets; the word's number is kept above the flags.
_WORD_SHIFT = 56
_SIGN = -(2**63)
_EVERY_ROW = np.empty((0, 0), bool)


@dataclass(frozen=True, eq=False, slots=True)
class PackedTrees:
    """`slots` describes each cell as a split's first word does; `zero` is the place of slot 0."""

    trees: Trees
    nodes: Integers
    roots: Integers
    slots: Integers
    zero: int

    @classmethod
    def pack(cls, trees: Trees, members: range) -> Self:
        starts = trees.starts[members.start : members.stop + 1]
        nodes = trees.nodes[starts[0] : starts[-1]].astype(np.int32, copy=False)
        return cls(trees, *_pack(starts - starts[0], nodes, trees.splits))

    def add_to(self, totals: Floats, values: Floats, wanted: Array = _EVERY_ROW) -> int:
        """Add each row's leaves to its totals, in the trees' order, where `wanted[tree, row]`.

        Returns the number of rows with a cell to average over, whose first total is made NaN.
        """
        trees = self.trees
        return _walk(
            self.nodes, self.roots, self.slots, self.zero,
            trees.leaf_starts, trees.outputs, trees.amounts, values, wanted, totals,
        )  # fmt: skip


@inlined
def _sortable(bits: int) -> int:
    """A float's bits as an integer that sorts alike when unsigned. Minus zero is zero."""
    return -bits if bits < 0 else bits ^ _SIGN


@inlined
def _chain_length(split: Any, words: int) -> int:
    """A set of more than 64 codes is tested a word at a time, each sending its levels right."""
    length = 1
    for word in range(1, words if split[0] & IS_CATEGORY else 0):
        length = word + 1 if split[1 + word] else length
    return length


@kernel((reads(np.int64), reads(np.int32), reads(np.int64, 2)), serving=True)
def _pack(starts: Integers, nodes: Array, splits: Integers) -> tuple[Any, Any, Any, int]:
    words = splits.shape[1] - 1
    heads, size = 0, len(nodes)
    for split in range(len(splits)):
        heads = max(heads, splits[split, 0] + 1)
    for i in range(len(nodes) if words > 1 else 0):
        if nodes[i] >= 0:
            size += 2 * _chain_length(advance(pointer(splits), nodes[i] * (words + 1)), words) - 2

    slot_of = np.zeros(heads * MAX_SET_WORDS, np.int64)
    slots = np.zeros(2 * len(slot_of) + 1, np.int64)
    middle, numbers, categories = len(slot_of), 0, 0
    for split in range(len(splits)):
        head = splits[split, 0]
        for word in range(_chain_length(advance(pointer(splits), split * (words + 1)), words)):
            if slot_of[head * MAX_SET_WORDS + word] == 0:
                categories += head & IS_CATEGORY > 0
                numbers += head & IS_CATEGORY == 0
                slot = categories if head & IS_CATEGORY else -numbers
                slot_of[head * MAX_SET_WORDS + word] = slot
                slots[middle + slot] = head | word << _WORD_SHIFT

    # A node is two words, and is addressed by its first.
    packed, roots = np.empty(2 * size, np.int64), np.empty(len(starts) - 1, np.int64)
    pending, copies = np.empty(len(nodes) + 1, np.int64), np.empty(size - len(nodes), np.int64)
    free = copied = 0
    for tree in range(len(roots)):
        roots[tree] = at = free
        free, waiting = free + 2, 1
        for i in range(starts[tree], starts[tree + 1]):
            if nodes[i] < 0:
                packed[at], packed[at + 1] = ~nodes[i], at
                waiting -= 1
                at = pending[waiting]
                continue
            test = advance(pointer(splits), nodes[i] * (words + 1))
            length = _chain_length(test, words)
            right = free + 4 * length - 2
            for word in range(length):
                packed[at] = ~test[1 + word] if test[0] & IS_CATEGORY else _sortable(test[1])
                packed[at + 1] = slot_of[test[0] * MAX_SET_WORDS + word] << 32 | free
                if free + 2 != right:
                    copies[copied], copies[copied + 1] = free + 2, right
                    copied += 2
                at, free = free, free + 4
            pending[waiting] = right
            waiting += 1
    for i in range(0, copied, 2):
        packed[copies[i]], packed[copies[i] + 1] = packed[copies[i + 1]], packed[copies[i + 1] + 1]
    return packed, roots, slots[middle - numbers : middle + categories + 1].copy(), numbers


@inlined
def _fill_cells(row: Any, slots: Integers, zero: int, cells: Any) -> bool:
    """Returns whether the row has a cell that the trees must average over."""
    averaged = False
    for slot in range(zero):
        value = row[slots[slot] >> COLUMN_SHIFT]
        missing = value != value
        cells[slot] = -(slots[slot] & MISSING_RIGHT) if missing else _sortable(bits_of(value))
        averaged |= missing & (slots[slot] & MISSING_AVERAGED > 0)
    cells[zero] = 0
    for slot in range(zero + 1, len(slots)):
        value = row[(slots[slot] & (1 << _WORD_SHIFT) - 1) >> COLUMN_SHIFT]
        code = int(value) + 1 if value >= 0 else 0
        cells[slot] = (code >> 6 == slots[slot] >> _WORD_SHIFT) << (code & 63)
        averaged |= (value < 0) | ((value != value) & (slots[slot] & MISSING_AVERAGED > 0))
    return averaged


@inlined
def _step(nodes: Any, at: int, cells: Any) -> int:
    link = nodes[at + 1]
    cell = cells[link >> 32]
    return (link & 0xFFFFFFFF) + 2 * (np.uint64(cell) > np.uint64(nodes[at] & (cell | link >> 63)))


@inlined
def _descend(nodes: Any, cells: Any, count: int, at: Any, origins: Any, active: Any) -> None:
    """Move `count` walkers to their leaves, dropping from each pass those that have arrived."""
    while count:
        remaining = 0
        for i in range(count):
            walker = active[i]
            row = advance(cells, origins[walker])
            before = _step(nodes, _step(nodes, at[walker], row), row)
            at[walker] = after = _step(nodes, before, row)
            active[remaining] = walker
            remaining += after != before
        count = remaining


@kernel(
    (reads(np.int64), reads(np.int64), reads(np.int64), types.int64, reads(np.int64),
     reads(np.int32), reads(float), reads(float, 2), reads(bool, 2), writes(float, 2)),
    serving=True,
)  # fmt: skip
def _walk(
    nodes: Integers,
    roots: Integers,
    slots: Integers,
    zero: int,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    values: Floats,
    wanted: Array,
    totals: Floats,
) -> int:
    length, width = len(values), len(slots)
    block = max(1, min(length, max(WALKERS, BLOCK_CELLS // width)))
    memory = np.empty(4 * WALKERS + block * width, np.int64)
    at, origins = pointer(memory), advance(pointer(memory), WALKERS)
    active, places = advance(at, 2 * WALKERS), advance(at, 3 * WALKERS)
    cells = advance(at, 4 * WALKERS)
    averaged = 0
    for first in range(0, length, block):
        stop = min(first + block, length)
        for row in range(first, stop):
            cell_values = advance(pointer(values), row * values.shape[1])
            if _fill_cells(cell_values, slots, zero, advance(cells, (row - first) * width)):
                totals[row, 0] = np.nan
                averaged += 1
        tree, row = 0, first
        while tree < len(roots):
            count = 0
            while count < WALKERS and tree < len(roots):
                at[count], origins[count] = roots[tree], (row - first) * width + zero
                active[count], places[count] = count, row * totals.shape[1]
                count += len(wanted) == 0 or wanted[tree, row]
                row += 1
                if row == stop:
                    tree, row = tree + 1, first
            _descend(pointer(nodes), cells, count, at, origins, active)
            for walker in range(count):
                leaf = advance(pointer(leaf_starts), pointer(nodes)[at[walker]])
                sums = advance(pointer(totals), places[walker])
                entry = leaf[0]
                while entry < leaf[1]:
                    sums[pointer(outputs)[entry]] += pointer(amounts)[entry]
                    entry += 1
    memory[0] = 0  # numba frees an array after its last use, whatever still points into it.
    return averaged
