"""Rows that are not independent draws of equal weight, and the tests that allow for that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from models.core.arrays import Floats, Integers
from models.family import Sample
from models.linear.algebra import Cholesky, dependent_columns

#: With fewer clusters, a sandwich is too rough for any test.
FEWEST_CLUSTERS = 5
#: With so many clusters for each tested term, the sandwich's own error is ignored.
MANY_CLUSTERS = 30
#: A sandwich in which one term follows this closely from the others supports no joint test.
_SINGULAR = 1e-12
_CHUNK_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class Dependence:
    """`clusters` are numbered from 0 without gaps. `copies` is how many rows each row counts."""

    clusters: Integers | None
    copies: Floats | None
    weighted: bool

    @classmethod
    def of(cls, sample: Sample, *, reweighted: bool = False) -> Self | None:
        """`None` where the textbook's errors hold. Classes may be `reweighted` after this."""
        copies = sample.weights if sample.counted else None
        weighted = reweighted or (sample.weights is not None and copies is None)
        clusters = None
        if sample.clusters is not None:
            distinct, numbered = np.unique(sample.clusters, return_inverse=True)
            if len(distinct) < (len(sample) if copies is None else copies.sum()):
                clusters = numbered
        return cls(clusters, copies, weighted) if weighted or clusters is not None else None

    @property
    def units(self) -> float:
        """How many clusters there are; infinity if each row is its own."""
        return math.inf if self.clusters is None else int(self.clusters.max()) + 1

    def correction(self, parameters: float) -> float:
        """Stata's and statsmodels' factor for a clustered sandwich: G/(G - 1) (n - 1)/(n - k)."""
        if self.clusters is None:
            return 1.0
        rows = len(self.clusters) if self.copies is None else float(self.copies.sum())
        if self.units < FEWEST_CLUSTERS or rows <= parameters:
            return math.nan
        return self.units / (self.units - 1) * (rows - 1) / (rows - parameters)


def crossed_totals(
    of_rows: Callable[[Integers], Floats], units: Integers | None, rows: int, width: int
) -> Floats:
    """T'T, where T has a row for each of the `units`: the total of its rows' `width` numbers.

    >>> crossed_totals(lambda rows: rows[:, None] + 1.0, np.array([1, 0, 1]), 3, 1).tolist()
    [[20.0]]
    """
    units = np.arange(rows) if units is None else units
    order, step = np.argsort(units, kind="stable"), max(_CHUNK_CELLS // max(width, 1), 1000)
    product, carried, last = np.zeros((width, width)), np.zeros(width), -1
    for start in range(0, rows, step):
        chunk = order[start : start + step]
        totals = np.add.reduceat(of_rows(chunk), np.flatnonzero(np.diff(units[chunk], prepend=-1)))
        # A chunk's last unit may go on in the next.
        if units[chunk[0]] == last:
            totals[0] += carried
        else:
            product += np.outer(carried, carried)
        product += totals[:-1].T @ totals[:-1]
        carried, last = totals[-1], units[chunk[-1]]
    return product + np.outer(carried, carried)


def wald_chi_square(values: Floats, covariance: Floats) -> float:
    """NaN if the covariance has no inverse."""
    if not np.isfinite(covariance).all() or dependent_columns(covariance, _SINGULAR).any():
        return math.nan
    return float(values @ Cholesky(covariance).solve(values))


def joint_test(chi_square: float, terms: int, units: float) -> dict[str, Any]:
    """Wald's test. Few clusters get Hotelling's F (Korn and Graubard, 1990): for one term, a t.

    >>> round(joint_test(1.96**2, 1, math.inf)["p_value"], 3), joint_test(9, 6, 6)["p_value"]
    (0.05, None)
    """
    if not terms or terms >= units or not math.isfinite(chi_square):
        return {"chi_square": None, "df": terms, "p_value": None}
    p_value = special.chdtrc(terms, chi_square)
    if units < MANY_CLUSTERS * terms:
        f = chi_square / terms * (units - terms) / (units - 1)
        p_value = special.fdtrc(terms, units - terms, f)
    return {"chi_square": float(chi_square), "df": terms, "p_value": float(p_value)}
