"""The tables of a logistic regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from models.core.arrays import Floats, Mask
from models.linear.algebra import Cholesky
from models.linear.diagnostics import confounding, diagnostic_notices, variance_inflation
from models.linear.estimate import Estimate
from models.linear.regression import Regression
from models.linear.wald import wald
from models.reports.metrics import defined

TOP_WORDS = 20


def summarize(
    regression: Regression, estimate: Estimate, coefficients: Floats, kind: str
) -> dict[str, Any]:
    """`coefficients` are the estimate's, with the intercepts moved to any stated priors."""
    likelihood, classes = regression.likelihood, regression.sample.classes
    original = likelihood.design.to_original(coefficients)
    contrasts = original[1:] - original[0] if len(original) > 1 else original
    uncertainty = _Uncertainty.of(regression, estimate)
    rows = list(_coefficient_rows(regression, estimate, contrasts, uncertainty.errors))
    inflation = variance_inflation(regression, estimate, uncertainty.covariance)
    confounded = confounding(regression, contrasts, uncertainty.errors)
    notices = diagnostic_notices(inflation, confounded)
    return {
        "baseline": classes[regression.order[0]],
        "coefficients": rows,
        **_fit_figures(regression, estimate, uncertainty.parameters),
        "converged": estimate.solution.converged,
        "penalty": {
            "kind": kind if kind != "auto" else "l2" if estimate.concerned else "none",
            "strength": estimate.strength,
            "reasons": list(estimate.concerned),
            "path": [trial._asdict() for trial in estimate.trials],
        },
        "variance_inflation": inflation,
        "confounding": confounded,
        "words": list(_telling_words(regression, contrasts)),
        "warnings": [notice.to_json() for notice in notices],
    }


@dataclass(frozen=True, eq=False)
class _Uncertainty:
    """`errors` has a row for each class but the baseline, with NaN where none is meaningful.

    `covariance` is over the design's columns, for two classes only. `parameters` is their
    effective number, which a penalty lowers.
    """

    errors: Floats
    covariance: Floats | None = None
    parameters: float | None = None

    @classmethod
    def of(cls, regression: Regression, estimate: Estimate) -> "_Uncertainty":
        likelihood, penalty = regression.likelihood, estimate.penalty
        design, equations = likelihood.design, likelihood.equations
        errors = np.full((likelihood.classes - 1, design.tabular), np.nan)
        if penalty.lasso.any():
            chosen = np.count_nonzero(estimate.solution.coefficients, axis=0)
            return cls(errors, None, float(np.minimum(chosen, likelihood.classes - 1).sum()))
        if (hessian := estimate.information) is None:
            return cls(errors)
        free, ridge = penalty.free.ravel(), np.tile(penalty.ridge, equations)
        covariance = np.zeros_like(hessian)
        covariance[np.ix_(free, free)] = Cholesky(
            (hessian + np.diag(ridge))[free][:, free]
        ).inverse()
        # The row of this matrix that gives the intercept in the columns' own units.
        intercept = design.to_original(np.eye(design.tabular))[:, 0]
        blocks = covariance.reshape(equations, design.tabular, equations, design.tabular)
        for row, k in enumerate(range(equations - len(errors), equations)):
            errors[row] = np.sqrt(blocks[k, :, k].diagonal())
            errors[row, 0] = np.sqrt(intercept @ blocks[k, :, k] @ intercept)
        errors[:, design.dense] /= design.units
        errors[:, ~_testable(estimate)] = np.nan
        parameters = float(free.sum() - ridge @ covariance.diagonal())
        return cls(errors, covariance if equations == 1 else None, parameters)


def _testable(estimate: Estimate) -> Mask:
    """Wald's test holds for the unpenalized terms of a fit that reached its maximum."""
    penalty = estimate.penalty
    testable = penalty.kept & (penalty.ridge == 0) & estimate.solution.converged
    for columns in estimate.concerned.values():
        testable &= ~columns
    if not estimate.concerned and penalty.ridge.any():
        testable[:] = False
    return testable


def _coefficient_rows(
    regression: Regression, estimate: Estimate, contrasts: Floats, errors: Floats
) -> Iterator[dict[str, Any]]:
    terms, penalty = regression.terms, estimate.penalty
    names = ["intercept", *terms.names]
    owners = [None, *map(regression.column_name, range(len(terms)))]
    places = [0, *regression.likelihood.design.places]
    kept, penalized = penalty.kept, (penalty.ridge > 0) | (penalty.lasso > 0)
    for row, k in enumerate(regression.order[1:]):
        for name, owner, place in zip(names, owners, places, strict=True):
            status = "penalized" if penalized[place] else "estimated"
            yield {
                "term": name,
                "column": owner,
                "class": regression.sample.classes[k],
                **wald(contrasts[row, place] if kept[place] else np.nan, errors[row, place]),
                "status": status if kept[place] else "dropped",
            }


def _fit_figures(
    regression: Regression, estimate: Estimate, parameters: float | None
) -> dict[str, Any]:
    likelihood = regression.likelihood
    rows, contrasts = len(likelihood.target), likelihood.classes - 1
    penalized = estimate.penalty.ridge.any() or estimate.penalty.lasso.any()
    # At an unpenalized maximum, the last tiny step did not change the loss.
    solution = estimate.solution
    deviance = 2 * (likelihood.at(solution.coefficients) if penalized else solution.point).loss
    null_deviance = 2 * likelihood.null_loss
    test = None
    if parameters is not None and parameters > contrasts and not penalized:
        gain, df = max(null_deviance - deviance, 0), int(parameters) - contrasts
        test = {"chi_square": gain, "df": df, "p_value": defined(special.chdtrc(df, gain))}
    return {
        "rows": rows,
        "deviance": deviance,
        "null_deviance": null_deviance,
        "log_likelihood": -deviance / 2,
        "parameters": parameters,
        "df_residual": None if parameters is None else rows * contrasts - parameters,
        "aic": None if parameters is None else deviance + 2 * parameters,
        "likelihood_ratio_test": test,
    }


def _telling_words(regression: Regression, contrasts: Floats) -> Iterator[dict[str, Any]]:
    """For each text and class, the words that raise its odds most and that lower them most."""
    start = regression.likelihood.design.tabular
    for text in regression.sample.features.texts:
        own = contrasts[:, start : start + len(text.levels)]
        start += len(text.levels)
        for estimates, k in zip(own, regression.order[1:], strict=True):
            ranked = np.argsort(-estimates, kind="stable")
            if len(ranked) > 2 * TOP_WORDS:
                ranked = np.concatenate([ranked[:TOP_WORDS], ranked[-TOP_WORDS:]])
            for word in ranked[estimates[ranked] != 0]:
                figures = wald(estimates[word], np.nan)
                yield {
                    "column": text.name,
                    "class": regression.sample.classes[k],
                    "word": text.levels[word],
                    "estimate": figures["estimate"],
                    "odds_ratio": figures["odds_ratio"],
                }
