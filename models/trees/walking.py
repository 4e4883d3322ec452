"""The fast way down the trees: 8-byte nodes, a step with no branch, and many rows in flight.

A node is a test's word (see `cells.py`) and a link. The link's low bits are the test's slot, and
the rest is the distance to the left child, which the right one follows. A leaf's link is 0, so
it never moves on, and its word is its place in the table of leaves.
"""

from typing import Any

import numpy as np
from numba import types

from models.arrays import Array, Floats, Integers
from models.jit import kernel, reads, writes
from models.trees.cells import Tests
from models.trees.intrinsics import (
    advance,
    inlined,
    load,
    on_stack,
    pointer,
    prefetch,
    shift_left,
    store,
)
from models.trees.nodes import Trees
from models.trees.threads import cut

#: Pairs of a row and a tree that go down together.
WALKERS = 256
#: Walkers whose steps are interleaved, so that none waits for its own loads.
GROUP = 8
#: Steps between one look for walkers that have arrived and the next.
STRIDE = 4
#: About how many nodes are unpacked at a time where they need not be kept.
PASSING_NODES = 2_000_000
#: Scorings before the nodes are kept. A job scores its final model twice, on a few rows.
PASSING_CALLS = 2
#: The type of a node's halves. A tree so vast that a link outgrows the first takes the second.
_HALVES = (np.uint32, np.int64)
_ROOM = WALKERS + GROUP
#: For each walker: its node, its row's cells, its number, its leaf and its row's totals.
_WALKERS_ROOM = 5 * _ROOM
_EVERY_ROW = np.empty((0, 0), np.uint8)

#: Some trees' nodes, and where each tree starts.
Packed = tuple[Array, Integers]


class Walker:
    """Adds up the leaves that rows reach, always in the trees' order."""

    def __init__(self, trees: Trees, outputs: int) -> None:
        self.tests = Tests.of(trees.splits)
        self._trees = trees
        self._slot_bits = self.tests.width.bit_length()
        chains = np.diff(self.tests.starts)
        # A negative node reads past the splits, where a leaf adds nothing.
        self._extra_nodes = np.pad((2 * chains - 2).astype(np.uint8), (0, len(trees.leaf_starts)))
        # One or two outputs are quicker to add from a dense table.
        amounts = trees.leaf_values(outputs).ravel() if outputs <= 2 else trees.amounts
        self._leaves = (trees.leaf_starts, trees.outputs, amounts)
        self._kept: Packed | None = None
        self._calls = 0

    @property
    def is_kept(self) -> bool:
        return self._kept is not None

    def keep(self) -> Packed:
        """Unpack every tree for good."""
        if self._kept is None:
            self._kept = self.pack(range(len(self._trees)))
        return self._kept

    def parts(self, members: range) -> list[range]:
        """The members in runs that are small enough to unpack in passing."""
        return cut(members, max(1, PASSING_NODES * len(self._trees) // len(self._trees.nodes)))

    def pack(self, members: range) -> Packed:
        run, tests = self._trees.take(members), self.tests
        starts, nodes = run.starts, run.nodes.astype(np.int32, copy=False)
        sizes = np.diff(starts)
        if len(tests.slots) > len(self._trees.splits):
            sizes += np.add.reduceat(self._extra_nodes.take(nodes), starts[:-1], dtype=np.int64)
        packed = np.empty((sizes.sum(), 2), _HALVES[int(sizes.max()) << self._slot_bits >= 2**32])
        _pack(starts, nodes, tests.starts, tests.slots, tests.words, self._slot_bits, packed)
        return packed, np.append(0, np.cumsum(sizes))

    def add(
        self, packed: Packed, cells: Array, totals: Floats, divisor: float, wanted: Array
    ) -> None:
        """Add to `totals` the leaf of each `wanted[tree, row]`, and then divide."""
        (nodes, roots), (starts, outputs, amounts) = packed, self._leaves
        _walk.compiled(
            nodes, roots, self._slot_bits, starts, outputs, amounts, cells, wanted, totals, divisor
        )

    def add_all(self, cells: Array, totals: Floats, divisor: float) -> None:
        if self._kept or self._calls >= PASSING_CALLS:
            self.add(self._kept or self.keep(), cells, totals, divisor, _EVERY_ROW)
            return
        self._calls += 1
        for part in self.parts(range(len(self._trees))):
            self.add(self.pack(part), cells, totals, 1.0, _EVERY_ROW)
        totals /= divisor


@kernel(
    *[
        (reads(np.int64), reads(np.int32), reads(np.int64), reads(np.uint32), reads(np.uint32),
         types.int64, writes(half, 2))
        for half in _HALVES
    ],
    serving=True,
)  # fmt: skip
def _pack(
    starts: Integers,
    nodes: Array,
    chains: Integers,
    slots: Array,
    words: Array,
    slot_bits: int,
    packed: Array,
) -> None:
    pending = np.empty(len(nodes) + 1, np.int64)
    copies = np.empty(len(packed) - len(nodes), np.int64)
    free = copied = 0
    for tree in range(len(starts) - 1):
        at, free, waiting = free, free + 1, 1
        for i in range(starts[tree], starts[tree + 1]):
            node = nodes[i]
            if node < 0:
                packed[at, 0], packed[at, 1] = ~node, 0
                waiting -= 1
                at = pending[waiting]
                continue
            right = free + 2 * (chains[node + 1] - chains[node]) - 1
            for test in range(chains[node], chains[node + 1]):
                packed[at, 0], packed[at, 1] = words[test], free - at << slot_bits | slots[test]
                if free + 1 != right:
                    copies[copied], copies[copied + 1] = free + 1, right
                    copied += 2
                at, free = free, free + 2
            pending[waiting] = right
            waiting += 1
    # Every test of a chain has its own copy of the split's right child.
    for i in range(0, copied, 2):
        copy, right = copies[i], copies[i + 1]
        link = packed[right, 1]
        packed[copy, 0] = packed[right, 0]
        packed[copy, 1] = link + (right - copy << slot_bits) if link else 0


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


@kernel(
    *[
        (reads(half, 2), reads(np.int64), types.int64, reads(np.int64), reads(np.int32),
         reads(float), reads(np.uint32, 2), reads(np.uint8, 2), writes(float, 2), types.float64)
        for half in _HALVES
    ],
    serving=True,
    _nrt=False,  # Counting references to the arguments would take a tenth of a lone row's time.
)  # fmt: skip
def _walk(
    packed: Array,
    roots: Integers,
    slot_bits: int,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    cells: Array,
    wanted: Array,
    totals: Floats,
    divisor: float,
) -> None:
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
    for i in range(0 if divisor == 1 else totals.size):
        pointer(totals)[i] /= divisor
