"""Trees as they are stored: one small integer a node, into tables of distinct splits and leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require

# A split's first word is `column << COLUMN_SHIFT`, plus these flags. They are part of the
# artifact format. A split averages over a missing cell if training never saw one in its column.
MISSING_RIGHT = 1
MISSING_AVERAGED = 2
IS_CATEGORY = 4
COLUMN_SHIFT = 3
MAX_SET_WORDS = 4
_NODE_TYPES: list[type] = [np.int16, np.int32]


@dataclass(frozen=True, eq=False)
class Trees(Stored, tag="trees"):
    """Any number of trees.

    Tree `t` is `nodes[starts[t]:starts[t + 1]]` in preorder, so no child needs an index. A node
    is a row of `splits`, or if negative, the leaf `~node`. `covers` holds the training weight of
    each leaf node in turn.

    After its first word, a number's split holds the bits of a float64 threshold, above which rows
    go right. A category's holds the set that goes right: bit 0 for missing, then a bit a level.

    Leaf `v` adds `amounts[i]` to output `outputs[i]`, for `i` from `leaf_starts[v]` up to the next.
    """

    starts: Integers
    nodes: Array
    covers: Array
    splits: Integers
    leaf_starts: Integers
    outputs: Array
    amounts: Floats

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> Self:
        """All the parts' trees in order. The arrays do not depend on how the parts were cut."""
        words = max(part.splits.shape[1] for part in parts)
        splits = np.concatenate([_widened(part.splits, words) for part in parts])
        split_ids, kept_splits = _intern(np.arange(len(splits) + 1) * words, splits.ravel())

        leaf_starts = _chain([part.leaf_starts for part in parts])
        outputs = np.concatenate([part.outputs for part in parts])
        amounts = np.concatenate([part.amounts for part in parts])
        entries = np.column_stack([outputs, amounts.view(np.int64)])
        leaf_ids, kept_leaves = _intern(2 * leaf_starts, entries.ravel())
        sizes = np.diff(leaf_starts)
        kept_entries = np.repeat(kept_leaves, sizes)

        return cls(
            _chain([part.starts for part in parts]),
            _renumbered(parts, split_ids, leaf_ids),
            narrowed(np.concatenate([part.covers for part in parts]), np.float32),
            splits[kept_splits],
            np.append(0, np.cumsum(sizes[kept_leaves])),
            outputs[kept_entries],
            amounts[kept_entries],
        )

    def take(self, members: range) -> Self:
        """A run of the trees, which shares their arrays."""
        starts = self.starts[members.start : members.stop + 1]
        # A tree has one more leaf than it has splits.
        leaves = slice((starts[0] + members.start) // 2, (starts[-1] + members.stop) // 2)
        nodes = self.nodes[starts[0] : starts[-1]]
        return replace(self, starts=starts - starts[0], nodes=nodes, covers=self.covers[leaves])

    def leaf_values(self, outputs: int) -> Floats:
        """The table of leaves, of shape (n_leaves, outputs)."""
        values = np.zeros((len(self.leaf_starts) - 1, outputs))
        values[self._leaf_of_entries(), self.outputs] = self.amounts
        return values

    def with_leaf_values(self, values: Floats) -> Self:
        """The same splits with another table of leaves, of shape (n_leaves, outputs)."""
        leaves, outputs = np.nonzero(values)
        return replace(
            self,
            leaf_starts=np.searchsorted(leaves, np.arange(len(values) + 1)),
            outputs=outputs.astype(np.int32),
            amounts=values[leaves, outputs].astype(np.float64),
        )

    def leaf_classes(self) -> Array:
        """The class that each leaf of a classification tree favours: the first, on a tie."""
        order = np.lexsort((-self.amounts, self._leaf_of_entries()))
        return self.outputs[order[self.leaf_starts[:-1]]]

    def as_votes(self, weight: float = 1.0) -> Self:
        """The same splits, with each leaf giving all of `weight` to the class that it favours."""
        classes = self.leaf_classes()
        amounts = np.full(len(classes), weight, np.float64)
        return replace(
            self, leaf_starts=np.arange(len(classes) + 1), outputs=classes, amounts=amounts
        )

    def check(self, is_category: Array, outputs: int) -> None:
        """Raise `DamagedArtifact` unless every index that a kernel would follow is in range."""
        expected: list[tuple[Array, int, list[type]]] = [
            (self.starts, 1, [np.int64]),
            (self.nodes, 1, _NODE_TYPES),
            (self.covers, 1, [np.uint8, np.uint16, np.float32]),
            (self.splits, 2, [np.int64]),
            (self.leaf_starts, 1, [np.int64]),
            (self.outputs, 1, [np.int32]),
            (self.amounts, 1, [np.float64]),
        ]
        require(all(_is_array(*each) for each in expected), "a tree's array has the wrong type")
        require(_divides(self.starts, len(self.nodes)), "the trees overlap")
        require(_divides(self.leaf_starts, len(self.amounts)), "the leaves overlap")
        leaves = len(self.leaf_starts) - 1
        require(_within(self.nodes, -leaves, len(self.splits)), "a node is out of range")
        require(_are_whole(self.starts, self.nodes < 0), "a tree has a loose or missing branch")
        require(len(self.covers) == np.count_nonzero(self.nodes < 0), "a leaf has no weight")
        require(np.all((self.covers > 0) & (self.covers < np.inf)), "a leaf has no weight")
        require(len(self.outputs) == len(self.amounts), "a leaf has no value")
        require(np.isfinite(self.amounts).all(), "a leaf has no value")
        require(_within(self.outputs, 0, outputs), "a leaf's class is out of range")
        require(1 <= self.splits.shape[1] - 1 <= MAX_SET_WORDS, "a split has the wrong size")
        columns = self.splits[:, 0] >> COLUMN_SHIFT
        require(_within(columns, 0, len(is_category)), "a split's column is out of range")
        kinds_agree = is_category[columns] == (self.splits[:, 0] & IS_CATEGORY > 0)
        require(kinds_agree.all(), "a split is of another type than its column")

    def _leaf_of_entries(self) -> Integers:
        return np.repeat(np.arange(len(self.leaf_starts) - 1), np.diff(self.leaf_starts))


def _widened(splits: Integers, words: int) -> Integers:
    lacking = words - splits.shape[1]
    return np.pad(splits, ((0, 0), (0, lacking))) if lacking else splits


def _chain(starts: Sequence[Integers]) -> Integers:
    """The starts of several lists of runs, once the lists are laid end to end."""
    sizes = np.diff(np.concatenate(starts))
    seams = np.cumsum([len(each) for each in starts])[:-1] - 1
    return np.append(0, np.cumsum(np.delete(sizes, seams)))


def _renumbered(parts: Sequence[Trees], split_ids: Array, leaf_ids: Array) -> Array:
    """The parts' nodes, given the new number of each of their splits and leaves in turn."""
    largest = max(split_ids.max(initial=0), leaf_ids.max()) + 1
    narrow = np.int16 if largest < 2**15 else np.int32
    nodes = np.concatenate([np.empty(0, narrow), *(part.nodes for part in parts)])
    sizes = [(len(part.nodes), len(part.splits), len(part.leaf_starts) - 1) for part in parts]
    # A leaf's negative number counts from the end of the table.
    _look_up(np.concatenate([split_ids, ~leaf_ids[::-1]]), np.array(sizes), nodes)
    return nodes.astype(narrow, copy=False)


def narrowed(numbers: Array, otherwise: type) -> Array:
    """The same numbers in two bytes each, if all are whole and small enough, as most counts are."""
    if numbers.min() >= 0 and numbers.max() < 2**16:
        whole = numbers.astype(np.uint16, copy=False)
        if np.array_equal(whole, numbers):
            return whole
    return numbers.astype(otherwise, copy=False)


def _is_array(array: object, dimensions: int, dtypes: list[type]) -> bool:
    if not isinstance(array, np.ndarray):
        return False
    return array.ndim == dimensions and array.dtype in dtypes and array.flags.c_contiguous


def _divides(starts: Integers, total: int) -> bool:
    ends_fit = len(starts) > 1 and starts[0] == 0 and starts[-1] == total
    return bool(ends_fit and np.all(starts[:-1] <= starts[1:]))


def _within(indices: Array, low: int, high: int) -> bool:
    return not len(indices) or low <= int(indices.min()) <= int(indices.max()) < high


@kernel(*[(reads(np.int32), reads(np.int64, 2), writes(each)) for each in _NODE_TYPES])
def _look_up(table: Array, sizes: Integers, nodes: Array) -> None:
    """`sizes` holds how many nodes, splits and leaves each part has."""
    first = splits = leaves = 0
    for part in range(len(sizes)):
        own = nodes[first : first + sizes[part, 0]]
        for i in range(len(own)):
            own[i] = table[own[i] + (splits if own[i] >= 0 else -leaves)]
        first, splits, leaves = first + len(own), splits + sizes[part, 1], leaves + sizes[part, 2]


@kernel((reads(np.int64), reads(bool)), serving=True)
def _are_whole(starts: Integers, is_leaf: Array) -> bool:
    """Whether each tree ends exactly where its last branch does."""
    whole = True
    for tree in range(len(starts) - 1):
        open_branches = 1
        for node in range(starts[tree], starts[tree + 1]):
            whole &= open_branches > 0
            open_branches += 1 - 2 * is_leaf[node]
        whole &= open_branches == 0
    return whole


@kernel((reads(np.int64), reads(np.int64)))
def _intern(starts: Integers, words: Integers) -> tuple[Array, Array]:
    """Number runs of words by first appearance; also mark the runs that are the first of a kind."""
    count = len(starts) - 1
    size = 2
    while size < count + count // 2 + 1:
        size *= 2
    table = np.zeros(size, np.int32)  # A run's position plus one, by its hash.
    ids, is_first = np.zeros(count, np.int32), np.zeros(count, np.bool_)
    distinct = 0
    for run in range(count):
        start, length = starts[run], starts[run + 1] - starts[run]
        place = 0
        for i in range(length):
            place = (place ^ words[start + i]) * 0x2545F4914F6CDD1D
            place ^= place >> 32
        place = (place * 0x2545F4914F6CDD1D) >> 32
        while True:
            place = (place + 1) & (size - 1)
            other = table[place] - 1
            if other < 0:
                table[place], ids[run], is_first[run] = run + 1, distinct, True
                distinct += 1
                break
            same = starts[other + 1] - starts[other] == length
            for i in range(length if same else 0):
                same &= words[starts[other] + i] == words[start + i]
            if same:
                ids[run] = ids[other]
                break
    return ids, is_first
