"""How sure a figure is: DeLong's variance of the AUC, and Wilson's interval for a rate.

DeLong, DeLong and Clarke-Pearson (1988) write the variance in terms of each row's placement.
Summing those within a group before squaring makes a group of copies count once.
"""

from dataclasses import dataclass
from math import erfc, isfinite, sqrt

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.reports.ranking import Ranking, RowOrder, shares_of_class, sum_of_products

Z_95 = 1.959963984540054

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

    def variance(self, placements: Floats, actual: Integers) -> float:
        """The variance of the sum of each class's mean placement. NaN if a class has one unit."""
        shares = shares_of_class(actual, self.weights)
        counts = self._count_by_class(actual, shares > 0)
        if (counts == 1).any():
            return np.nan
        unbiased = np.sqrt(counts / np.maximum(counts - 1, 1))
        deviations = placements - np.bincount(actual, shares * placements).take(actual)
        influence = self._by_group(deviations * shares * unbiased.take(actual))
        return sum_of_products(influence, influence)

    def _by_group(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, values).astype(float)

    def _count_by_class(self, actual: Integers, weighs: Mask) -> Integers:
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


def normal_interval(estimate: float, variance: float, bound: float = 0.0) -> Interval:
    """A 95% interval, kept between `bound` and 1."""
    if not isfinite(variance):
        return None
    margin = Z_95 * sqrt(variance)
    return [max(bound, estimate - margin), min(1.0, estimate + margin)]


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
