"""Forward selection of terms, by Wilks' lambda or by Mahalanobis distance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from models.core.arrays import Floats
from models.gaussian.discriminant.covariance import TOLERANCE
from models.gaussian.discriminant.moments import Moments
from models.gaussian.variances import pooled_variances

Criterion = Literal["mahalanobis", "wilks"]


@dataclass(frozen=True)
class Step:
    """One term's entry. `wilks_lambda` and `least_d2` describe all the terms entered so far."""

    term: int
    f_to_enter: float
    df1: float
    df2: float
    p_to_enter: float
    wilks_lambda: float
    least_d2: float


def select_terms(
    moments: Moments, criterion: Criterion, p_to_enter: float, design_effects: Floats
) -> list[Step]:
    """Enter the best of the terms whose partial F, over its design effect, is significant."""
    candidates = np.flatnonzero(moments.varies)
    left = _Residuals(moments.select(candidates))
    steps: list[Step] = []
    df1, wilks = len(moments.sizes) - 1, 1.0
    while df1 and (df2 := moments.freedom - len(steps)) > 0:
        within, total = left.within_squares(), left.total.diagonal()
        f = np.maximum(total / within - 1, 0) * df2 / df1 / design_effects
        p = special.fdtrc(df1, df2, f)
        eligible = np.flatnonzero((total > left.least_total) & (p < p_to_enter))
        if not len(eligible):
            break
        merit = f if criterion == "wilks" else left.least_distances()
        term = int(eligible[merit[eligible].argmax()])
        wilks *= within[term] / total[term]
        separates = within[term] <= left.least_within[term]
        least_d2 = left.enter(term)
        test = (float(f[term]), df1, df2, float(p[term]))
        steps.append(Step(int(candidates[term]), *test, wilks, least_d2))
        if separates:
            break
    return steps


class _Residuals:
    """What is left of each term once the entered terms are regressed out of it."""

    def __init__(self, moments: Moments) -> None:
        self.freedom = moments.freedom
        squares = self.freedom * pooled_variances(
            moments.within.diagonal(), moments.total.diagonal(), self.freedom
        )
        self.within = moments.within.copy()
        np.fill_diagonal(self.within, squares)
        self.total = self.within + moments.between
        self.means = moments.means - moments.grand_mean
        self.least_within = TOLERANCE * squares
        self.least_total = TOLERANCE * self.total.diagonal()
        self.distances = np.zeros((len(self.means), len(self.means)))

    def within_squares(self) -> Floats:
        return np.maximum(self.within.diagonal(), self.least_within)

    def least_distances(self) -> Floats:
        """For each term, D² between the two closest classes if it entered."""
        variances = self.within_squares() / self.freedom
        least = np.full(len(variances), np.inf)
        for k in range(1, len(self.means)):
            gains = (self.means[:k] - self.means[k]) ** 2 / variances
            least = np.minimum(least, (self.distances[k, :k, None] + gains).min(axis=0))
        return least

    def enter(self, term: int) -> float:
        """Regress the term out of the rest. Returns D² between the two closest classes."""
        squares, means = self.within_squares()[term], self.means[:, term].copy()
        self.distances += (means[:, None] - means) ** 2 * self.freedom / squares
        slopes = self.within[term] / squares
        self.means -= np.outer(means, slopes)
        self.within -= np.outer(self.within[term], slopes)
        self.total -= np.outer(self.total[term], self.total[term] / self.total[term, term])
        return float(self.distances[np.triu_indices(len(means), 1)].min())
