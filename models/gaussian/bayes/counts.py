"""The conditional tables that come from counting: categories, counts and words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.family import Sample
from models.gaussian.bayes.scorer import LEAST_PROBABILITY, present_texts
from models.gaussian.variances import refuse_overflow
from models.linear.scorer import LinearScorer
from models.linear.terms import level_slots, slot_count


@dataclass(frozen=True, eq=False)
class CountTables:
    """How often each outcome came in each class, as (n_classes, n_outcomes), and out of what.

    `choices` is the number of ways that one trial can end: the outcomes, or 2 where each outcome
    is a trial of its own.
    """

    counts: Floats
    trials: Floats
    choices: int

    @classmethod
    def exclusive(cls, counts: Floats) -> Self:
        return cls(counts, counts.sum(axis=1), counts.shape[1])

    def probabilities(self, laplace: float) -> Floats:
        """(count + laplace) / (trials + laplace * choices); uniform where that is 0 / 0."""
        smoothing = np.where(self.trials > 0, laplace, 1)[:, None]
        return (self.counts + smoothing) / (self.trials[:, None] + smoothing * self.choices)


@dataclass(frozen=True, eq=False)
class Tables:
    """`levels` has each category by position, and `amounts` covers the `amount_columns` as one."""

    levels: dict[int, CountTables]
    amount_columns: Integers
    amounts: CountTables
    words: list[CountTables]
    binary_words: bool

    @classmethod
    def count(cls, sample: Sample, amount_columns: Integers, *, binary_words: bool) -> Self:
        levels = {
            position: _count_levels(sample, position)
            for position, column in enumerate(sample.features.columns)
            if column.kind == "category"
        }
        amounts = _count_amounts(sample, amount_columns)
        return cls(
            levels, amount_columns, amounts, _count_words(sample, binary_words), binary_words
        )

    def scorer(
        self, sample: Sample, log_priors: Floats, laplace: float
    ) -> tuple[LinearScorer, Floats]:
        """The linear scorer, and each text's log likelihood when it has no words."""
        columns, classes = sample.features.columns, sample.outputs
        slopes = np.zeros((classes, len(columns)))
        slopes[:, self.amount_columns] = _log(self.amounts.probabilities(laplace))
        # The first and last slots, an unknown and a missing level, leave the column out.
        levels = [
            np.pad(_log(table.probabilities(laplace)).T, ((1, 1), (0, 0)))
            for table in self.levels.values()
        ]
        words, empty_texts = [], np.zeros((len(self.words), classes))
        for text, table in enumerate(self.words):
            probabilities = table.probabilities(laplace)
            absent = _log(1 - probabilities) if self.binary_words else np.zeros((classes, 1))
            words.append((_log(probabilities) - absent).T)
            empty_texts[text] = absent.sum(axis=1)
        scorer = LinearScorer(
            intercepts=log_priors,
            slopes=slopes,
            centres=np.zeros(len(columns)),
            fills=np.zeros(len(columns)),
            level_starts=np.cumsum([0, *map(slot_count, columns)], dtype=np.int64),
            level_effects=_stack(levels, classes),
            word_effects=_stack(words, classes),
        )
        return scorer, empty_texts


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _stack(blocks: list[Floats], classes: int) -> Floats:
    return np.ascontiguousarray(np.concatenate([np.zeros((0, classes)), *blocks]))


def _count_levels(sample: Sample, position: int) -> CountTables:
    column = sample.features.columns[position]
    slots = slot_count(column)
    cells = sample.target * slots + level_slots(sample.features.values[:, position], column)
    counts = np.bincount(cells, sample.weights, sample.outputs * slots).reshape(-1, slots)
    return CountTables.exclusive(counts[:, 1:-1].astype(np.float64))


def _count_amounts(sample: Sample, columns: Integers) -> CountTables:
    if not len(columns):
        return CountTables.exclusive(np.zeros((sample.outputs, 0)))
    names = [sample.features.columns[column].name for column in columns]
    values = np.nan_to_num(sample.features.values.take(columns, axis=1), copy=False)
    lowest = values.min(axis=0)
    if lowest.min() < 0:
        raise BadInput(
            "negative_count",
            f"`numbers: multinomial` reads numbers as counts, but `{names[lowest.argmin()]}` has "
            "negative values. Use `numbers: gaussian`, or exclude the column.",
        )
    counts = _membership(sample) @ values
    refuse_overflow((counts < 1e300).all(axis=0), names)
    return CountTables.exclusive(counts)


def _count_words(sample: Sample, binary: bool) -> list[CountTables]:
    if sample.features.words is None:
        return []
    membership = _membership(sample)
    counts = (membership @ sample.features.words.matrix()).toarray()
    ends = np.cumsum([len(text.levels) for text in sample.features.texts])
    blocks = np.split(counts, ends[:-1], axis=1)
    if binary:
        trials = membership @ present_texts(sample.features)
        return [CountTables(block, own, 2) for block, own in zip(blocks, trials.T, strict=True)]
    return [CountTables.exclusive(block) for block in blocks]


def _membership(sample: Sample) -> sparse.csr_array:
    """Each row's weight in its class, of shape (n_classes, n_rows)."""
    columns = (sample.row_weights(), sample.target, np.arange(len(sample) + 1))
    return sparse.csc_array(columns, shape=(sample.outputs, len(sample))).tocsr()
