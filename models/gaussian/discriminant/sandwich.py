"""The uncertainty of the classes' means where rows are grouped or weighted."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from models.core.arrays import Floats, Integers
from models.gaussian.discriminant.groups import Measured
from models.linear.dependence import (
    Dependence,
    crossed_totals,
    freedom_of,
    joint_test,
    wald_chi_square,
)

#: With more means, their covariance is too large, and there are no tests.
MAX_MEANS = 1000


@dataclass(frozen=True, eq=False)
class MeanSandwich:
    """`covariance` is that of the `means`: shape (n_classes, n_terms, n_classes, n_terms).

    Where clusters are few, `influences` holds each one's part in the means.
    """

    means: Floats
    covariance: Floats | None
    units: float
    influences: Floats | None = None

    @classmethod
    def of(cls, measured: Measured) -> Self | None:
        """`None` where the textbook's tests hold."""
        sample, moments = measured.sample, measured.moments
        if (dependence := Dependence.of(sample)) is None:
            return None
        if moments.means.size > MAX_MEANS:
            return cls(moments.means, None, dependence.units)
        shares = sample.row_weights() / moments.sizes[sample.target]

        def influences(rows: Integers) -> Floats:
            target, spread = sample.target[rows], np.zeros((len(rows), *moments.means.shape))
            deviations = measured.terms.matrix(sample.features.take(rows)) - moments.means[target]
            spread[np.arange(len(rows)), target] = deviations * shares[rows, None]
            return spread.reshape(len(rows), moments.means.size)

        means = moments.means
        products, totals = crossed_totals(influences, dependence.clusters, len(sample), means.size)
        covariance = products.reshape(2 * means.shape) * dependence.correction(len(means))
        parts = None if totals is None else totals.reshape(len(totals), *means.shape)
        return cls(means, covariance, dependence.units, parts)

    def test(self, classes: Integers, terms: Integers) -> dict[str, Any]:
        """Wald's test that these classes have the same means in these terms, in an F's fields."""
        contrasts = np.diff(np.eye(len(classes)), axis=0)
        chi_square, freedom, df = math.nan, math.inf, len(contrasts) * len(terms)
        if self.covariance is not None and df:
            own = self.covariance[np.ix_(classes, terms, classes, terms)]
            covariance = np.einsum("ak,kilj,bl->aibj", contrasts, own, contrasts, optimize=True)
            differences = contrasts @ self.means[np.ix_(classes, terms)]
            chi_square = wald_chi_square(differences.ravel(), covariance.reshape(df, df))
            if self.influences is not None:
                parts = contrasts @ self.influences[:, classes][..., terms]
                freedom = float(freedom_of(parts).mean())
        p_value = joint_test(chi_square, df, self.units, freedom)["p_value"]
        if p_value is None:
            return {"f": None, "df1": None, "df2": None, "p_value": None}
        df2 = min(self.units - df, freedom) if math.isfinite(self.units) else None
        return {"f": chi_square / df, "df1": df, "df2": df2, "p_value": p_value}
