"""Two reasons to distrust a coefficient: collinearity and confounding."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from models.core.arrays import Floats
from models.core.notice import Notice, listing
from models.data.table import Features
from models.linear.algebra import Cholesky
from models.linear.dependence import Dependence
from models.linear.design import Design
from models.linear.estimate import Estimate, estimate_plain
from models.linear.formula import Formula
from models.linear.hessian import fits_hessian
from models.linear.inference import Uncertainty
from models.linear.regression import Regression, against_baseline
from models.linear.strength import spreads
from models.linear.wald import wald
from models.reports.intervals import Z_95
from models.reports.metrics import defined

HIGH_INFLATION = 5
#: Each listed reversal costs a fit, so only the clearest are listed.
MAX_REVERSALS = 20


def variance_inflation(
    formula: Formula, estimate: Estimate, covariance: Floats | None
) -> list[dict[str, Any]]:
    """Fox and Monette's (1992) generalized factor for each column: for one term, the usual one.

    It comes from the coefficients' `covariance` where that is given and no number is penalized,
    as in R's `car::vif`, and otherwise from the terms' own correlations.
    """
    likelihood, design = estimate.likelihood, estimate.likelihood.design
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
    factors, interacting = [], formula.interacting()
    for name, terms in formula.terms_by_owner().items():
        places = design.places[terms]
        if df := int(used[places].sum()):
            own = np.ix_(places[used[places]], places[used[places]])
            log_factor = (
                np.linalg.slogdet(covariance[own])[1] + np.linalg.slogdet(precision[own])[1]
            )
            per_term = float(np.exp(log_factor / df))
            factors.append(
                {
                    "column": name,
                    "vif": defined(np.exp(min(log_factor, 700))),
                    "df": df,
                    "vif_per_term": defined(per_term),
                    # A product always goes with its factors, and that does no harm.
                    "high": per_term > HIGH_INFLATION and name not in interacting,
                }
            )
    return factors


def confounding(
    formula: Formula,
    regression: Regression,
    contrasts: Floats,
    uncertainty: Uncertainty,
    dependence: Dependence | None,
) -> list[dict[str, Any]]:
    """Terms whose sign with only their column in the model is not their sign in the full one.

    A reversal that neither model can tell from zero is noise, and is left out.
    """
    if len(np.unique(regression.terms.columns)) + len(regression.sample.features.texts) < 2:
        return []
    design, errors = regression.likelihood.design, uncertainty.errors
    full = np.zeros_like(errors)
    plain = design.places[formula.plain_terms()]
    full[:, plain] = contrasts[:, plain]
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
        term, freedom = regression.term_at(place), uncertainty.freedom[row, place]
        single = wald(alone[row, place], alone_errors[row, place])
        if place < design.dense.stop or dependence is not None:
            position = int(regression.terms.columns[term])
            if position not in refits:
                refits[position] = _fit_alone(regression, position, dependence)
            own = 1 + term - regression.terms.of_column(position).start
            estimates, own_errors = refits[position]
            single = wald(estimates[row, own], own_errors[row, own], freedom)
        joint = wald(full[row, place], errors[row, place], freedom)
        clear = [test["p_value"] is not None and test["p_value"] < 0.05 for test in (single, joint)]
        if not any(clear):
            continue
        reversals.append(
            {
                "term": regression.terms.names[term],
                "column": formula.owner(term),
                "class": regression.sample.classes[regression.order[row + 1]],
                "estimate": joint["estimate"],
                "p_value": joint["p_value"],
                "estimate_alone": single["estimate"],
                "p_value_alone": single["p_value"],
                "significant": all(clear),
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


def _fit_alone(
    regression: Regression, position: int, dependence: Dependence | None
) -> tuple[Floats, Floats]:
    """The coefficients of a model of one column, and their standard errors."""
    features, terms = regression.sample.features, regression.terms
    alone = Features((features.columns[position],), features.values.take([position], axis=1))
    own = terms.select(np.flatnonzero(terms.columns == position))
    own = replace(own, columns=np.zeros_like(own.columns), known=(terms.known[position],))
    design = Design.build(alone, own, centred=True, threads=1)
    likelihood = replace(regression.likelihood, design=design)
    estimate = estimate_plain(likelihood, own, "auto", None, None, likelihood.least_weight)
    original = design.to_original(estimate.solution.coefficients)
    return against_baseline(original), Uncertainty.of(estimate, own, dependence).errors
