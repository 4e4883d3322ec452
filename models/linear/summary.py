"""The tables of a logistic regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from models.core.arrays import Floats
from models.core.notice import Notice, listing
from models.linear.dependence import FEWEST_CLUSTERS, Dependence
from models.linear.diagnostics import confounding, diagnostic_notices, variance_inflation
from models.linear.estimate import Estimate
from models.linear.formula import Formula
from models.linear.inference import Uncertainty
from models.linear.regression import Regression, against_baseline
from models.linear.wald import wald
from models.reports.metrics import defined

TOP_WORDS = 20


def summarize(
    formula: Formula,
    regression: Regression,
    estimate: Estimate,
    coefficients: Floats,
    kind: str,
    dependence: Dependence | None,
) -> dict[str, Any]:
    """`coefficients` are the estimate's, with the intercepts moved to any stated priors."""
    likelihood, classes = regression.likelihood, regression.sample.classes
    contrasts = against_baseline(likelihood.design.to_original(coefficients))
    uncertainty = Uncertainty.of(estimate, formula.terms, dependence)
    inverse = uncertainty.inverse if likelihood.equations == 1 else None
    inflation = variance_inflation(formula, estimate, inverse)
    confounded = confounding(formula, regression, contrasts, uncertainty, dependence)
    notices = [
        *_untested(formula, estimate, uncertainty),
        *diagnostic_notices(inflation, confounded),
    ]
    return {
        "baseline": classes[regression.order[0]],
        "references": formula.references(),
        "knots": formula.knots(),
        "coefficients": list(
            _coefficient_rows(formula, regression, estimate, contrasts, uncertainty)
        ),
        "standard_errors": _kind_of_errors(dependence),
        "column_tests": list(_column_tests(formula, estimate, uncertainty)),
        "wald_test": uncertainty.test(estimate.solution.coefficients, likelihood.design.places),
        **_fit_figures(regression, estimate, uncertainty.parameters, dependence),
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


def _kind_of_errors(dependence: Dependence | None) -> dict[str, Any]:
    if dependence is None or dependence.clusters is None:
        return {"kind": "model" if dependence is None else "sandwich", "groups": None}
    return {"kind": "clustered", "groups": dependence.units}


def _untested(formula: Formula, estimate: Estimate, uncertainty: Uncertainty) -> Iterator[Notice]:
    lone = np.flatnonzero(uncertainty.lone[estimate.likelihood.design.places])
    if uncertainty.units < FEWEST_CLUSTERS:
        yield Notice(
            "not_tested",
            f"Standard errors need at least {FEWEST_CLUSTERS} values of `group`, and there are "
            f"{uncertainty.units}. If the groups are not a sample of many, use them as a feature.",
        )
    elif len(lone):
        names = listing([formula.terms.names[term] for term in lone])
        message = f"A level, or its reference, that occurs in only one group has no test: {names}."
        yield Notice("not_tested", message)


def _column_tests(
    formula: Formula, estimate: Estimate, uncertainty: Uncertainty
) -> Iterator[dict[str, Any]]:
    """For each column or interaction, all its terms at once; for a spline, also its bends alone."""
    coefficients, places = estimate.solution.coefficients, estimate.likelihood.design.places
    splines = formula.knots()
    for name, terms in formula.terms_by_owner().items():
        test = {"column": name, **uncertainty.test(coefficients, places[terms])}
        if name in splines:
            test["nonlinear"] = uncertainty.test(coefficients, places[formula.bends(name)])
        yield test


def _coefficient_rows(
    formula: Formula,
    regression: Regression,
    estimate: Estimate,
    contrasts: Floats,
    uncertainty: Uncertainty,
) -> Iterator[dict[str, Any]]:
    terms, penalty = regression.terms, estimate.penalty
    names = ["intercept", *terms.names]
    owners = [None, *map(formula.owner, range(len(terms)))]
    places = [0, *regression.likelihood.design.places]
    kept, penalized = penalty.kept, (penalty.ridge > 0) | (penalty.lasso > 0)
    for row, k in enumerate(regression.order[1:]):
        for name, owner, place in zip(names, owners, places, strict=True):
            status = "penalized" if penalized[place] else "estimated"
            value = contrasts[row, place] if kept[place] else np.nan
            yield {
                "term": name,
                "column": owner,
                "class": regression.sample.classes[k],
                **wald(value, uncertainty.errors[row, place], uncertainty.freedom[row, place]),
                "status": status if kept[place] else "dropped",
            }


def _fit_figures(
    regression: Regression,
    estimate: Estimate,
    parameters: float | None,
    dependence: Dependence | None,
) -> dict[str, Any]:
    """Only independent rows have a likelihood to test, and only unweighted ones an AIC."""
    likelihood = regression.likelihood
    rows, contrasts = len(likelihood.target), likelihood.classes - 1
    penalized = estimate.penalty.ridge.any() or estimate.penalty.lasso.any()
    # At an unpenalized maximum, the last tiny step did not change the loss.
    solution = estimate.solution
    deviance = 2 * (likelihood.at(solution.coefficients) if penalized else solution.point).loss
    null_deviance = 2 * likelihood.null_loss
    weighted, test = dependence is not None and dependence.weighted, None
    if parameters is not None and parameters > contrasts and not (penalized or dependence):
        gain, df = max(null_deviance - deviance, 0), int(parameters) - contrasts
        test = {"chi_square": gain, "df": df, "p_value": defined(special.chdtrc(df, gain))}
    return {
        "rows": rows,
        "deviance": deviance,
        "null_deviance": null_deviance,
        "log_likelihood": -deviance / 2,
        "parameters": parameters,
        "df_residual": None if parameters is None else rows * contrasts - parameters,
        "aic": None if parameters is None or weighted else deviance + 2 * parameters,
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
