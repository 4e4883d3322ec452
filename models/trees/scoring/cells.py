"""Rows and splits as 32-bit integers, so that every kind of split is the same comparison.

A row has a cell for each slot, and a test has a slot and a word. The row goes right if

    cell > word << (cell & 31)

A number's cell is its rank among the slot's thresholds, times 32: nothing shifts, and the
comparison is as exact as one of float64s. A category's cell is the top bit, plus the shift that
brings its level's bit of the word to the top. A word holds 31 levels, so a larger set is a chain
of tests, each sending its own levels right. Slot 0 is always 0, which goes left.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import advance, aligned_zeros, count_below, pointer, prefetch
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT

RANK_SHIFT = 5
WORD_CODES = 31
#: A rank is found in a search tree with this many thresholds a node, all compared at once.
FAN_OUT = 16
_MAX_TIERS = 7
_MAX_CHAIN = 16
_TILE_ROWS = 32


@dataclass(frozen=True, eq=False, slots=True)
class Tests:
    """Split `s` is the chain of tests from `starts[s]` up to the next.

    A row of `layout` describes one slot after slot 0: the first word of its splits, then for a
    category the first code of its word, and for a number the depth of its search tree and where
    each tier starts in `thresholds`.
    """

    starts: Integers
    slots: Array
    words: Array
    layout: Integers
    thresholds: Floats

    @classmethod
    def of(cls, splits: Integers) -> Self:
        is_category = splits[:, 0] & IS_CATEGORY > 0
        right_sets = _in_short_words(splits[:, 1:].view(np.uint64)) * is_category[:, None]
        needed = right_sets > 0
        needed[:, 0] |= ~needed.any(axis=1)
        owners, links = np.nonzero(needed)
        words = ~(right_sets[owners, links] << 1)
        keys, slots = np.unique(splits[owners, 0] * _MAX_CHAIN + links, return_inverse=True)

        layout = np.zeros((len(keys), 2 + _MAX_TIERS), np.int64)
        layout[:, 0], layout[:, 1] = keys // _MAX_CHAIN, keys % _MAX_CHAIN * WORD_CODES
        by_slot = np.split(np.argsort(slots), np.cumsum(np.bincount(slots)))
        tiers, filled = [np.empty(0)], 0
        for slot in np.flatnonzero(layout[:, 0] & IS_CATEGORY == 0):
            tested = splits[owners[by_slot[slot]], 1].view(np.float64)
            distinct, ranks = np.unique(tested, return_inverse=True)
            words[by_slot[slot]] = ranks << RANK_SHIFT
            for depth, tier in enumerate(_search_tree(distinct), 1):
                layout[slot, 1], layout[slot, 1 + depth] = depth, filled
                tiers.append(tier)
                filled += len(tier)
        starts = np.append(0, np.cumsum(needed.sum(axis=1)))
        thresholds = np.concatenate(tiers, out=aligned_zeros(filled, np.float64))
        return cls(starts, slots.astype(np.uint32) + 1, words, layout, thresholds)

    @property
    def width(self) -> int:
        return len(self.layout) + 2

    def encode(self, values: Floats) -> tuple[Array, bool]:
        """The rows' cells, and whether any row holds something that trees must average over.

        One more cell, the last, marks each such row.
        """
        cells = np.empty((len(values), len(self.layout) + 2), np.uint32)
        return cells, _encode_kernel(values, self.layout, self.thresholds, cells)


def _in_short_words(sets: Array) -> Array:
    """Recut each row of 64-bit words into words of `WORD_CODES` bits."""
    pieces = []
    for first in range(0, 64 * sets.shape[1], WORD_CODES):
        word, offset = divmod(first, 64)
        piece = sets[:, word] >> offset
        if offset and word + 1 < sets.shape[1]:
            piece |= sets[:, word + 1] << 64 - offset
        pieces.append((piece & (1 << WORD_CODES) - 1).astype(np.uint32))
    return np.column_stack(pieces)


def _search_tree(ordered: Floats) -> list[Floats]:
    """Tiers from the top, each holding the last entry of every node below, and ending in inf."""
    tier = np.full((len(ordered) // FAN_OUT + 1) * FAN_OUT, np.inf)
    tier[: len(ordered)] = ordered
    above = _search_tree(tier[FAN_OUT - 1 : -1 : FAN_OUT]) if len(tier) > FAN_OUT else []
    return [*above, tier]


@inlined
def _slot(layout: Integers, slot: int) -> tuple[int, int, Any]:
    facts = advance(pointer(layout), slot * layout.shape[1])
    return facts[0], facts[1], advance(facts, 2)


@inlined
def _rank(tiers: Any, depth: int, thresholds: Any, value: float) -> int:
    rank = count_below(advance(thresholds, tiers[0]), FAN_OUT, value)
    tier = 1
    while tier < depth:
        node = advance(thresholds, tiers[tier] + rank * FAN_OUT)
        rank = rank * FAN_OUT + count_below(node, FAN_OUT, value)
        tier += 1
    return rank


@inlined
def _cell(
    head: int, detail: int, tiers: Any, thresholds: Any, value: float, missing: bool
) -> tuple[int, bool]:
    """A value's cell in the slot that `_slot` describes, and whether to average over it."""
    unknown = missing & (head & MISSING_AVERAGED > 0)
    if head & IS_CATEGORY:
        code = (int(value) + 1 if value >= 0 else 0) - detail
        in_word = bool(np.uint64(code) < np.uint64(WORD_CODES))
        return (1 << 31 | WORD_CODES - 1 - code) * in_word, unknown | (value < 0)
    # A constant depth unrolls the search, and this is the usual one in a wide table.
    rank = (
        _rank(tiers, 2, thresholds, value)
        if detail == 2
        else _rank(tiers, detail, thresholds, value)
    )
    return (rank | -(missing & head & MISSING_RIGHT)) << RANK_SHIFT, unknown


