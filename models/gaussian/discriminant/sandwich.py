"""The uncertainty of the classes' means where rows are grouped or weighted."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from models.core.arrays import Floats, Integers
from models.gaussian.discriminant.groups import Measured
from models.linear.dependence import Dependence, crossed_totals, joint_test, wald_chi_square

#: With more means, their covariance is too large, and there are no tests.
MAX_MEANS = 1000


@dataclass(frozen=True, eq=False)
class MeanSandwich:
    """`covariance` is that of the `means`: shape (n_classes, n_terms, n_classes, n_terms)."""

    means: Floats
    covariance: Floats | None
    units: float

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

        products = crossed_totals(influences, dependence.clusters, len(sample), moments.means.size)
        covariance = products * dependence.correction(len(moments.means))
        return cls(moments.means, covariance.reshape(2 * moments.means.shape), dependence.units)

    def test(self, classes: Integers, terms: Integers) -> dict[str, Any]:
        """Wald's test that these classes have the same means in these terms, in an F's fields."""
        contrasts = np.diff(np.eye(len(classes)), axis=0)
        chi_square, df = math.nan, len(contrasts) * len(terms)
        if self.covariance is not None and df:
            own = self.covariance[np.ix_(classes, terms, classes, terms)]
            covariance = np.einsum("ak,kilj,bl->aibj", contrasts, own, contrasts, optimize=True)
            differences = contrasts @ self.means[np.ix_(classes, terms)]
            chi_square = wald_chi_square(differences.ravel(), covariance.reshape(df, df))
        p_value = joint_test(chi_square, df, self.units)["p_value"]
        if p_value is None:
            return {"f": None, "df1": None, "df2": None, "p_value": None}
        df2 = self.units - df if math.isfinite(self.units) else None
        return {"f": chi_square / df, "df1": df, "df2": df2, "p_value": p_value}
