"""F tests of the differences between the classes' means."""

from typing import Any

import numpy as np
from scipy import special
from scipy.spatial import distance

from models.core.arrays import Floats
from models.gaussian.discriminant.groups import Groups, Measured
from models.gaussian.discriminant.sandwich import MeanSandwich
from models.gaussian.discriminant.stepwise import Step

MAX_PAIRS = 500


def univariate_tests(measured: Measured, sandwich: MeanSandwich | None) -> list[dict[str, Any]]:
    """A one-way analysis of variance for each term that varies."""
    moments, varying = measured.moments, measured.varying
    within, between = moments.within_squares[varying], moments.between_squares[varying]
    df1, df2 = len(moments.sizes) - 1, moments.freedom
    tests = [
        {
            "term": name,
            "wilks_lambda": inside / (inside + outside),
            **_f_test(outside / inside if inside > 0 else np.nan, df1, df2),
        }
        for name, inside, outside in zip(
            measured.names(varying), within.tolist(), between.tolist(), strict=True
        )
    ]
    if sandwich is not None:
        for place, test in enumerate(tests):
            test |= sandwich.test(np.arange(df1 + 1), varying[place : place + 1])
    return tests


def design_effects(measured: Measured) -> Floats:
    """For each term that varies, how many times groups or weights inflate its F (Rao and Scott)."""
    if (sandwich := MeanSandwich.of(measured)) is None:
        return np.ones(len(measured.varying))
    pairs = zip(univariate_tests(measured, None), univariate_tests(measured, sandwich), strict=True)
    return np.array([a["f"] / b["f"] if a["f"] and b["f"] else 1.0 for a, b in pairs])


def pair_distances(groups: Groups, sandwich: MeanSandwich | None) -> list[dict[str, Any]]:
    """Mahalanobis D² between the closest pairs of classes, with Hotelling's test."""
    classes, sizes = groups.measured.sample.classes, groups.moments.sizes
    terms, freedom = len(groups.used), groups.moments.freedom
    testable = not groups.shrinkage and freedom and groups.moments.within_squares.all()
    firsts, seconds = np.triu_indices(len(classes), 1)
    squares = distance.pdist(groups.offsets @ groups.whitener.T, "sqeuclidean")
    pairs = []
    for pair in np.sort(np.argsort(squares, kind="stable")[:MAX_PAIRS]):
        a, b, d2 = firsts[pair], seconds[pair], float(squares[pair])
        ratio = d2 / (1 / sizes[a] + 1 / sizes[b]) / freedom if testable else np.nan
        test = _f_test(ratio, terms, freedom - terms + 1)
        if sandwich is not None and testable:
            test = sandwich.test(np.array([a, b]), groups.used)
        pairs.append({"a": classes[a], "b": classes[b], "d2": d2, **test})
    return pairs


def describe_steps(measured: Measured, steps: list[Step]) -> list[dict[str, Any]]:
    table = []
    for count, step in enumerate(steps, 1):
        overall = _rao_test(step.wilks_lambda, count, step.df1, measured.moments.freedom)
        table.append(
            {
                "step": count,
                "entered": measured.terms.names[step.term],
                "f_to_enter": step.f_to_enter,
                "df1": step.df1,
                "df2": step.df2,
                "p_to_enter": step.p_to_enter,
                "wilks_lambda": float(step.wilks_lambda),
                "f_overall": overall["f"],
                "p_overall": overall["p_value"],
                "least_d2": step.least_d2,
            }
        )
    return table


def _rao_test(wilks: float, terms: int, between: float, within: float) -> dict[str, Any]:
    """Rao's F for Wilks' lambda, which is exact for up to two terms or up to three classes."""
    df1, squares = terms * between, terms**2 + between**2 - 5
    root = np.sqrt((df1**2 - 4) / squares) if squares > 0 else 1
    df2 = (within - (terms - between + 1) / 2) * root - df1 / 2 + 1
    return _f_test(max(wilks, 1e-300) ** (-1 / root) - 1, df1, df2)


def _f_test(ratio: float, df1: float, df2: float) -> dict[str, Any]:
    """The test for a ratio of explained to unexplained sums of squares."""
    if df1 <= 0 or df2 <= 0 or not np.isfinite(ratio):
        return {"f": None, "df1": None, "df2": None, "p_value": None}
    f = float(ratio * df2 / df1)
    return {"f": f, "df1": df1, "df2": float(df2), "p_value": float(special.fdtrc(df1, df2, f))}
