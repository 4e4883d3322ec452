"""Caps on extreme numbers and flags for missing ones, applied alike in training and serving."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require
from models.data.table import Column, Features
from models.linear.extremes import Cap
from models.linear.terms import FLAG_LEVELS, gap_term


@dataclass(frozen=True, eq=False)
class Cleaning(Stored, tag="cleaning"):
    """Holds each column within `lows` and `highs`, and appends a flag for each one `flagged`.

    `columns` are those of the result.
    """

    columns: tuple[Column, ...]
    lows: Floats
    highs: Floats
    flagged: Integers

    @classmethod
    def of(cls, columns: tuple[Column, ...], caps: list[Cap], flagged: list[int]) -> Self:
        lows, highs = np.full(len(columns), -np.inf), np.full(len(columns), np.inf)
        for cap in caps:
            lows[cap.position], highs[cap.position] = cap.low, cap.high
        flags = (Column(gap_term(columns[p].name), "category", FLAG_LEVELS) for p in flagged)
        return cls((*columns, *flags), lows, highs, np.array(flagged, np.int64))

    def apply(self, features: Features) -> Features:
        values = np.empty((len(features.values), len(self.columns)))
        _clean.compiled(features.values, self.lows, self.highs, self.flagged, values)
        return Features(self.columns, values, features.texts, features.words)


@dataclass(frozen=True, eq=False)
class CleanedScorer(Scorer, tag="cleaned"):
    """`inner` was fitted on cleaned features."""

    cleaning: Cleaning
    inner: Scorer

    def predict(self, features: Features) -> Floats:
        return self.inner.predict(self.cleaning.apply(features))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        parts = self.inner.explain(self.cleaning.apply(features), explained, classes)
        flags = slice(len(features.columns), len(self.cleaning.columns))
        contributions = np.delete(parts.contributions, flags, axis=1)
        contributions[:, self.cleaning.flagged] += parts.contributions[:, flags]
        return replace(parts, contributions=contributions)

    def check(self, features: Features, outputs: int) -> None:
        cleaning, width = self.cleaning, len(features.columns)
        require(
            all(a.shape == (width,) and a.dtype == float for a in (cleaning.lows, cleaning.highs))
            and are_positions(cleaning.flagged, width)
            and cleaning.flagged.shape == (len(cleaning.columns) - width,),
            "its caps and gaps are not those of its columns",
        )
        is_category = [column.kind == "category" for column in features.columns]
        is_capped = (cleaning.lows > -np.inf) | (cleaning.highs < np.inf)
        require(not is_capped[is_category].any(), "it caps a category")
        require_same_levels(cleaning.columns, features)
        flags = cleaning.columns[width:]
        require(all(flag.levels == FLAG_LEVELS for flag in flags), "a flag has other levels")
        self.inner.check(cleaning.apply(features), outputs)


def are_positions(positions: Integers, count: int) -> bool:
    return positions.dtype == np.int64 and bool(((positions >= 0) & (positions < count)).all())


def require_same_levels(stored: tuple[Column, ...], features: Features) -> None:
    """Check that the `stored` columns begin with those of the features."""
    layouts = [[(c.kind, c.levels) for c in columns] for columns in (stored, features.columns)]
    require(layouts[0][: len(features.columns)] == layouts[1], "its columns have other levels")


_VECTOR = reads(np.float64)


@kernel(
    (reads(np.float64, 2), _VECTOR, _VECTOR, reads(np.int64), writes(np.float64, 2)), serving=True
)
def _clean(values: Floats, lows: Floats, highs: Floats, flagged: Integers, cleaned: Floats) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        for column in range(width):
            value = values[row, column]
            value = lows[column] if value < lows[column] else value
            cleaned[row, column] = highs[column] if value > highs[column] else value
        for flag in range(len(flagged)):
            value = values[row, flagged[flag]]
            cleaned[row, width + flag] = value != value
