"""Checks of what discriminant analysis assumes: equal covariances, normality and no outliers."""

from typing import Any

import numpy as np
from scipy import special, stats

from models.core.arrays import Floats, Integers
from models.gaussian.discriminant.covariance import independent_terms, whitener
from models.gaussian.discriminant.groups import Groups
from models.gaussian.discriminant.moments import term_chunks

MAX_SHAPIRO_TESTS = 500
OUTLIER_P_VALUE = 0.001
MAX_OUTLIERS_LISTED = 20


def box_m(groups: Groups) -> dict[str, Any] | None:
    """Box's test that the classes share one covariance; `None` unless each has an inverse."""
    freedoms, terms = groups.moments.freedoms, len(groups.used)
    if groups.moments.scatters is None or not terms or len(freedoms) < 2:
        return None
    scatters = groups.class_scatters()
    if not freedoms.all() or not all(independent_terms(scatter).all() for scatter in scatters):
        return None
    units = 2 * np.log(groups.scales).sum()
    own = np.linalg.slogdet(scatters / freedoms[:, None, None]).logabsdet + units
    pooled = np.linalg.slogdet(groups.correlation).logabsdet + units
    m = max(float(freedoms @ (pooled - own)), 0.0)
    others = len(freedoms) - 1
    size_factor = (2 * terms**2 + 3 * terms - 1) / (6 * (terms + 1) * others)
    chi_square = m * max(1 - size_factor * float((1 / freedoms).sum() - 1 / freedoms.sum()), 0)
    df = others * terms * (terms + 1) // 2
    return {
        "m": m,
        "chi_square": chi_square,
        "df": df,
        "p_value": float(special.chdtrc(df, chi_square)),
        "log_determinants": dict(zip(groups.measured.sample.classes, own.tolist(), strict=True)),
        "log_determinant_pooled": float(pooled),
    }


def normality(groups: Groups, drawn: list[Integers]) -> list[dict[str, Any]]:
    """Tests on the `drawn` rows of each class, over the terms that are numbers."""
    sample, terms = groups.measured.sample, groups.measured.terms
    kinds = [sample.features.columns[terms.columns[term]].kind for term in groups.used]
    numbers = np.flatnonzero([kind == "number" for kind in kinds])
    tested = max(1, MAX_SHAPIRO_TESTS // len(drawn))
    names = [groups.names[number] for number in numbers[:tested]]
    table = []
    for label, rows in zip(sample.classes, drawn, strict=True):
        matrix = terms.matrix(sample.features.take(rows))[:, groups.used[numbers]]
        deviations = (matrix - matrix[0]) / groups.scales[numbers]
        deviations -= deviations.mean(axis=0)
        table.append(
            {
                "class": label,
                "rows": len(rows),
                "mardia": _mardia(deviations),
                "shapiro_wilk": _shapiro_wilk(deviations[:, :tested], names),
            }
        )
    return table


def outliers(groups: Groups, whiteners: Floats | None) -> dict[str, Any] | None:
    """Rows that lie far from their own class's mean. `whiteners` is `None` if they are pooled."""
    sample, terms = groups.measured.sample, len(groups.used)
    if not terms:
        return None
    squares = np.empty(len(sample))
    for span, matrix in term_chunks(groups.measured.terms, sample.features):
        squares[span] = _own_distances(groups, whiteners, matrix, sample.target[span])
    limit = float(special.chdtri(terms, OUTLIER_P_VALUE))
    beyond = np.flatnonzero(squares > limit)
    farthest = beyond[np.argsort(-squares[beyond], kind="stable")[:MAX_OUTLIERS_LISTED]]
    return {
        "d2_limit": limit,
        "count": len(beyond),
        "expected_count": OUTLIER_P_VALUE * len(sample),
        "farthest": [
            {
                "row": int(row if sample.origins is None else sample.origins[row]),
                "class": sample.classes[sample.target[row]],
                "d2": float(squares[row]),
                "p_value": float(special.chdtrc(terms, squares[row])),
            }
            for row in farthest
        ],
    }


def _own_distances(
    groups: Groups, whiteners: Floats | None, matrix: Floats, target: Integers
) -> Floats:
    """Each row's D² from the mean of its class."""
    squares = np.empty(len(matrix))
    for k in np.flatnonzero(np.bincount(target)):
        rows = np.flatnonzero(target == k)
        whitening = groups.whitener if whiteners is None else whiteners[k]
        deviations = matrix.take(rows, 0).take(groups.used, 1) - groups.moments.means[k]
        whitened = deviations / groups.scales @ whitening.T
        squares[rows] = np.einsum("ij,ij->i", whitened, whitened)
    return squares


def _mardia(deviations: Floats) -> dict[str, float] | None:
    """Mardia's (1970) multivariate skewness and kurtosis, with their large-sample tests."""
    rows, terms = deviations.shape
    if not terms or rows <= terms + 1:
        return None
    covariance = deviations.T @ deviations / rows
    if not independent_terms(covariance).all():
        return None
    whitened = deviations @ whitener(covariance).T
    products = whitened @ whitened.T
    skewness = float(np.einsum("ij,ij,ij->", products, products, products)) / rows**2
    kurtosis = float(np.square(products.diagonal()).mean())
    skewness_df = terms * (terms + 1) * (terms + 2) / 6
    z = (kurtosis - terms * (terms + 2)) / np.sqrt(8 * terms * (terms + 2) / rows)
    return {
        "skewness": skewness,
        "skewness_p_value": float(special.chdtrc(skewness_df, max(rows * skewness / 6, 0))),
        "kurtosis": kurtosis,
        "kurtosis_p_value": float(2 * special.ndtr(-abs(z))),
    }


def _shapiro_wilk(deviations: Floats, names: list[str]) -> list[dict[str, Any]]:
    """A test for each term that varies in the class."""
    varying = np.flatnonzero(np.ptp(deviations, axis=0) > 1e-12)
    if len(deviations) < 3 or not len(varying):
        return []
    result = stats.shapiro(deviations[:, varying], axis=0)
    return [
        {"term": names[term], "w": float(w), "p_value": float(p)}
        for term, w, p in zip(varying, result.statistic, result.pvalue, strict=True)
    ]
