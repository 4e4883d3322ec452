"""What training learns about each column, and the step from a table to features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads
from models.core.labels import label_of, loose_index, loose_key
from models.core.stored import Stored
from models.data.table import UNKNOWN, Column, Features, Kind, Table
from models.data.text import Words
from models.data.vocabulary import Vocabulary

#: A category keeps this many levels, so that a level fits in a tree's one-byte bin.
MAX_LEVELS = 250
MAX_WORDS = 100_000
POOLED_LEVEL = "(other)"


@dataclass(frozen=True, eq=False)
class Input(Stored, tag="input"):
    """One column as training saw it. The `pooled` levels share the last of `levels`."""

    name: str
    kind: Kind
    had_missing: bool
    levels: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    low: float = np.nan
    high: float = np.nan

    @cached_property
    def codes(self) -> dict[str, int]:
        """The position of each level, by its exact spelling."""
        pooled = dict.fromkeys(self.pooled, len(self.levels) - 1)
        return pooled | {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    @cached_property
    def _loose(self) -> dict[str, str]:
        return loose_index(self.codes)

    def code(self, level: str) -> float:
        """Match exactly, then in spite of case and spaces where that is not ambiguous."""
        for spelling in (level, label_of(level.strip())):
            if spelling in self.codes:
                return self.codes[spelling]
        match = self._loose.get(loose_key(level))
        return UNKNOWN if match is None else self.codes[match]


@dataclass(frozen=True, eq=False)
class Encoder(Stored, tag="encoder"):
    inputs: tuple[Input, ...]

    @classmethod
    def learn(cls, table: Table) -> Self:
        lows, highs, missing = _extremes(table.values)
        inputs = []
        for position, column in enumerate(table.columns):
            had_missing = bool(missing[position])
            if column.kind == "number":
                low, high = float(lows[position]), float(highs[position])
                inputs.append(Input(column.name, "number", had_missing, low=low, high=high))
            else:
                learn = _learn_levels if column.kind == "category" else _learn_words
                inputs.append(learn(column, table.positions(position), had_missing))
        return cls(tuple(inputs))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(i.name, i.kind, i.levels) for i in self.inputs if i.kind != "text")

    @cached_property
    def texts(self) -> tuple[Column, ...]:
        return tuple(Column(i.name, i.kind, i.levels) for i in self.inputs if i.kind == "text")

    def encode(self, table: Table, *, overwrite: bool = False) -> Features:
        """Encode a table whose columns are the inputs, in order. Values are shared if unchanged.

        With `overwrite`, the table's own values may be recoded, which saves a copy of them.
        """
        dense = [p for p, known in enumerate(self.inputs) if known.kind != "text"]
        values = table.select(dense).values
        for target, position in enumerate(dense):
            known, column = self.inputs[position], table.columns[position]
            if known.levels != column.levels:
                values = values.copy() if values is table.values and not overwrite else values
                codes = np.array([*map(known.code, column.levels), np.nan])
                values[:, target] = codes[table.positions(position)]
        return Features(self.columns, values, self.texts, self._words(table))

    def _words(self, table: Table) -> Words | None:
        texts = [p for p, known in enumerate(self.inputs) if known.kind == "text"]
        if not texts:
            return None
        blocks = [
            self.inputs[p].vocabulary.count(table.columns[p].texts).matrix()[table.positions(p)]
            for p in texts
        ]
        missing = np.isnan(table.values[:, texts])
        return Words.from_matrix(sparse.hstack(blocks, format="csr"), missing)


def _commonest(counts: Integers, limit: int) -> Integers:
    seen = np.flatnonzero(counts)
    return np.sort(seen[np.argsort(-counts[seen], kind="stable")[:limit]])


def _learn_levels(column: Column, positions: Integers, had_missing: bool) -> Input:
    counts = np.bincount(positions, minlength=len(column.levels) + 1)[:-1]
    seen = np.flatnonzero(counts)
    if len(seen) <= MAX_LEVELS:
        return Input(column.name, "category", had_missing, tuple(column.levels[i] for i in seen))
    kept = _commonest(counts, MAX_LEVELS - 1)
    levels = (*(column.levels[i] for i in kept), POOLED_LEVEL)
    pooled = tuple(column.levels[i] for i in np.setdiff1d(seen, kept))
    return Input(column.name, "category", had_missing, levels, pooled)


def _learn_words(column: Column, positions: Integers, had_missing: bool) -> Input:
    tokens, counts = column.word_counts
    documents = np.bincount(counts[positions].indices, minlength=len(tokens))
    vocabulary = tuple(tokens[i] for i in _commonest(documents, MAX_WORDS))
    return Input(column.name, "text", had_missing, vocabulary)


@kernel((reads(np.float64, 2),))
def _extremes(values: Floats) -> tuple[Floats, Floats, Integers]:
    """Each column's least value, greatest value and count of missing cells, in one pass."""
    width = values.shape[1]
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    missing = np.zeros(width, np.int64)
    for row in range(len(values)):
        for column in range(width):
            value = values[row, column]
            lows[column] = value if value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]
            missing[column] += value != value
    return lows, highs, missing
