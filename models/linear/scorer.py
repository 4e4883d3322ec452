"""Linear scores for each class, straight from features, and the softmax that follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numba
import numpy as np
from scipy import special

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, subroutine, writes
from models.core.stored import require
from models.data.table import Features
from models.data.text import Words
from models.linear.terms import Terms, level_slots, slot_count

#: No column moves a score further than this, so that sums of scores stay finite.
LARGEST_EFFECT = 1e290

_NO_WORDS = Words(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0), 0)


@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer, tag="linear"):
    """A class's score is its intercept plus the effects of the row's numbers, levels and words.

    A number's effect is `slopes[class, column] * (value - centres[column])`, where `fills`
    stands in for a missing value; a category's slopes are 0. `level_effects` has a row for each
    slot of each category (see `level_slots`), and a column's rows run from
    `level_starts[column]` to `level_starts[column + 1]`. `word_effects` has a row for each word,
    or none if text is not read. An intercept of minus infinity rules a class out.
    """

    intercepts: Floats
    slopes: Floats
    centres: Floats
    fills: Floats
    level_starts: Integers
    level_effects: Floats
    word_effects: Floats

    @classmethod
    def from_terms(
        cls,
        terms: Terms,
        intercepts: Floats,
        coefficients: Floats,
        word_coefficients: Floats | None = None,
    ) -> Self:
        """The scorer of `intercepts + terms.matrix(features) @ coefficients.T`.

        `coefficients` has shape (n_classes, n_terms), and `word_coefficients` (n_classes,
        n_words). Effects are stored as departures from the average training row.
        """
        classes, width = len(intercepts), len(terms.known)
        numbers = terms.is_number
        slopes, centres, fills = np.zeros((classes, width)), np.zeros(width), np.zeros(width)
        slopes[:, terms.columns[numbers]] = coefficients[:, numbers]
        centres[terms.columns[numbers]] = terms.means[numbers]
        fills[terms.columns[numbers]] = terms.fills[numbers]
        level_effects = [np.zeros((0, classes))]
        for position, known in enumerate(terms.known):
            if len(known):
                own = terms.of_column(position)
                departures = terms.coding(position) - terms.means[own]
                level_effects.append(departures @ coefficients[:, own].T)
        words = np.zeros((classes, 0)) if word_coefficients is None else word_coefficients
        return cls(
            intercepts + coefficients @ terms.means,
            slopes,
            centres,
            fills,
            np.cumsum([0, *map(len, terms.known)], dtype=np.int64),
            np.concatenate(level_effects),
            np.ascontiguousarray(words.T, np.float64),
        )

    def scores(self, features: Features) -> Floats:
        """Each class's score before the softmax, of shape (n_rows, n_classes)."""
        return self._run(features, False)

    def predict(self, features: Features) -> Floats:
        return self._run(features, True)

    def effects(self, features: Features) -> Floats:
        """Each column's part in each score, of shape (n_rows, len(features.names), n_classes)."""
        values, dense = features.values, len(features.columns)
        effects = np.zeros((len(values), len(features.names), len(self.intercepts)))
        with np.errstate(over="ignore"):
            departures = np.where(np.isnan(values), self.fills, values) - self.centres
        effects[:, :dense] = departures.clip(-self.limits, self.limits)[..., None] * self.slopes.T
        for position, column in enumerate(features.columns):
            if column.kind == "category":
                slots = level_slots(values[:, position], column)
                effects[:, position] = self.level_effects[self.level_starts[position] + slots]
        if len(self.word_effects) and features.words is not None:
            counts, start = features.words.matrix(), 0
            for position, text in enumerate(features.texts, dense):
                own = slice(start, start + len(text.levels))
                effects[:, position] = counts[:, own] @ self.word_effects[own]
                start = own.stop
        return effects

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        base, contributions = split_log_odds(self.intercepts, self.effects(features), explained)
        return Explanation("log_odds", base, contributions)

    def check(self, features: Features, outputs: int) -> None:
        width = len(features.columns)
        starts = np.cumsum([0, *map(slot_count, features.columns)])
        words = features.words.width if features.words and len(self.word_effects) else 0
        require(
            np.array_equal(self.level_starts, starts) and self.level_starts.dtype == np.int64,
            "its levels are not those of its columns",
        )
        for array, shape in (
            (np.maximum(self.intercepts, 0), (outputs,)),
            (self.slopes, (outputs, width)),
            (self.centres, (width,)),
            (self.fills, (width,)),
            (self.level_effects, (starts[-1], outputs)),
            (self.word_effects, (words, outputs)),
        ):
            fits = array.shape == shape and array.dtype == np.float64 and array.flags.c_contiguous
            require(fits and np.isfinite(array).all(), "its coefficients do not fit its columns")

    @cached_property
    def limits(self) -> Floats:
        """How far each number may lie from its centre before it counts as no further."""
        return LARGEST_EFFECT / np.abs(self.slopes).max(axis=0, initial=1e-17)

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        numbers = np.stack([self.fills, self.centres, self.limits])
        sloped = np.flatnonzero(self.slopes.any(axis=1))
        categories = np.flatnonzero(np.diff(self.level_starts))
        levels = (categories, self.level_starts, self.level_effects)
        return self.intercepts, numbers, sloped, self.slopes, *levels, self.word_effects

    def _run(self, features: Features, normalize: bool) -> Floats:
        values = features.values
        starts, indices, counts, *_ = features.words or _NO_WORDS
        scores = np.empty((len(values), len(self.intercepts)))
        _score.compiled(values, starts, indices, counts, *self._arrays, normalize, scores)
        return scores


