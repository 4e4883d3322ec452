"""Learns a sample's derived columns, and adds them to any rows that are scored later."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, repeat

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require
from models.data.table import Column, Features
from models.derived.calendar import WEEKDAY, WEEKDAYS, part_column, part_of, useful_parts
from models.derived.levels import learn_levels, slot_of
from models.derived.targets import Targets
from models.derived.words import WordScores, learn_words
from models.family import Context, Sample

#: Trees do well enough with sets of levels, until a category has more than this many.
PLAIN_LEVELS = 8
#: Keeps the seed of the folds apart from those of an ensemble's members.
_BRANCH = 2**32 - 3


@dataclass(frozen=True, eq=False)
class Derivation(Stored, tag="derivation"):
    """It gives `columns`: the features' own that are `kept`, then `dates`, `levels` and `texts`.

    `dates` pairs a column's position with a part of the calendar, and `levels` pairs one with a
    table of numbers for its levels. With no `columns`, it changes nothing.
    """

    columns: tuple[Column, ...] = ()
    kept: tuple[int, ...] = ()
    dates: tuple[tuple[int, int], ...] = ()
    levels: tuple[tuple[int, Floats], ...] = ()
    texts: tuple[WordScores, ...] = ()

    @property
    def saw_labels(self) -> bool:
        return bool(self.levels or self.texts)

    def apply(self, features: Features) -> Features:
        """The `features` with the derived columns, and without their texts."""
        if not self.columns:
            return features
        values = self._widen(features.values)
        if (words := features.words) is not None:
            first_word, start = 0, values.shape[1] - sum(scores.width for scores in self.texts)
            for text, scores in enumerate(self.texts):
                scores.fill(words, first_word, values, start)
                if words.missing is not None and np.count_nonzero(words.missing):
                    values[words.missing[:, text], start : start + scores.width] = np.nan
                first_word, start = first_word + len(scores.slots), start + scores.width
        return Features(self.columns, values)

    def wrap(self, scorer: Scorer) -> Scorer:
        """A scorer of the original features, from a `scorer` of what `apply` gives."""
        return DerivedScorer(self, scorer) if self.columns else scorer

    def sources(self, features: Features) -> Integers:
        """For each column that `apply` gives, its origin's place in the `features`' names."""
        own = len(features.columns)
        if not self.columns:
            return np.arange(own)
        sources = [*self.kept, *(position for position, _ in self.dates)]
        for position, table in self.levels:
            sources += [position] * table.shape[1]
        for text, scores in enumerate(self.texts):
            sources += [own + text] * scores.width
        return np.array(sources, np.int64)

    def text_outputs(self) -> Integers:
        """For each of the texts' columns, which come last, the output that it scores, or -1."""
        each = ([*range(len(scores.base)), -1] for scores in self.texts)
        return np.array([output for outputs in each for output in outputs], np.int64)

    def by_source(self, amounts: Floats, features: Features) -> Floats:
        """Sum the last axis of `amounts` into one entry for each of the `features`' names."""
        if not self.columns:
            return amounts
        sums = np.zeros((*amounts.shape[:-1], len(features.names)))
        np.add.at(sums.T, self.sources(features), amounts.T)
        return sums

    def check(self, features: Features) -> None:
        """Raise `DamagedArtifact` unless it is safe to apply to such `features`."""
        own = len(features.columns)
        read = [*self.kept, *(at for at, _ in (*self.dates, *self.levels))]
        require(all(0 <= at < own for at in read), "it lacks a column")
        require(all(table.ndim == 2 and table.size for _, table in self.levels), "it lacks levels")
        require(len(self.texts) == len(features.texts), "its texts differ")
        for scores, text in zip(self.texts, features.texts, strict=True):
            scores.check(len(text.levels))
        require(len(self.sources(features)) == len(self.columns), "its columns differ")
        require(all(features.columns[at].is_date for at, _ in self.dates), "it lacks a date")
        for column, levels in zip(self.columns, self._levels_needed(features), strict=False):
            is_safe = column.kind != "category" or len(column.levels) >= levels
            require(is_safe, "a column has other levels than it is given")

    def _levels_needed(self, features: Features) -> Iterator[float]:
        """The fewest levels that a category in each place must have. A number may be any code."""
        for column in (features.columns[at] for at in self.kept):
            yield len(column.levels) if column.kind == "category" else np.inf
        for _, part in self.dates:
            yield len(WEEKDAYS) if part == WEEKDAY else np.inf
        for _, table in self.levels:
            yield from np.where((table >= 0).all(axis=0), table.max(axis=0) + 1, np.inf)
        yield from repeat(np.inf)

    def _widen(self, values: Floats) -> Floats:
        """A copy with room for every derived column. Those of dates and levels are filled in."""
        wide = np.empty((len(values), len(self.columns)))
        _fill.compiled(values, *self._packed, wide)
        return wide

    @cached_property
    def _packed(self) -> tuple[Integers, Integers, Integers, Floats]:
        """The kept columns; the dates; each table's column, start and shape; and all tables."""
        starts = accumulate((table.size for _, table in self.levels), initial=0)
        layout = [
            (at, s, *table.shape) for (at, table), s in zip(self.levels, starts, strict=False)
        ]
        return (
            np.array(self.kept, np.int64),
            np.array(self.dates, np.int64).reshape(-1, 2),
            np.array(layout, np.int64).reshape(-1, 4),
            np.concatenate([np.empty(0), *(table.ravel() for _, table in self.levels)]),
        )


