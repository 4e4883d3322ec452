"""How sure a logistic fit's coefficients are: by its Hessian, or by a sandwich around that."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers, Mask
from models.linear.algebra import Cholesky
from models.linear.dependence import (
    Dependence,
    crossed_totals,
    freedom_of,
    joint_test,
    wald_chi_square,
)
from models.linear.design import Design
from models.linear.estimate import Estimate
from models.linear.likelihood import Likelihood
from models.linear.terms import Terms


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`errors` has a row for each class but the baseline, with NaN where none is meaningful.

    `freedom` holds each error's degrees of freedom, which are infinite unless clusters are few.
    `covariance` and the `inverse` Hessian are over the design's columns, one equation after
    another. `parameters` is their effective number, which a penalty lowers. `lone` marks the levels
    that have no test since they, or their reference, occur in one cluster only.
    """

    errors: Floats
    freedom: Floats
    lone: Mask
    units: float = math.inf
    parameters: float | None = None
    inverse: Floats | None = None
    covariance: Floats | None = None

    @classmethod
    def of(cls, estimate: Estimate, terms: Terms, dependence: Dependence | None) -> Self:
        likelihood, penalty = estimate.likelihood, estimate.penalty
        design, equations = likelihood.design, likelihood.equations
        errors = np.full((likelihood.classes - 1, design.tabular), np.nan)
        freedom, lone = np.full_like(errors, np.inf), np.zeros(design.tabular, bool)
        if penalty.lasso.any():
            chosen = np.count_nonzero(estimate.solution.coefficients, axis=0)
            parameters = float(np.minimum(chosen, len(errors)).sum())
            return cls(errors, freedom, lone, parameters=parameters)
        if (hessian := estimate.information) is None:
            return cls(errors, freedom, lone)
        free, ridge = penalty.free.ravel(), np.tile(penalty.ridge, equations)
        inverse = np.zeros_like(hessian)
        inverse[np.ix_(free, free)] = Cholesky((hessian + np.diag(ridge))[free][:, free]).inverse()
        parameters = float(free.sum() - ridge @ inverse.diagonal())
        covariance, testable = inverse, _testable(estimate)
        # The row of this matrix that gives the intercept in the columns' own units.
        intercept = design.to_original(np.eye(design.tabular))[:, 0]
        if dependence is not None and testable.any():
            meat, totals = _meat(likelihood, estimate.solution.coefficients, dependence)
            if totals is not None:
                influences = (totals @ inverse).reshape(len(totals), equations, -1)
                influences[..., 0] = influences @ intercept
                freedom = freedom_of(influences[:, -len(errors) :])
            covariance = inverse @ meat @ inverse
            covariance *= dependence.correction(int(penalty.kept.sum()) * len(errors))
            lone = _lone_levels(design, terms, dependence.clusters) & testable
        blocks = covariance.reshape(equations, design.tabular, equations, design.tabular)
        for row, k in enumerate(range(equations - len(errors), equations)):
            errors[row] = blocks[k, :, k].diagonal()
            errors[row, 0] = intercept @ blocks[k, :, k] @ intercept
        errors = np.sqrt(errors.clip(0))
        errors[:, design.dense] /= design.units
        errors[:, lone | ~testable] = np.nan
        units = math.inf if dependence is None else dependence.units
        return cls(errors, freedom, lone, units, parameters, inverse, covariance)

    def test(self, coefficients: Floats, places: Integers) -> dict[str, Any]:
        """That the testable columns among these `places` of the design have no effect."""
        equations, width = len(coefficients), self.errors.shape[1]
        places = places[np.isfinite(self.errors[0, places])]
        tested = (np.arange(equations)[-len(self.errors) :, None] * width + places).ravel()
        chi_square, freedom = math.nan, math.inf
        if self.covariance is not None and len(tested):
            own = self.covariance[np.ix_(tested, tested)]
            chi_square = wald_chi_square(coefficients.ravel()[tested], own)
            freedom = float(self.freedom[:, places].mean())
        return joint_test(chi_square, len(tested), self.units, freedom)


def _testable(estimate: Estimate) -> Mask:
    """Wald's test holds for the unpenalized terms of a fit that reached its maximum."""
    penalty = estimate.penalty
    testable = penalty.kept & (penalty.ridge == 0) & estimate.solution.converged
    for columns in estimate.concerned.values():
        testable &= ~columns
    if not estimate.concerned and penalty.ridge.any():
        testable[:] = False
    return testable


def _meat(
    likelihood: Likelihood, coefficients: Floats, dependence: Dependence
) -> tuple[Floats, Floats | None]:
    """The sum of products of each independent unit's part of the gradient, and the parts if few."""
    design = likelihood.design
    residuals = likelihood.residuals(likelihood.at(coefficients).fitted) * likelihood.row_weights()
    if dependence.clusters is None:
        if dependence.copies is not None:
            residuals /= np.sqrt(dependence.copies)
        if likelihood.equations == 1:
            return design.gram(residuals[0] ** 2), None
        return design.crossed(residuals, with_levels=True), None

    def gradients(rows: Integers) -> Floats:
        parts = [np.ones((len(rows), 1)), design.numbers[rows]]
        parts += [] if design.levels is None else [design.levels[rows].toarray()]
        return (residuals.T[rows, :, None] * np.hstack(parts)[:, None]).reshape(len(rows), -1)

    width = likelihood.equations * design.tabular
    return crossed_totals(gradients, dependence.clusters, len(design), width)


def _lone_levels(design: Design, terms: Terms, clusters: Integers | None) -> Mask:
    """A level's residuals add up to zero, so within one cluster they show no error at all."""
    lone = np.zeros(design.tabular, bool)
    if clusters is None or design.levels is None:
        return lone
    membership = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    counts, sizes = (membership @ design.levels).tocsc(), np.bincount(clusters)
    lone[design.dense.stop :] = np.diff(counts.indptr) < 2
    for position in np.unique(terms.columns[~terms.is_number]):
        places = design.places[terms.of_column(position)]
        if np.count_nonzero(counts[:, places - design.dense.stop].sum(axis=1) < sizes) < 2:
            lone[[0, *places]] = True
    return lone
