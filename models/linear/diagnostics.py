"""Two reasons to distrust a coefficient: collinearity and confounding."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from models.core.arrays import Floats
from models.core.notice import Notice, listing
from models.linear.algebra import Cholesky
from models.linear.estimate import Estimate
from models.linear.hessian import Penalty, fits_hessian
from models.linear.likelihood import Likelihood
from models.linear.regression import Regression
from models.linear.solver import solve
from models.linear.strength import spreads
from models.linear.wald import wald
from models.reports.intervals import Z_95
from models.reports.metrics import defined

HIGH_INFLATION = 5
#: Each listed reversal costs a fit, so only the clearest are listed.
MAX_REVERSALS = 20


def variance_inflation(
    regression: Regression, estimate: Estimate, covariance: Floats | None
) -> list[dict[str, Any]]:
    """Fox and Monette's (1992) generalized factor for each column: for one term, the usual one.

    It comes from the coefficients' `covariance` where that is given and no number is penalized,
    as in R's `car::vif`, and otherwise from the terms' own correlations.
    """
    likelihood, design = regression.likelihood, regression.likelihood.design
    used = estimate.penalty.kept[: design.tabular]
    if not fits_hessian(likelihood) or used.sum() > len(design):
        return []
    if covariance is None or estimate.penalty.ridge[design.dense].any():
        covariance = np.zeros((design.tabular, design.tabular))
        gram = design.gram(likelihood.row_weights())
        covariance[np.ix_(used, used)] = Cholesky(gram[np.ix_(used, used)]).inverse()
    used[0] = False
    if not used.any():
        return []
    precision = np.zeros_like(covariance)
    precision[np.ix_(used, used)] = Cholesky(covariance[np.ix_(used, used)]).inverse()
    factors = []
    for position, column in enumerate(regression.sample.features.columns):
        places = design.places[regression.terms.of_column(position)]
        if df := int(used[places].sum()):
            own = np.ix_(places[used[places]], places[used[places]])
            log_factor = (
                np.linalg.slogdet(covariance[own])[1] + np.linalg.slogdet(precision[own])[1]
            )
            per_term = float(np.exp(log_factor / df))
            factors.append(
                {
                    "column": column.name,
                    "vif": defined(np.exp(min(log_factor, 700))),
                    "df": df,
                    "vif_per_term": defined(per_term),
                    "high": per_term > HIGH_INFLATION,
                }
            )
    return factors


def confounding(regression: Regression, contrasts: Floats, errors: Floats) -> list[dict[str, Any]]:
    """Terms whose sign with only their column in the model is not their sign in the full one.

    A reversal that neither model can tell from zero is noise, and is left out.
    """
    if len(np.unique(regression.terms.columns)) + len(regression.sample.features.texts) < 2:
        return []
    likelihood, design = regression.likelihood, regression.likelihood.design
    full = contrasts[:, : design.tabular]
    alone, alone_errors = _alone(regression)
    with np.errstate(divide="ignore", invalid="ignore"):
        z_alone, z_full = np.abs(alone / alone_errors), np.abs(full / errors)
    clarity = np.where(np.sign(alone) * np.sign(full) < 0, np.fmax(z_alone, z_full), 0)
    ranked = np.argsort(-np.nan_to_num(clarity), axis=None, kind="stable")[:MAX_REVERSALS]
    refits: dict[int, tuple[Floats, Floats]] = {}
    reversals = []
    for row, place in zip(*np.unravel_index(ranked, full.shape), strict=True):
        if not clarity[row, place] > Z_95:
            break
        single = wald(alone[row, place], alone_errors[row, place])
        if place < design.dense.stop:
            if place not in refits:
                refits[place] = _fit_number(likelihood, place - 1)
            single = wald(*(figures[row] for figures in refits[place]))
        joint, term = wald(full[row, place], errors[row, place]), regression.term_at(place)
        p_values = single["p_value"], joint["p_value"]
        reversals.append(
            {
                "term": regression.terms.names[term],
                "column": regression.column_name(term),
                "class": regression.sample.classes[regression.order[row + 1]],
                "estimate": joint["estimate"],
                "p_value": joint["p_value"],
                "estimate_alone": single["estimate"],
                "p_value_alone": single["p_value"],
                "significant": all(p is not None and p < 0.05 for p in p_values),
            }
        )
    return reversals


def diagnostic_notices(
    inflation: list[dict[str, Any]], reversals: list[dict[str, Any]]
) -> Iterator[Notice]:
    if inflated := [factor["column"] for factor in inflation if factor["high"]]:
        yield Notice(
            "collinearity",
            f"Other columns nearly determine {listing(inflated)} (variance inflation above "
            f"{HIGH_INFLATION}). Predictions do not suffer, but these coefficients are unstable.",
        )
    clear = {entry["term"]: entry["column"] for entry in reversals if entry["significant"]}
    for term, column in clear.items():
        yield Notice(
            "confounding",
            f"`{term}` has one sign alone and the other in the full model. Its coefficient "
            "compares only rows that are alike in the other columns.",
            column,
        )


def _alone(regression: Regression) -> tuple[Floats, Floats]:
    """Each term's effect in a model of its column alone, and a standard error, without fitting.

    For a level, this is its log odds ratio. For a number it is the difference of class means,
    which has the sign of the slope: the fitted mean of a class rises with its slope.
    """
    likelihood, terms = regression.likelihood.without_words(), regression.terms
    design, weights = likelihood.design, likelihood.row_weights()
    totals = likelihood.class_totals[:, None]
    sums = np.vstack(
        [
            design.totals(weights * (likelihood.target == some[:, None]))
            for some in np.array_split(np.arange(len(totals)), -(-len(totals) // 8))
        ]
    )
    effects = sums / totals
    variances = spreads(likelihood.thinned(50_000)) ** 2 / totals
    with np.errstate(divide="ignore", invalid="ignore"):
        for position in np.unique(terms.columns[~terms.is_number]):
            places = design.places[terms.of_column(position)]
            first = totals - sums[:, places].sum(axis=1, keepdims=True)
            first[first < 1e-9 * totals] = 0
            effects[:, places] = np.log(sums[:, places] / first)
            variances[:, places] = 1 / sums[:, places] + 1 / first
        effects[:, 0] = 0
        differences = effects[1:] - effects[0]
    return np.where(np.isfinite(differences), differences, 0), np.sqrt(variances[1:] + variances[0])


def _fit_number(likelihood: Likelihood, number: int) -> tuple[Floats, Floats]:
    """The slopes of one number alone against the baseline class, and their standard errors."""
    whole, own = likelihood.design, slice(number, number + 1)
    design = replace(
        whole,
        numbers=np.ascontiguousarray(whole.numbers[:, own]),
        levels=None,
        words=None,
        shifts=whole.shifts[own],
        units=whole.units[own],
        places=np.ones(1, np.int64),
    )
    single = replace(likelihood, design=design)
    penalty = Penalty.of(single.equations, np.ones(2, bool), np.zeros(2), np.zeros(2))
    solution = solve(single, penalty, tolerance=1e-18)
    free = penalty.free.ravel()
    hessian = single.information(solution.point.fitted)[np.ix_(free, free)]
    errors = np.sqrt(Cholesky(hessian).inverse().diagonal()[1::2])
    return solution.coefficients[-len(errors) :, 1] / design.units, errors / design.units
