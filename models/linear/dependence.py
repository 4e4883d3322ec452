"""Rows that are not independent draws of equal weight, and the tests that allow for that."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from models.core.arrays import Floats, Integers
from models.family import Sample
from models.linear.algebra import Cholesky, dependent_columns

#: With fewer clusters, a sandwich is too rough for any test.
FEWEST_CLUSTERS = 5
#: With so many clusters, and so many for each tested term, the sandwich's own error is ignored.
MANY_CLUSTERS, _CLUSTERS_A_TERM = 100, 30
#: Unequal clusters are still few if their sizes are worth fewer equal ones than this, unless
#: they are too many to hold. The largest alone would give far too few degrees of freedom.
_MANY_IN_EFFECT, _KEPT_CELLS = 60, 5_000_000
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
) -> tuple[Floats, Floats | None]:
    """T'T, where T has a row for each of the `units`: the total of its rows' `width` numbers.

    T itself comes too, if the units are few clusters, or few in effect.

    >>> crossed_totals(lambda rows: rows[:, None] + 1.0, np.array([1, 0, 1]), 3, 1)
    (array([[20.]]), array([[2.],
           [4.]]))
    """
    chunks = _totals(of_rows, np.arange(rows) if units is None else units, width)
    if units is not None and _are_few(np.bincount(units), width):
        totals = np.vstack(list(chunks))
        return totals.T @ totals, totals
    return sum((totals.T @ totals for totals in chunks), np.zeros((width, width))), None


def _are_few(sizes: Integers, width: int) -> bool:
    """Whether a variance may rest on few of these clusters. Each adds about its size squared."""
    shares = np.square(sizes, dtype=np.float64)
    are_unequal = shares.sum() ** 2 < _MANY_IN_EFFECT * np.square(shares).sum()
    return len(sizes) < MANY_CLUSTERS or (are_unequal and len(sizes) * width <= _KEPT_CELLS)


def _totals(of_rows: Callable[[Integers], Floats], units: Integers, width: int) -> Iterator[Floats]:
    order, step = np.argsort(units, kind="stable"), max(_CHUNK_CELLS // max(width, 1), 1000)
    carried, last = np.zeros((0, width)), -1
    for start in range(0, len(units), step):
        chunk = order[start : start + step]
        totals = np.add.reduceat(of_rows(chunk), np.flatnonzero(np.diff(units[chunk], prepend=-1)))
        # A chunk's last unit may go on in the next.
        if units[chunk[0]] == last:
            totals[:1] += carried
        else:
            yield carried
        yield totals[:-1]
        carried, last = totals[-1:], units[chunk[-1]]
    yield carried


def freedom_of(influences: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for each column's sum of squares over the clusters.

    It is the number of clusters that a variance rests on in effect, which is far below G - 1
    where a few of them are large or unusual.

    >>> freedom_of(np.array([[1.0, 3], [-1, -3], [1, 0], [-1, 0]])).tolist()
    [3.0, 2.0]
    """
    squares = np.square(influences / np.abs(influences).max(axis=0).clip(min=1e-300))
    effective: Floats = squares.sum(axis=0) ** 2 / np.square(squares).sum(axis=0).clip(min=1)
    return effective.clip(1, max(len(influences) - 1, 1))


def wald_chi_square(values: Floats, covariance: Floats) -> float:
    """NaN if the covariance has no inverse."""
    if not np.isfinite(covariance).all() or dependent_columns(covariance, _SINGULAR).any():
        return math.nan
    return float(values @ Cholesky(covariance).solve(values))


def joint_test(
    chi_square: float, terms: int, units: float, freedom: float = math.inf
) -> dict[str, Any]:
    """Wald's test. Few clusters get Hotelling's F (Korn and Graubard, 1990): for one term, a t.

    `freedom` is that of the terms' own variances, on average.

    >>> round(joint_test(1.96**2, 1, math.inf)["p_value"], 3), joint_test(9, 6, 6)["p_value"]
    (0.05, None)
    """
    if not terms or terms >= units or not math.isfinite(chi_square):
        return {"chi_square": None, "df": terms, "p_value": None}
    p_value = special.chdtrc(terms, chi_square)
    if math.isfinite(freedom) or units < max(MANY_CLUSTERS, _CLUSTERS_A_TERM * terms):
        f = chi_square / terms * (units - terms) / (units - 1)
        p_value = special.fdtrc(terms, min(units - terms, freedom), f)
    return {"chi_square": float(chi_square), "df": terms, "p_value": float(p_value)}
