"""Recognises training rows in a later dataset, by hashes that outlast the training data."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from models.core.arrays import Floats
from models.core.labels import loose_key
from models.core.notice import Notice
from models.data.duplicates import Hashes, hash_rows
from models.data.encoder import Encoder, Input
from models.data.table import Column, Table

_CELLS_AT_ONCE = 2**20
#: The largest share of matching rows that may pass for natural repeats.
_MOST_NATURAL = 0.05


def fingerprints(table: Table) -> Hashes:
    """One hash a row, whatever levels the other rows have. The recipe is stored with versions."""
    coded = {p: _level_codes(c) for p, c in enumerate(table.columns) if c.kind != "number"}
    if not coded:
        return hash_rows(table.values)
    hashes = np.empty(len(table), np.uint64)
    step = max(256, _CELLS_AT_ONCE // len(table.columns))
    for start in range(0, len(table), step):
        block = Table(table.columns, table.values[start : start + step].copy())
        for position, codes in coded.items():
            block.values[:, position] = codes[block.positions(position)]
        hashes[start : start + step] = hash_rows(block.values)
    return hashes


def as_in_training(table: Table, encoder: Encoder) -> Table:
    """The same rows with training's spellings, so that `1` for `01` or `true` hides no copy."""
    return replace(table, columns=tuple(map(_respelt, table.columns, encoder.inputs)))


def _respelt(column: Column, known: Input) -> Column:
    if known.kind != "category":
        return column
    spellings = {code: level for level, code in known.codes.items()}
    levels = tuple(spellings.get(known.code(level), level) for level in column.levels)
    return replace(column, levels=levels)


def count_copies(known: Hashes, table: Table) -> int:
    """How many rows are among the sorted `known` ones; 0 if chance explains half the matches."""
    if not len(known):
        return 0
    hashes = np.sort(fingerprints(table))
    if np.array_equal(hashes, known):
        return len(known)
    matches = _count_matches(known, hashes)
    return matches if matches and 2 * _matches_by_chance(known, table) < matches else 0


def _matches_by_chance(known: Hashes, table: Table) -> float:
    if len(table.columns) > 1:
        shuffled = np.random.default_rng(0).permuted(table.values, axis=0)
        return _count_matches(known, np.sort(fingerprints(Table(table.columns, shuffled))))
    # Shuffling a lone column changes nothing. A new row matches about as often as a training
    # row has a twin.
    return len(table) * _share_with_twins(known)


def about_copies(known: Hashes, copies: int, rows: int, model: str) -> list[Notice]:
    """The warning, if any of the `rows` tested on are `copies` of the `model`'s `known` ones."""
    if not copies:
        return []
    meaning = "So its figures here are too good: test it on rows that it has not seen."
    # This proves nothing, since rows that were copied before a split look the same.
    if copies < rows * _MOST_NATURAL and copies < rows * 2 * _share_with_twins(known):
        meaning = (
            "The training rows repeat one another about as often, so these may be natural repeats. "
            "They flatter the model only if they are copies of the same cases."
        )
    found = f"{copies:,} of the {rows:,} rows have the features of a row"
    return [Notice("test_rows_in_training", f"{found} that {model} was trained on. {meaning}")]


def _share_with_twins(known: Hashes) -> float:
    counts = np.unique(known, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(known))


def _count_matches(known: Hashes, hashes: Hashes) -> int:
    return int(np.count_nonzero(known.take(np.searchsorted(known, hashes), mode="clip") == hashes))


def _level_codes(column: Column) -> Floats:
    """A number for each level that depends only on its spelling, then NaN for a missing cell."""
    spellings = (loose_key(level).encode() for level in column.levels)
    digests = b"".join(blake2b(spelling, digest_size=8).digest() for spelling in spellings)
    return np.append(np.frombuffer(digests, "<u8").astype(np.float64), np.nan)
