"""Recognises training rows in a later dataset, by hashes that outlast the training data."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Integers
from models.jit import kernel, reads
from models.labels import loose_key
from models.table import Table

Hashes = NDArray[np.uint64]


def fingerprints(table: Table) -> Hashes:
    """One hash a row, which does not depend on what levels the other rows have."""
    levels = (loose_key(level).encode() for column in table.columns for level in column.levels)
    digests = b"".join(blake2b(level, digest_size=8).digest() for level in levels)
    sizes = np.array([len(column.levels) for column in table.columns], np.int64)
    starts = np.where(sizes > 0, np.cumsum(sizes) - sizes, -1)
    return _hash_rows(table.values, starts, np.frombuffer(digests, "<u8"))


def count_copies(known: Hashes, table: Table) -> int:
    """How many rows are among the sorted `known` ones; 0 if chance explains the matches.

    Rows of a few coarse columns match without being copies. They then match at least half as
    often after each column is shuffled on its own.
    """
    matches = _count_matches(known, table)
    if not matches:
        return 0
    shuffled = Table(table.columns, np.random.default_rng(0).permuted(table.values, axis=0))
    return matches if 2 * _count_matches(known, shuffled) < matches else 0


def _count_matches(known: Hashes, table: Table) -> int:
    hashes = np.sort(fingerprints(table))
    return int(np.count_nonzero(known.take(np.searchsorted(known, hashes), mode="clip") == hashes))


@kernel((reads(np.float64, 2), reads(np.int64), reads(np.uint64)))
def _hash_rows(values: Floats, starts: Integers, level_hashes: Hashes) -> Hashes:
    """The recipe is part of the stored format."""
    hashes = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        state = np.uint64(0)
        for column in range(values.shape[1]):
            value = values[row, column]
            if value != value:
                cell = np.uint64(0x7FF8000000000000)
            elif starts[column] >= 0:
                cell = level_hashes[starts[column] + int(value)]
            else:
                cell = np.float64(value + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
            state = (state ^ cell ^ (cell >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[row] = state
    return hashes