@dataclass(frozen=True, eq=False)
class DerivedScorer(Scorer, tag="derived_scorer"):
    """What a derived column contributes is credited to the column that it came from."""

    derivation: Derivation
    scorer: Scorer

    def predict(self, features: Features) -> Floats:
        return self.scorer.predict(self.derivation.apply(features))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        parts = self.scorer.explain(self.derivation.apply(features), explained, classes)
        contributions = self.derivation.by_source(parts.contributions, features)
        return replace(parts, contributions=contributions)

    def check(self, features: Features, outputs: int) -> None:
        require(isinstance(self.derivation, Derivation), "it holds no derived columns")
        self.derivation.check(features)
        self.scorer.check(self.derivation.apply(features), outputs)


def learns_from_labels(columns: Iterable[Column], plain_levels: int = PLAIN_LEVELS) -> bool:
    """Whether `derive` may give these columns, encoded or not, any score that labels went into."""
    return any(c.kind == "text" or len(c.levels) > plain_levels for c in columns)


def derive(
    sample: Sample, context: Context, plain_levels: int = PLAIN_LEVELS
) -> tuple[Derivation, Sample]:
    """What makes the columns of later rows, and the `sample` with those columns, made out of fold.

    A category of at most `plain_levels` levels stays as it is. `context` gives the folds' seed.
    The other rows' cells hold each row's label, so rows to test on must not be in the `sample`.
    """
    features = sample.features
    dates = tuple(
        (at, part)
        for at, column in enumerate(features.columns)
        if column.is_date
        for part in useful_parts(features.values[:, at])
    )
    many = [at for at, column in enumerate(features.columns) if len(column.levels) > plain_levels]
    if not (dates or many or features.texts):
        return Derivation(), sample
    # Sets of many levels overfit, but a few scores cannot stand in for them among many classes.
    replaced = set(many) if sample.outputs <= 2 else set()
    kept = tuple(at for at in range(len(features.columns)) if at not in replaced)
    columns = [features.columns[at] for at in kept]
    columns += [part_column(features.columns[at].name, part) for at, part in dates]
    blocks = [Derivation(tuple(columns), kept, dates)._widen(features.values)]
    seed = context.branch(_BRANCH).seed
    targets, levels, texts, first_word = Targets.of(sample, seed), [], [], 0
    for at in many:
        learned = learn_levels(features.columns[at].name, features.values[:, at].copy(), targets)
        columns += map(Column, learned.names)
        levels.append((at, learned.table))
        blocks.append(learned.cells)
    for at, text in enumerate(features.texts):
        words = features.words
        assert words is not None
        scores, cells = learn_words(words, first_word, len(text.levels), targets, seed)
        if words.missing is not None:
            cells[words.missing[:, at]] = np.nan
        columns += map(Column, [*targets.score_names(text.name), f"length({text.name})"])
        texts.append(scores)
        blocks.append(cells)
        first_word += len(text.levels)
    derivation = Derivation(tuple(columns), kept, dates, tuple(levels), tuple(texts))
    return derivation, replace(sample, features=Features(derivation.columns, np.hstack(blocks)))


@kernel(
    (reads(float, 2), reads(np.int64), *[reads(np.int64, 2)] * 2, reads(float), writes(float, 2)),
    serving=True,
)
def _fill(
    values: Floats, kept: Integers, dates: Integers, layout: Integers, tables: Floats, wide: Floats
) -> None:
    for row in range(len(values)):
        for column in range(len(kept)):
            wide[row, column] = values[row, np.uint64(kept[column])]
        at = len(kept)
        for date in range(len(dates)):
            wide[row, at] = part_of(values[row, dates[date, 0]], dates[date, 1])
            at += 1
        for table in range(len(layout)):
            slot, width = slot_of(values[row, layout[table, 0]]), layout[table, 3]
            # A level that had no rows is as an unknown one, whose slot is the first.
            start = layout[table, 1] + width * (slot if 0 <= slot < layout[table, 2] else 0)
            for offset in range(width):
                wide[row, at + offset] = tables[start + offset]
            at += width
