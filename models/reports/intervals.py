"""How sure a figure is: DeLong's variance of the AUC, and Wilson's interval for a rate.

DeLong, DeLong and Clarke-Pearson (1988) write the variance in terms of each row's placement.
Summing those within a group before squaring makes a group of copies count once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import erfc, isfinite, sqrt
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from models.core.arrays import Floats, Integers, Mask
from models.reports.ranking import Ranking, RowOrder, shares_of_class, sum_of_products

Z_95 = 1.959963984540054
#: The spread of fewer groups is too uncertain for the normal distribution.
MANY_GROUPS = 50
#: At an AUC this many squared standard errors above 0.5, refitting adds half of what it does on
#: noise. Set by simulation.
_CLEAR_SIGNAL = 50

Interval = list[float] | None


@dataclass(frozen=True, eq=False)
class Units:
    """What the rows are worth as evidence: their weights, and the groups that count once."""

    weights: Floats | None = None
    groups: Integers | None = None

    @property
    def are_plain_rows(self) -> bool:
        return self.weights is None and self.groups is None

    def effective(self, among: Mask) -> float:
        """Kish's count of the equal, independent rows that the chosen ones are worth."""
        if self.are_plain_rows:
            return float(np.count_nonzero(among))
        sizes = self._by_group(np.where(among, 1.0 if self.weights is None else self.weights, 0.0))
        total = sizes.sum()
        return 1 / float(np.square(sizes / total).sum()) if total else 0.0

    @cached_property
    def few_groups(self) -> float | None:
        """Kish's count of the groups, where they are few and rows do share them."""
        if self.groups is None:
            return None
        sizes = np.bincount(self.groups)
        worth = len(self.groups) ** 2 / sum_of_products(sizes, sizes) if len(sizes) else np.inf
        return worth if worth < MANY_GROUPS and sizes.max() > 1 else None

    @property
    def quantile(self) -> float:
        """The standard errors on each side of a 95% interval: Student's t for few groups."""
        return Z_95 if self.few_groups is None else float(stdtrit(self._freedom, 0.975))

    def p_value(self, z: float) -> float:
        """Two-sided, and below 0.05 exactly where `z` passes `quantile`."""
        if self.few_groups is None:
            return two_sided_p(z)
        return 2 * float(stdtr(self._freedom, -abs(z)))

    @property
    def _freedom(self) -> float:
        return max(1.0, (self.few_groups or 0) - 1)

    def variance(self, placements: Floats, actual: Integers) -> float:
        """The variance of the sum of each class's mean placement. NaN if a class has one unit."""
        variance = self._between_units(placements, actual)
        if self.few_groups is None:
            return variance
        # A few groups can agree by luck, which must not make them surer than their rows.
        by_row = replace(self, groups=None).variance(placements, actual)
        return float(np.maximum(variance, by_row))

    def _between_units(self, placements: Floats, actual: Integers) -> float:
        shares = shares_of_class(actual, self.weights)
        counts = self.by_class(actual)
        if (counts == 1).any():
            return np.nan
        unbiased = np.sqrt(counts / np.maximum(counts - 1, 1))
        deviations = placements - np.bincount(actual, shares * placements).take(actual)
        influence = self._by_group(deviations * shares * unbiased.take(actual))
        return sum_of_products(influence, influence)

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, values).astype(float)

    def by_class(self, actual: Integers) -> Integers:
        """How many rows or groups with any weight each class has."""
        weighs: Any = slice(None) if self.weights is None else self.weights > 0
        width = int(actual.max()) + 1
        if self.groups is None:
            return np.bincount(actual[weighs], minlength=width)
        pairs = np.sort((self.groups.astype(np.int64) * width + actual)[weighs])
        return np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] % width, minlength=width)


def plain_variance(ranking: Ranking) -> float:
    """DeLong's variance where every row counts once, which needs only the counts by score."""
    if min(ranking.positives, ranking.negatives) < 2:
        return np.nan
    variance = 0.0
    for counts, placements, total in (
        (ranking.positives_at, ranking.positive_placements, ranking.positives),
        (ranking.negatives_at, ranking.negative_placements, ranking.negatives),
    ):
        deviations = placements - ranking.auc
        variance += sum_of_products(counts, deviations, deviations) / (total * (total - 1))
    return variance


def auc_variance(ranking: Ranking, order: RowOrder, is_positive: Mask, units: Units) -> float:
    if units.are_plain_rows:
        return plain_variance(ranking)
    if not ranking.has_both:
        return np.nan
    return units.variance(order.placements(ranking, is_positive), is_positive.astype(np.int64))


def symmetric_interval(
    estimate: float, variance: float, units: Units, bound: float = 0
) -> Interval:
    """A 95% interval, kept between `bound` and 1."""
    if not isfinite(variance):
        return None
    margin = units.quantile * sqrt(variance)
    return [max(float(bound), estimate - margin), min(1.0, estimate + margin)]


def refit_share(auc: float, variance: float) -> float:
    """What refitting adds to DeLong's variance, as a share of it.

    Each row helps to train the fits that score the others. On noise, that doubles the variance.
    It matters less as the signal grows clear, since the fits then hardly depend on any one row.
    """
    signal = max(auc - 0.5, 0) ** 2
    return 1 / (1 + signal / (_CLEAR_SIGNAL * variance)) if variance > 0 else float(not signal)


def refitted_interval(
    auc: float, hoped: float, variance: float, class_rows: Integers, units: Units
) -> Interval:
    """Wilson's interval for an AUC, which unlike a symmetric one stays honest near 1.

    Its upper end is that of an AUC of `hoped`. One imagined row of each class, placed at random,
    keeps a few rows that happen to be ranked well from making it narrow. Among many classes, those
    rows' errors partly cancel.
    """
    if not isfinite(variance):
        return None
    imagined = 2 * float(np.mean(1 / class_rows)) * sqrt(2 / len(class_rows))
    rows = (auc * (1 - auc) + imagined / 2) / (variance + imagined**2 / 3)
    rows *= (Z_95 / units.quantile) ** 2
    lower, upper = wilson_interval(auc, rows), wilson_interval(min(hoped, 1.0), rows)
    return lower and upper and [lower[0], upper[1]]


def wilson_interval(rate: float | None, rows: float) -> Interval:
    """Wilson's 95% score interval, which stays honest at a rate of 0 or 1."""
    if rate is None or not rows:
        return None
    pull = Z_95**2 / rows
    centre = (rate + pull / 2) / (1 + pull)
    margin = sqrt(pull * max(0.0, rate * (1 - rate)) + pull**2 / 4) / (1 + pull)
    return [max(0.0, min(rate, centre - margin)), min(1.0, max(rate, centre + margin))]


def two_sided_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))