@inlined
def _has_missing(row: Any, columns: int) -> bool:
    missing = 0
    for column in range(columns):
        missing += row[column] != row[column]
    return missing > 0


@inlined
def _encode_row(row: Any, has_missing: bool, layout: Integers, thresholds: Any, cells: Any) -> None:
    averaged = False
    for slot in range(len(layout)):
        head, detail, tiers = _slot(layout, slot)
        value = row[head >> COLUMN_SHIFT]
        missing = has_missing and value != value
        cells[slot + 1], unknown = _cell(head, detail, tiers, thresholds, value, missing)
        averaged |= unknown
    cells[len(layout) + 1] = averaged


@inlined
def _encode_tile(rows: Any, columns: int, layout: Integers, thresholds: Any, cells: Any) -> None:
    """A slot at a time, which keeps its thresholds in cache."""
    width = len(layout) + 2
    for slot in range(len(layout)):
        # A wide table is read across its rows, which the processor does not foresee.
        for i in range(0, _TILE_ROWS, 8):
            prefetch(advance(rows, (columns + slot) * _TILE_ROWS + i))
        head, detail, tiers = _slot(layout, slot)
        source = advance(rows, head >> COLUMN_SHIFT)
        for row in range(_TILE_ROWS):
            value = source[row * columns]
            cell, unknown = _cell(head, detail, tiers, thresholds, value, value != value)
            cells[row * width + slot + 1] = cell
            if unknown:
                cells[row * width + width - 1] = 1


def _encode(values: Floats, layout: Integers, thresholds: Floats, cells: Array) -> bool:
    length, columns = values.shape
    first, averaged = 0, False
    while first < length:
        size = _TILE_ROWS if first + _TILE_ROWS <= length else 1
        for row in range(first, first + size):
            cells[row, 0] = cells[row, -1] = 0
        source = advance(pointer(values), first * columns)
        target = advance(pointer(cells), first * cells.shape[1])
        if size > 1:
            _encode_tile(source, columns, layout, pointer(thresholds), target)
        elif _has_missing(source, columns):
            _encode_row(source, True, layout, pointer(thresholds), target)
        else:  # A constant, so that this copy of the loop holds no test for missing cells.
            _encode_row(source, False, layout, pointer(thresholds), target)
        for row in range(first, first + size):
            averaged |= cells[row, -1] > 0
        first += size
    return averaged


encode_inline = inlined(_encode)
_ENCODE_TYPES = (reads(float, 2), reads(np.int64, 2), reads(float), writes(np.uint32, 2))
_encode_kernel = kernel(_ENCODE_TYPES, serving=True, _nrt=False)(_encode)
