"""Finds rows that are copies of each other, which must not meet across a split."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, subroutine, writes
from models.data.table import Table

Hashes = NDArray[np.uint64]

#: A text in over this share of the rows, and in over `_STOCK_ROWS`, is a stock phrase.
_STOCK_SHARE = 0.05
_STOCK_ROWS = 10
#: A description's commonest text is this many times as common as its median one.
_UNEVEN = 3
#: The agreement from which a text all but fixes the target.
_FIXES = 0.9
_MANY_VALUES = 30
#: Rows are coarse from this chance that two of them are equal.
_COARSE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Copies:
    """`groups` is `None` if no rows need to stay together. `natural` repeats are left apart,
    though equal texts among them are not.

    Rows are `coarse` if they repeat so often that many pairs of them must get equal scores.
    `spared` says that a text which only describes its rows grouped none.
    """

    groups: Integers | None = None
    natural: bool = False
    coarse: bool = False
    spared: bool = False

    @property
    def repeats(self) -> int:
        return 0 if self.groups is None else len(self.groups) - int(self.groups.max()) - 1


def find_copies(
    table: Table,
    *,
    even_if_natural: bool = False,
    agreement: Callable[[Integers], float] | None = None,
) -> Copies:
    """Group the rows that have equal features, or a text of the same words.

    Given the `agreement` of the target within groups, it spares a text that only describes rows.
    """
    hashes = hash_rows(table.values)
    repeats = _count_repeats(hashes)
    natural = repeats > 0 and not even_if_natural and _repeat_by_chance(table, repeats)
    groups = _number(hashes) if repeats and not natural else None
    spared = False
    for position, column in enumerate(table.columns):
        if column.kind != "text" or (texts := _equal_texts(table, position)) is None:
            continue
        # An agreement of 0 may only mean too few cases to tell.
        if agreement and _describes(table, position) and 0 < agreement(texts) < _FIXES:
            spared = True
        else:
            groups = join_groups(groups, texts)
    return Copies(groups, natural, natural and _is_coarse(hashes), spared)


def join_groups(first: Integers | None, second: Integers | None) -> Integers | None:
    """The smallest groups that keep together whatever either grouping does."""
    if first is None or second is None:
        return second if first is None else first
    offset = int(first.max()) + 1
    nodes = offset + int(second.max()) + 1
    links = sparse.coo_array((np.ones(len(first), bool), (first, second + offset)), (nodes, nodes))
    return _number(connected_components(links, directed=False)[1][first])


def hash_rows(values: Floats) -> Hashes:
    """64 bits for each row. Versions store these, so the recipe is part of the stored format."""
    hashes = np.zeros(len(values), np.uint64)
    _absorb(hashes, values)
    return hashes


def _count_repeats(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _number(keys: NDArray[np.integer]) -> Integers:
    return np.unique(keys, return_inverse=True)[1]


def _repeat_by_chance(table: Table, repeats: int) -> bool:
    """Whether half as many rows still repeat once each column is shuffled on its own."""
    width = len(table.columns)
    if width == 1 and table.columns[0].kind == "number":
        # Shuffling a lone column changes nothing. Chance does not repeat many values evenly.
        counts = np.unique(table.values, return_counts=True)[1]
        return bool(len(counts) < _MANY_VALUES or counts.max() > 2 * counts.min())
    random = np.random.default_rng(0)
    hashes = np.zeros(len(table), np.uint64)
    for position in range(width):
        _absorb(hashes, random.permutation(table.values[:, position])[:, None])
        # A further column can only lower the count, so measured data ends the loop at once.
        if 2 * _count_repeats(hashes) < repeats:
            return False
    return True


def _is_coarse(hashes: Hashes) -> bool:
    counts = np.unique(hashes, return_counts=True)[1]
    return bool(counts @ (counts - 1) >= _COARSE_SHARE * len(hashes) * (len(hashes) - 1))


def _describes(table: Table, position: int) -> bool:
    """Whether it repeats as a category does, like a job title, and not as copies or votes do."""
    cells = table.values[:, position]
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    are_common = 2 * counts[counts > _STOCK_ROWS].sum() > counts.sum()
    are_uneven = counts.max() > _UNEVEN * np.median(counts)
    # A stock phrase, such as "No comment", says nothing of how the other texts repeat.
    others = counts[counts <= _STOCK_SHARE * len(cells)]
    are_common &= 4 * others[others > _STOCK_ROWS].sum() > others.sum()
    return bool(len(table.columns) > 1 and are_common and are_uneven)


def _equal_texts(table: Table, position: int) -> Integers | None:
    """A model sees only counts of words, so case, punctuation and order do not tell texts apart."""
    tokens, words = table.columns[position].word_counts
    salts = np.random.default_rng(0).integers(1, 2**50, len(tokens))
    keys = (words.astype(np.int64) @ salts)[table.positions(position)]
    codes = _number(keys)
    counts = np.bincount(codes)[codes]
    is_copy = (keys != 0) & (counts > 1) & (counts <= max(_STOCK_ROWS, _STOCK_SHARE * len(codes)))
    return _number(np.where(is_copy, ~codes, np.arange(len(codes)))) if is_copy.any() else None


@subroutine
def _mix(bits: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel((writes(np.uint64), reads(np.float64, 2)))
def _absorb(hashes: Hashes, values: Floats) -> None:
    for row in range(len(values)):
        # Cells are mixed apart from each other, then summed, so that the CPU can overlap them.
        total, salt = _mix(hashes[row]), np.uint64(0)
        for column in range(values.shape[1]):
            value = values[row, column]
            # Adding zero turns -0.0 into 0.0, and every NaN is the one missing value.
            bits = np.float64(value + 0.0).view(np.uint64) if value == value else np.uint64(1)
            salt += np.uint64(0x9E3779B97F4A7C15)
            total += _mix(bits + salt)
        hashes[row] = total
