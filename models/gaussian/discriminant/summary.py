"""The tables of a discriminant analysis."""

from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.notice import Notice
from models.gaussian.discriminant import assumptions, significance
from models.gaussian.discriminant.covariance import whiteners_of
from models.gaussian.discriminant.groups import Groups
from models.gaussian.discriminant.projection import describe_projections
from models.gaussian.discriminant.sandwich import MeanSandwich

#: A table of matrices is left out if it would hold more numbers than this.
MAX_MATRIX_CELLS = 250_000
#: Plots and tests of normality use up to this many rows of each class, and about this many in all.
DRAWN_FROM_CLASS, DRAWN_IN_ALL = 1000, 20_000


def summarize(groups: Groups, covariances: Floats | None, seed: int) -> dict[str, Any]:
    """`covariances` are the model's own for each class, or `None` if it uses the pooled one."""
    measured, classes = groups.measured, groups.measured.sample.classes
    whiteners = None if covariances is None else whiteners_of(covariances)
    drawn, sandwich = _draw_rows(groups, seed), MeanSandwich.of(measured)
    tables = {
        "terms": groups.names,
        "priors": dict(zip(classes, measured.priors.tolist(), strict=True)),
        "counts": dict(zip(classes, groups.moments.sizes.tolist(), strict=True)),
        "means": {
            label: dict(zip(measured.terms.names, means, strict=True))
            for label, means in zip(classes, measured.moments.means.tolist(), strict=True)
        },
        "mean_tests": significance.univariate_tests(measured, sandwich),
        "shrinkage": float(groups.shrinkage),
        "covariances": _covariances(groups, covariances),
        "discriminant_functions": _functions(groups, whiteners),
        "boundaries": _boundaries(groups) if covariances is None else None,
        "distances": significance.pair_distances(groups, sandwich),
        **describe_projections(groups, covariances, drawn),
        "assumptions": {
            "box_m": assumptions.box_m(groups) if sandwich is None else None,
            "normality": assumptions.normality(groups, drawn),
            "outliers": assumptions.outliers(groups, whiteners),
        },
    }
    return tables | {"warnings": [notice.to_json() for notice in _gaps(tables)]}


def _draw_rows(groups: Groups, seed: int) -> list[Integers]:
    """Some rows of each class, in random order."""
    target, classes = groups.measured.sample.target, len(groups.offsets)
    random, size = np.random.default_rng(seed), min(DRAWN_FROM_CLASS, DRAWN_IN_ALL // classes)
    members = (np.flatnonzero(target == k) for k in range(classes))
    return [random.choice(rows, min(max(size, 1), len(rows)), replace=False) for rows in members]


def _covariances(groups: Groups, covariances: Floats | None) -> dict[str, Any]:
    """In the terms' own units. For LDA, `by_class` has the sample covariances that it pools."""
    if len(groups.used) ** 2 > MAX_MATRIX_CELLS:
        return {"pooled": None, "by_class": None}
    classes, units = groups.measured.sample.classes, np.outer(groups.scales, groups.scales)
    by_class, freedoms = None, groups.moments.freedoms
    if groups.moments.scatters is not None and len(classes) * units.size <= MAX_MATRIX_CELLS:
        if covariances is None:
            covariances = groups.class_scatters() / np.where(freedoms, freedoms, 1)[:, None, None]
        by_class = dict(zip(classes, (covariances * units).tolist(), strict=True))
    return {"pooled": (groups.pooled * units).tolist(), "by_class": by_class}


def _functions(groups: Groups, whiteners: Floats | None) -> list[dict[str, Any]]:
    """Each class's score as intercept + coefficients · x, plus x' quadratic x unless pooled."""
    functions = []
    small = len(groups.offsets) * len(groups.used) ** 2 <= MAX_MATRIX_CELLS
    for k, label in enumerate(groups.measured.sample.classes):
        whitener = groups.whitener if whiteners is None else whiteners[k]
        mean = groups.moments.means[k] / groups.scales @ whitener.T
        coefficients = mean @ whitener / groups.scales
        function: dict[str, Any] = {
            "class": label,
            "intercept": float(np.log(groups.measured.priors[k]) - mean @ mean / 2),
            "coefficients": dict(zip(groups.names, coefficients.tolist(), strict=True)),
        }
        if whiteners is not None:
            whitening = whiteners[k] / groups.scales
            function["intercept"] += float(np.log(whitening.diagonal()).sum())
            function["quadratic"] = (whitening.T @ whitening / -2).tolist() if small else None
        functions.append(function)
    return functions


def _boundaries(groups: Groups) -> list[dict[str, Any]] | None:
    """With one number and one variance, the values at which the likeliest class changes."""
    measured = groups.measured
    if len(groups.used) != 1 or not measured.terms.is_number[groups.used[0]]:
        return None
    slopes, classes = groups.offsets[:, 0], measured.sample.classes
    intercepts = np.log(measured.priors) - slopes**2 / 2
    below, boundaries = int(np.lexsort((-intercepts, slopes))[0]), []
    # Each class's score is a line. Follow the highest from the left.
    while len(steeper := np.flatnonzero(slopes > slopes[below])):
        crossings = (intercepts[below] - intercepts[steeper]) / (slopes[steeper] - slopes[below])
        above = int(steeper[crossings.argmin()])
        value = float(groups.centre[0] + groups.scales[0] * crossings.min())
        sides = {"below": classes[below], "above": classes[above]}
        boundaries.append({"column": groups.names[0], "value": value, **sides})
        below = above
    return boundaries


def _gaps(tables: dict[str, Any]) -> list[Notice]:
    """Why each `null` in the tables is there."""
    checks = tables["assumptions"]
    if not tables["terms"]:
        return [Notice("not_tested", "The model has no terms, so there is nothing to check.")]
    gaps = (
        (
            tables["covariances"]["by_class"] is None,
            "table_too_large",
            "There are too many terms and classes to list each class's covariance.",
        ),
        (
            any(test["f"] is None for test in tables["mean_tests"] + tables["distances"]),
            "not_tested",
            "An F test needs terms that vary within the classes, and for a distance a covariance "
            "that was not shrunk. Grouped rows need more groups than the test has terms.",
        ),
        (
            checks["box_m"] is None,
            "not_tested",
            "Box's M needs rows with no groups or sampling weights, and for each class a "
            "covariance that is neither singular nor too large.",
        ),
        (
            any(test["mardia"] is None for test in checks["normality"]),
            "not_tested",
            "Mardia's tests need number columns whose covariance in the class is not singular.",
        ),
    )
    return [Notice(code, message) for found, code, message in gaps if found]
