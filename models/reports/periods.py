"""The AUC of a time-ordered split, which must not gain from comparing one period with another.

Each period is scored by its own fit. Where a class grows commoner, later fits score it higher, and
pooling them ranks rows by their date: a skill that the one served model does not have.
"""

from math import isfinite

import numpy as np

from models.reports.delong import place
from models.reports.held_out import HeldOut


def auc_within_periods(held_out: HeldOut) -> tuple[float, float]:
    """The mean of the periods' AUCs, and its variance. NaN if no period has rows enough.

    As in van Elteren's test, a period of m positive and n negative rows weighs m n / (m + n).
    """
    assert held_out.folds is not None
    figures = []
    for fold in np.unique(held_out.folds):
        period = held_out.take(np.flatnonzero(held_out.folds == fold))
        placed = place(period.actual, period.predictions, period.positive, period.weights)
        if placed is None:
            continue
        variance = period.units.variance(placed.placements, period.actual)
        sizes = np.bincount(period.actual)
        if isfinite(variance):
            figures.append((placed.auc, variance, len(period) - sizes @ sizes / len(period)))
    if not figures:
        return np.nan, np.nan
    aucs, variances, weights = np.array(figures).T
    shares = weights / weights.sum()
    return float(shares @ aucs), float(np.square(shares) @ variances)