def softmax(scores: Floats) -> Floats:
    """Turn each row of scores into probabilities. A row of minus infinity gets equal ones.

    >>> softmax(np.log([[0.1, 0.3]])).round(2).tolist()
    [[0.25, 0.75]]
    """
    probabilities = np.array(scores, np.float64, order="C")
    _softmax.compiled(probabilities)
    return probabilities


def split_log_odds(bases: Floats, effects: Floats, explained: Integers) -> tuple[Floats, Floats]:
    """Split log(p / (1 - p)) of each row's explained class into a base and a part a column.

    Scores are `bases + effects.sum(axis=1)`, with `effects` of shape (n_rows, n_columns,
    n_classes). If q is the softmax over the other classes, the log-odds are the class's own
    score, less the q-weighted mean of theirs, less the entropy of q. That is linear in the
    effects, and with two classes it is the plain difference of scores.
    """
    base, contrast = log_odds_contrast(bases, effects.sum(axis=1), explained)
    return base, np.einsum("rck,rk->rc", effects, contrast)


def log_odds_contrast(bases: Floats, moves: Floats, explained: Integers) -> tuple[Floats, Floats]:
    """For `split_log_odds`: each row's base, and the weight of each class's move from its base."""
    rows = np.arange(len(moves))
    bases = np.maximum(bases, -LARGEST_EFFECT)
    rivals = bases + moves
    rivals[rows, explained] = -np.inf
    shares = softmax(rivals)
    contrast = -shares
    contrast[rows, explained] = 1
    return (contrast * bases).sum(axis=1) - special.entr(shares).sum(axis=1), contrast


@subroutine
def _normalize(scores: Floats) -> None:
    for row in range(scores.shape[0]):
        highest, total = -np.inf, 0.0
        for k in range(scores.shape[1]):
            highest = max(highest, scores[row, k])
        for k in range(scores.shape[1]):
            scores[row, k] = 1.0 if scores[row, k] == highest else np.exp(scores[row, k] - highest)
            total += scores[row, k]
        for k in range(scores.shape[1]):
            scores[row, k] /= total


@kernel((writes(np.float64, 2),), serving=True)
def _softmax(scores: Floats) -> None:
    _normalize(scores)


_VECTOR, _MATRIX, _POSITIONS = reads(np.float64), reads(np.float64, 2), reads(np.int64)
_FEATURES = (_MATRIX, _POSITIONS, reads(np.int32), _VECTOR)
_MODEL = (_VECTOR, _MATRIX, _POSITIONS, _MATRIX, _POSITIONS, _POSITIONS, _MATRIX, _MATRIX)


@kernel(
    (*_FEATURES, *_MODEL, numba.boolean, writes(np.float64, 2)),
    serving=True,
    fastmath={"reassoc", "contract"},
)
def _score(
    values: Floats,
    word_starts: Integers,
    word_indices: Any,
    word_counts: Floats,
    intercepts: Floats,
    numbers: Floats,
    sloped: Integers,
    slopes: Floats,
    categories: Integers,
    level_starts: Integers,
    level_effects: Floats,
    word_effects: Floats,
    normalize: bool,
    scores: Floats,
) -> None:
    classes, departures = len(intercepts), np.empty(values.shape[1])
    for row in range(values.shape[0]):
        for k in range(classes):
            scores[row, k] = intercepts[k]
        for column in range(values.shape[1] if len(sloped) else 0):
            value, fill, limit = values[row, column], numbers[0, column], numbers[2, column]
            departure = (value if value == value else fill) - numbers[1, column]
            departures[column] = min(max(departure, -limit), limit)
        for k in sloped:
            total = 0.0
            for column in range(values.shape[1]):
                total += slopes[k, column] * departures[column]
            scores[row, k] += total
        for column in categories:
            value = values[row, column]
            missing = level_starts[column + 1] - 1
            slot = level_starts[column] + int(value) + 1 if value == value else missing
            for k in range(classes):
                scores[row, k] += level_effects[slot, k]
        if len(word_effects) and len(word_starts):
            for entry in range(word_starts[row], word_starts[row + 1]):
                for k in range(classes):
                    scores[row, k] += word_counts[entry] * word_effects[word_indices[entry], k]
    if normalize:
        _normalize(scores)
