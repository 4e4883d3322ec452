"""Scores in order. One sort gives the counts at every threshold, and so every curve and the AUC."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Ranking:
    """`scores` holds the distinct scores, highest first.

    `tp[k]` and `fp[k]` are the weight of the positive and of the negative rows that have one of
    the first k scores. So they start at 0, and are one longer than `scores`.
    """

    scores: Floats
    tp: Floats
    fp: Floats

    @property
    def positives(self) -> float:
        return float(self.tp[-1])

    @property
    def negatives(self) -> float:
        return float(self.fp[-1])

    @property
    def has_both(self) -> bool:
        return self.positives > 0 and self.negatives > 0

    @cached_property
    def called(self) -> Floats:
        return self.tp + self.fp

    @cached_property
    def positives_at(self) -> Floats:
        return np.diff(self.tp)

    @cached_property
    def negatives_at(self) -> Floats:
        return np.diff(self.fp)

    @cached_property
    def positive_placements(self) -> Floats:
        """For each score, the share of negative rows that it beats. A tie counts half."""
        return 1 - (self.fp[:-1] + self.fp[1:]) / (2 * self.negatives)

    @cached_property
    def negative_placements(self) -> Floats:
        """For each score, the share of positive rows that beat it. A tie counts half."""
        return (self.tp[:-1] + self.tp[1:]) / (2 * self.positives)

    @cached_property
    def auc(self) -> float:
        """NaN unless both classes have rows."""
        if not self.has_both:
            return np.nan
        return min(
            1.0, sum_of_products(self.negatives_at, self.negative_placements) / self.negatives
        )

    def reaching(self, thresholds: Floats) -> Integers:
        """How many of the scores are at or above each threshold: an index into `tp` and `fp`."""
        return len(self.scores) - np.searchsorted(self.scores[::-1], thresholds)


class RowOrder:
    """One column's sort, kept so that its rows can be ranked under more than one weighting."""

    def __init__(self, scores: Floats) -> None:
        self._order = np.argsort(-scores)
        ordered = scores.take(self._order)
        self._ends = _run_ends(ordered)
        self._scores = ordered.take(self._ends)

    def rank(self, is_positive: Mask, weights: Floats | None) -> Ranking:
        hits = is_positive.take(self._order)
        if weights is None:
            return _count(self._scores, self._ends, hits)
        ordered = weights.take(self._order)
        tp, fp = np.cumsum(ordered * hits), np.cumsum(ordered * ~hits)
        return Ranking(self._scores, _from_zero(tp, self._ends), _from_zero(fp, self._ends))

    def placements(self, ranking: Ranking, is_positive: Mask) -> Floats:
        """For each row, the share of its pairs with the other class that are in the right order."""
        places = self._places
        return np.where(
            is_positive,
            ranking.positive_placements.take(places),
            ranking.negative_placements.take(places),
        )

    @cached_property
    def _places(self) -> Integers:
        places = np.empty(len(self._order), np.int64)
        places[self._order] = np.repeat(np.arange(len(self._ends)), np.diff(self._ends, prepend=-1))
        return places


def rank(is_positive: Mask, scores: Floats, weights: Floats | None = None) -> Ranking:
    if weights is not None or scores.min(initial=0) < 0:
        return RowOrder(scores).rank(is_positive, weights)
    # The bits of floats from 0 up sort as the floats do. Shifting out the sign makes room for the
    # class, and sorting values is several times faster than sorting an index.
    keys = scores.view(np.uint64) << np.uint64(1)
    keys |= is_positive
    keys.sort()
    hits = keys.astype(np.uint8)[::-1] & 1
    keys >>= np.uint64(1)
    ordered = keys.view(np.float64)[::-1]
    ends = _run_ends(ordered)
    distinct = ordered[ends]
    del keys, ordered
    return _count(distinct, ends, hits)


def auc(is_positive: Mask, scores: Floats, weights: Floats | None = None) -> float:
    """The chance that a positive row outscores a negative one; NaN without both classes.

    >>> auc(np.array([False, True, False, True]), np.array([0.1, 0.4, 0.4, 0.8]))
    0.875
    """
    return rank(is_positive, scores, weights).auc


def overall_auc(actual: Integers, probabilities: Floats, weights: Floats | None = None) -> float:
    """The AUC of two classes, or Hand and Till's over those of more classes that have rows."""
    if probabilities.shape[1] == 2:
        return auc(actual == 1, probabilities[:, 1], weights)
    present = np.flatnonzero(np.bincount(actual, weights))
    if len(present) < 2:
        return np.nan
    # Once all classes weigh alike, one against the rest is the mean of one against each other.
    balanced = shares_of_class(actual, weights)
    return float(np.mean([auc(actual == k, probabilities[:, k], balanced) for k in present]))


def shares_of_class(actual: Integers, weights: Floats | None) -> Floats:
    """Each row's share of the weight of its class."""
    totals = np.bincount(actual, weights)
    return (1.0 if weights is None else weights) / np.where(totals > 0, totals, 1).take(actual)


def sum_of_products(*vectors: Array) -> float:
    """Unlike BLAS, this adds in the same order on any number of threads."""
    return float(np.einsum(",".join("i" * len(vectors)) + "->", *vectors))


def _run_ends(ordered: Floats) -> Integers:
    """The last position of each run of equal values."""
    is_last = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[:-1], ordered[1:], out=is_last[:-1])
    return np.flatnonzero(is_last)


def _from_zero(running: Array, ends: Integers) -> Floats:
    totals = np.zeros(len(ends) + 1)
    totals[1:] = running.take(ends)
    return totals


def _count(scores: Floats, ends: Integers, hits: Array) -> Ranking:
    tp = _from_zero(np.cumsum(hits), ends)
    fp = 1 - tp
    fp[0] = 0
    fp[1:] += ends
    return Ranking(scores, tp, fp)
