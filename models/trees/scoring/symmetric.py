"""Trees with one split a level, as CatBoost's are, scored without walking.

The splits' outcomes are the bits of a leaf's number, and a whole tile of rows takes a split at
once. It reads a *plane*: 16 bits a row, which exceed the split's limit if the row goes right.
A number's splits share a plane of ranks. A category's have one each.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import advance, aligned_zeros, pointer, shift_left
from models.trees.nodes import IS_CATEGORY, Trees
from models.trees.scoring.cells import RANK_SHIFT, Tests

TILE_ROWS = 256
#: Trees whose leaves are added to a row's sum in one go. They number their leaves in 16 bits.
_GROUP = 16
_MAX_DEPTH = 12
#: Levels that are taken in one pass over a tile: CatBoost's usual depth.
_STRIDE = 6
_PLANE_RANKS = 2**15 - 1
#: A tile's planes must stay in cache, and a table of every leaf by every output must stay small.
_MAX_PLANES = 2048
_MAX_GROWTH = 8


@dataclass(frozen=True, eq=False)
class Symmetric:
    """A row of `tests` is a plane, a slot and a word; one of `levels`, a plane, a limit and a bit.

    `starts` has each tree's first level and first leaf. `leaves` has a row for each of `outputs`.
    """

    tests: Integers
    levels: Integers
    starts: Integers
    outputs: Array
    leaves: Floats

    @classmethod
    def of(cls, trees: Trees, tests: Tests) -> Self | None:
        """`None` unless every tree is symmetric."""
        depths = np.log2(np.diff(trees.starts) + 1).astype(np.int64) - 1
        if not (0 < depths.max() <= _MAX_DEPTH and _are_symmetric(trees, depths)):
            return None
        outputs, columns = np.unique(trees.outputs, return_inverse=True)
        reached = ~trees.nodes[trees.nodes < 0]
        plane_tests, limits = _planes(trees, tests)
        cells = len(outputs) * max(len(reached), len(trees.leaf_starts))
        is_sparse = cells > _MAX_GROWTH * (len(trees.amounts) + len(reached))
        if is_sparse or plane_tests[-1, 0] >= _MAX_PLANES:
            return None
        spare = -len(trees) % _GROUP  # Trees of one leaf, worth 0, fill the last group.
        depths = np.pad(depths, (0, spare))
        starts = np.vstack([[0, 0], np.column_stack([_in_strides(depths), 1 << depths])]).cumsum(0)
        table = replace(trees, outputs=columns).leaf_values(len(outputs))
        leaves = np.ascontiguousarray(np.pad(table[reached], ((0, spare), (0, 0))).T)
        return cls(plane_tests, _levels(trees, depths, limits), starts, outputs, leaves)

    def add(self, cells: Array, totals: Floats) -> None:
        """In the trees' order, so that the sums equal a walker's to the last bit."""
        room = aligned_zeros((_GROUP + self.tests[-1, 0] + 1) * TILE_ROWS, np.uint16)
        _add(self.tests, self.levels, self.starts, self.outputs, self.leaves, cells, totals, room)


def _are_symmetric(trees: Trees, depths: Integers) -> bool:
    if np.any(np.diff(trees.starts) != (2 << depths) - 1):
        return False
    levels = np.zeros(1, np.int64)  # Each node's, in a full tree of the depth.
    for depth in range(1, depths.max() + 1):
        levels = np.concatenate([[0], levels + 1, levels + 1])
        nodes = trees.nodes[trees.starts[:-1][depths == depth, None] + np.arange(len(levels))]
        is_alike = np.where(levels == depth, nodes < 0, (nodes >= 0) & (nodes == nodes[:, levels]))
        if not is_alike.all():
            return False
    return True


def _in_strides(depths: Integers) -> Integers:
    return np.maximum(depths + -depths % _STRIDE, _STRIDE)


def _levels(trees: Trees, depths: Integers, limits: Integers) -> Integers:
    """In preorder, a tree begins with a split of each level. Spare levels have no bit."""
    owners, levels = np.nonzero(np.arange(_MAX_DEPTH) < _in_strides(depths)[:, None])
    bits, splits = 1 << depths[owners] >> levels + 1, np.zeros(len(levels), np.int64)
    splits[bits > 0] = trees.nodes[trees.starts[owners[bits > 0]] + levels[bits > 0]]
    return np.column_stack([limits[splits], bits])


def _planes(trees: Trees, tests: Tests) -> tuple[Integers, Integers]:
    """The planes' tests, and each split's plane and limit."""
    firsts, is_category = tests.starts[:-1], trees.splits[:, 0] & IS_CATEGORY > 0
    ranks = np.where(is_category, 0, tests.words[firsts] >> RANK_SHIFT).astype(np.int64)
    runs, limits = np.divmod(ranks, _PLANE_RANKS)
    keys = np.where(is_category, ~np.arange(len(firsts)), runs * tests.width + tests.slots[firsts])
    planes = np.unique(keys, return_inverse=True)[1]
    # A plane counts the ranks above its lowest split.
    owners = np.repeat(np.arange(len(firsts)), np.diff(tests.starts))
    found = np.column_stack([planes[owners], tests.slots, tests.words])[limits[owners] == 0]
    return np.unique(found, axis=0), np.column_stack([planes, limits])


@inlined
def _fill_plane(plane: Any, cells: Any, width: int, rows: int, word: int) -> None:
    for row in range(rows):
        cell = cells[row * width]
        above = np.int64(cell) - shift_left(word, cell) + (1 << RANK_SHIFT) - 1 >> RANK_SHIFT
        plane[row] = max(np.int64(plane[row]), min(above, _PLANE_RANKS))


@inlined
def _level(planes: Any, levels: Integers, at: int) -> tuple[Any, Any, Any]:
    plane = advance(planes, levels[at, 0] * TILE_ROWS)
    return plane, np.int16(levels[at, 1]), np.uint16(levels[at, 2])


@inlined
def _bit(level: Any, row: int) -> Any:
    plane, limit, bit = level
    return bit if np.int16(plane[row]) > limit else np.uint16(0)


@inlined
def _number_leaves(numbers: Any, planes: Any, levels: Integers, first_leaf: int) -> None:
    for at in range(0, len(levels), _STRIDE):
        a, b = _level(planes, levels, at), _level(planes, levels, at + 1)
        c, d = _level(planes, levels, at + 2), _level(planes, levels, at + 3)
        e, f = _level(planes, levels, at + 4), _level(planes, levels, at + 5)
        for row in range(TILE_ROWS):
            number = (numbers[row] if at else np.uint16(first_leaf)) + _bit(a, row) + _bit(b, row)
            numbers[row] = number + _bit(c, row) + _bit(d, row) + _bit(e, row) + _bit(f, row)


@inlined
def _add_leaves(sums: Any, stride: int, rows: int, numbers: Any, leaves: Any) -> None:
    for row in range(rows):
        total = sums[row * stride]
        for member in range(_GROUP):
            total += leaves[numbers[member * TILE_ROWS + row]]
        sums[row * stride] = total


@kernel(
    (*[reads(np.int64, 2)] * 3, reads(np.int32), reads(float, 2), reads(np.uint32, 2),
     writes(float, 2), writes(np.uint16)),
    serving=True,
    _nrt=False,
)  # fmt: skip
def _add(
    tests: Integers,
    levels: Integers,
    starts: Integers,
    outputs: Array,
    leaves: Floats,
    cells: Array,
    totals: Floats,
    room: Array,
) -> None:
    (length, width), classes = cells.shape, totals.shape[1]
    numbers, planes = pointer(room), advance(pointer(room), _GROUP * TILE_ROWS)
    for first in range(0, length, TILE_ROWS):
        rows = min(TILE_ROWS, length - first)
        for i in range(len(room)):
            room[i] = 0
        for test in range(len(tests)):
            plane = advance(planes, tests[test, 0] * TILE_ROWS)
            source = advance(pointer(cells), first * width + tests[test, 1])
            _fill_plane(plane, source, width, rows, np.uint32(tests[test, 2]))
        for group in range(0, len(starts) - 1, _GROUP):
            for tree in range(group, group + _GROUP):
                own = advance(numbers, (tree - group) * TILE_ROWS)
                own_levels = levels[starts[tree, 0] : starts[tree + 1, 0]]
                _number_leaves(own, planes, own_levels, starts[tree, 1] - starts[group, 1])
            for at in range(len(outputs)):
                sums = advance(pointer(totals), first * classes + outputs[at])
                table = advance(pointer(leaves), at * leaves.shape[1] + starts[group, 1])
                _add_leaves(sums, classes, rows, numbers, table)
