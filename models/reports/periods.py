"""The AUC of a time-ordered split, which must not gain from comparing one period with another.

Each period is scored by its own fit. Where a class grows commoner, later fits score it higher, and
pooling them ranks rows by their date: a skill that the one served model does not have.
"""

from math import isfinite
from typing import NamedTuple

import numpy as np

from models.reports.curves import average_precision, kolmogorov_smirnov
from models.reports.delong import place
from models.reports.held_out import HeldOut
from models.reports.ranking import rank


class WithinPeriods(NamedTuple):
    """`others` holds the other figures that rank the rows of two classes."""

    auc: float
    variance: float
    others: dict[str, float]


def within_periods(held_out: HeldOut) -> WithinPeriods | None:
    """The means of the periods' own figures. `None` if no period has rows enough.

    As in van Elteren's test, a period of m positive and n negative rows weighs m n / (m + n).
    """
    assert held_out.folds is not None
    figures, others = [], []
    for fold in np.unique(held_out.folds):
        period = held_out.take(np.flatnonzero(held_out.folds == fold))
        placed = place(period.actual, period.predictions, period.positive, period.weights)
        if placed is None:
            continue
        variance = period.units.variance(placed.placements, period.actual)
        sizes = np.bincount(period.actual)
        if isfinite(variance):
            figures.append((placed.auc, variance, len(period) - sizes @ sizes / len(period)))
            others.append(_others(period))
    if not figures:
        return None
    aucs, variances, weights = np.array(figures).T
    shares = weights / weights.sum()
    means = {name: float(shares @ np.array([one[name] for one in others])) for name in others[0]}
    return WithinPeriods(float(shares @ aucs), float(np.square(shares) @ variances), means)


def _others(period: HeldOut) -> dict[str, float | None]:
    if period.positive is None:
        return {}
    scores = period.predictions[:, period.positive]
    ranking = rank(period.actual == period.positive, scores, period.weights)
    return {"ks": kolmogorov_smirnov(ranking), "average_precision": average_precision(ranking)}
