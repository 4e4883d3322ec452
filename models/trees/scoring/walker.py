"""Stored trees, unpacked into the nodes that `walker_kernel.py` reads."""

from typing import Any

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.threads import cut
from models.trees.intrinsics import WORD_LANES
from models.trees.nodes import Trees
from models.trees.scoring.cells import Tests
from models.trees.scoring.walker_kernel import EVERY_ROW, HALVES, walk, walk_by_node

#: Up to this many nodes a tree, testing every node on a tile of rows is quicker than walking.
SMALL_TREE_NODES = 192
#: About how many nodes are unpacked at a time where they need not be kept.
PASSING_NODES = 2_000_000
#: Scorings before the nodes are kept. A job scores its final model twice, on a few rows.
PASSING_CALLS = 2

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
        self._scorings = 0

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
        packed = np.empty((sizes.sum(), 2), HALVES[int(sizes.max()) << self._slot_bits >= 2**32])
        _pack(starts, nodes, tests.starts, tests.slots, tests.words, self._slot_bits, packed)
        return packed, np.append(0, np.cumsum(sizes))

    def arrays(self, packed: Packed) -> tuple[Any, ...]:
        """What a kernel needs to know of the trees."""
        return *packed, self._slot_bits, *self._leaves

    def add(
        self,
        packed: Packed,
        cells: Array,
        totals: Floats,
        divisor: float = 1.0,
        wanted: Array = EVERY_ROW,
    ) -> None:
        """Add to `totals` the leaf of each `wanted[tree, row]`, and then divide."""
        nodes, roots = packed
        are_small = len(nodes) <= SMALL_TREE_NODES * (len(roots) - 1)
        if are_small and 2 * len(cells) >= WORD_LANES and not len(wanted):
            walk_by_node(*self.arrays(packed), cells, totals, divisor)
        else:
            walk(*self.arrays(packed), cells, totals, divisor, wanted)

    def count_scoring(self) -> None:
        if self._scorings >= PASSING_CALLS:
            self.keep()
        self._scorings += 1

    def add_all(self, cells: Array, totals: Floats, divisor: float) -> None:
        if self._kept:
            self.add(self._kept, cells, totals, divisor)
            return
        for part in self.parts(range(len(self._trees))):
            self.add(self.pack(part), cells, totals)
        totals /= divisor


@kernel(
    *[
        (reads(np.int64), reads(np.int32), reads(np.int64), reads(np.uint32), reads(np.uint32),
         types.int64, writes(half, 2))
        for half in HALVES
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
