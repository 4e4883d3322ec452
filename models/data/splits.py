"""Ways to cut rows into parts: stratified, by whole groups, and in time order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, Floats, Integers, Mask
from models.core.jit import kernel, reads


class Split(NamedTuple):
    train: Integers
    test: Integers

    @classmethod
    def holding_out(cls, held: Mask) -> "Split":
        return cls(np.flatnonzero(~held), np.flatnonzero(held))


def deal(strata: Integers, groups: Integers | None, shares: Sequence[float], seed: int) -> Integers:
    """Deal rows at random into parts of the given relative sizes. Returns each row's part.

    Each stratum is spread in proportion, and reaches every part if it has the rows. A group
    moves as one, and counts towards the rarest stratum among its rows.

    >>> np.bincount(deal(np.repeat([0, 1], 10), None, [4, 1], seed=0)).tolist()
    [16, 4]
    """
    if groups is None:
        sizes, kinds = np.ones(len(strata), np.int64), strata
    else:
        sizes = np.bincount(groups)
        rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
        kinds = np.full(len(sizes), rarity.max())
        np.minimum.at(kinds, groups, rarity[strata])
    order = np.random.default_rng(seed).permutation(len(sizes))
    parts = np.empty(len(sizes), np.int64)
    parts[order] = _fill_evenly(kinds[order], sizes[order], np.array(shares, np.float64))
    return parts if groups is None else parts[groups]


def periods(times: Array, shares: Sequence[float]) -> Integers:
    """Cut rows into consecutive periods of about the given sizes. Equal times stay together.

    Periods that ties leave empty are skipped, so there may be fewer than `shares`.

    >>> periods(np.array([4, 1, 2, 2, 3, 5]), [1, 1, 1]).tolist()
    [2, 0, 1, 1, 1, 2]
    """
    ordered = np.sort(times)
    positions = np.round(np.cumsum(shares)[:-1] / np.sum(shares) * len(times)).astype(np.int64)
    starts = ordered[positions.clip(max=len(times) - 1)]
    second = np.searchsorted(ordered, ordered[0], side="right")
    if second == len(times):
        return np.zeros(len(times), np.int64)
    return np.searchsorted(np.unique(np.maximum(starts, ordered[second])), times, side="right")


def resample(rows: int, groups: Integers | None, seed: int) -> Split:
    """A bootstrap sample of rows, or of whole groups, and the rows that it misses."""
    units = rows if groups is None else int(groups.max()) + 1
    draws = np.bincount(np.random.default_rng(seed).integers(units, size=units), minlength=units)
    copies = draws if groups is None else draws[groups]
    return Split(np.repeat(np.arange(rows), copies), np.flatnonzero(copies == 0))


def count_units(rows: int, groups: Integers | None) -> int:
    """How many things a split can move on their own."""
    return rows if groups is None else int(np.count_nonzero(np.bincount(groups)))


@kernel((reads(np.int64), reads(np.int64), reads(np.float64)))
def _fill_evenly(kinds: Integers, sizes: Integers, shares: Floats) -> Integers:
    """Give each unit to the part that is shortest of its kind, then to the emptiest."""
    loads = np.zeros((kinds.max() + 1, len(shares)))
    totals = np.zeros(len(shares))
    scales = 1 / shares
    parts = np.empty(len(kinds), np.int64)
    for unit in range(len(kinds)):
        kind, size = kinds[unit], sizes[unit]
        best, least = 0, np.inf
        for part in range(len(shares)):
            load = loads[kind, part]
            fullness = (load + size / 2) * scales[part] if load else -shares[part]
            if fullness < least or (fullness == least and totals[part] < totals[best]):
                best, least = part, fullness
        parts[unit] = best
        loads[kind, best] += size
        totals[best] += size
    return parts


def scattered(rows: int, most: int) -> Integers:
    """One position from each of up to `most` equal runs of rows.

    An even stride could keep step with a cycle in the data, such as the hours of a day.
    """
    step = -(-rows // most)
    starts = np.arange(0, rows, step)
    return starts + np.random.default_rng(0).integers(np.minimum(step, rows - starts))
