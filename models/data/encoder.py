"""What training learns about each column, and the step from a table to features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numba
import numpy as np

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.labels import USUAL_MARKS, LevelIndex, label_of
from models.core.stored import Stored
from models.data.table import UNKNOWN, Column, Features, Kind, Table
from models.data.text import Words, tokenize
from models.data.vocabulary import Vocabulary

#: A category keeps this many levels, so that a level fits in a tree's one-byte bin.
MAX_LEVELS = 250
MAX_WORDS = 100_000
POOLED_LEVEL = "(other)"
#: The codes of pooled levels lie this far apart, above that of the level which they share.
POOLED_STEP = 2.0**-32


@dataclass(frozen=True, eq=False)
class Input(Stored, tag="input"):
    """One column as training saw it. The `pooled` levels share the last of `levels`.

    If it is `exact`, as an imported model's is, no other spelling stands for a level. A stored
    version that lacks `marks_are_gaps` has always scored `NA` as an unknown level, and still does.
    """

    name: str
    kind: Kind
    had_missing: bool
    levels: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    low: float = np.nan
    high: float = np.nan
    exact: bool = False
    marks_are_gaps: bool = False

    @cached_property
    def codes(self) -> dict[str, float]:
        """The code of each level, by its exact spelling."""
        last = len(self.levels) - 1
        pooled = {level: last + at * POOLED_STEP for at, level in enumerate(self.pooled, 1)}
        return pooled | {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels)

    @cached_property
    def _index(self) -> LevelIndex:
        return LevelIndex(self.codes)

    def code(self, level: str) -> float:
        """Match exactly, or else the one level that this spelling can only mean."""
        spelling = level if level in self.codes else label_of(level.strip())
        if spelling in self.codes:
            return self.codes[spelling]
        match = None if self.exact else self._index.find(level)
        return UNKNOWN if match is None else self.codes[match]

    def is_gap(self, mark: str) -> bool:
        """Whether a usual mark is a missing cell here: it is, unless training may have seen it."""
        if not self.marks_are_gaps:
            return False
        if self.kind == "text":
            return any(word not in self.codes for word in tokenize(mark))
        return self.code(mark) == UNKNOWN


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
                kind: Kind = "date" if column.is_date else "number"
                inputs.append(Input(column.name, kind, had_missing, low=low, high=high))
            else:
                learn = _learn_levels if column.kind == "category" else _learn_words
                known = learn(column, table.positions(position), had_missing)
                inputs.append(replace(known, marks_are_gaps=True))
        return cls(tuple(inputs))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column.of(i.name, i.kind, i.levels) for i in self.inputs if i.kind != "text")

    @cached_property
    def texts(self) -> tuple[Column, ...]:
        return tuple(Column(i.name, i.kind, i.levels) for i in self.inputs if i.kind == "text")

    def encode(self, table: Table, *, overwrite: bool = False) -> Features:
        """The one way from rows to features, for datasets, files and JSON alike.

        The table's columns are the inputs, in order. Its values are shared if unchanged; with
        `overwrite` they may be recoded in place, which saves a copy.
        """
        if table.columns is self.columns:
            return Features(self.columns, table.values)
        table = self.with_gaps(table)
        values, texts, dense = table.values, [], 0
        if self.texts:
            values = values.take(self._dense, axis=1)
        for position, (known, column) in enumerate(zip(self.inputs, table.columns, strict=True)):
            if known.kind == "text":
                texts.append(column.words(known.vocabulary, table, position))
                continue
            if known.levels is not column.levels and known.levels != column.levels:
                values = values.copy() if values is table.values and not overwrite else values
                _recode.compiled(values, dense, np.array([*map(known.code, column.levels)], float))
            dense += 1
        return Features(self.columns, values, self.texts, Words.join(texts) if texts else None)

    def with_gaps(self, table: Table) -> Table:
        """The table, or a copy in which marks such as `NA` that training never saw are missing."""
        columns, values = table.columns, table.values
        for position, known in self._marked:
            levels = columns[position].levels
            if levels is known.levels or USUAL_MARKS.isdisjoint(levels):
                continue
            if gaps := set(filter(known.is_gap, USUAL_MARKS.intersection(levels))):
                values = values.copy() if values is table.values else values
                is_gap = np.array([*(level in gaps for level in levels), False])
                values[is_gap[table.positions(position)], position] = np.nan
                plain = Column(known.name, known.kind, levels)  # `RequestTexts` would count them.
                columns = (*columns[:position], plain, *columns[position + 1 :])
        return table if values is table.values else Table(columns, values)

    @cached_property
    def _marked(self) -> list[tuple[int, Input]]:
        return [(at, known) for at, known in enumerate(self.inputs) if known.marks_are_gaps]

    @cached_property
    def _dense(self) -> Integers:
        return np.flatnonzero([known.kind != "text" for known in self.inputs])


@kernel((writes(np.float64, 2), numba.int64, writes(np.float64)), serving=True)
def _recode(values: Floats, column: int, codes: Floats) -> None:
    for row in range(len(values)):
        if values[row, column] == values[row, column]:
            values[row, column] = codes[int(values[row, column])]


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
