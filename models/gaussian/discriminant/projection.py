"""Fisher's discriminant axes, and the principal components to set beside them."""

from typing import Any

import numpy as np
from scipy import linalg

from models.core.arrays import Floats, Integers
from models.gaussian.discriminant.groups import Groups
from models.gaussian.discriminant.low_rank import LowRank
from models.gaussian.quadratic import FARTHEST

#: As in MASS::lda, an axis counts if its singular value is at least this share of the first.
RANK_TOLERANCE = 1e-4
MAX_AXES = 20
MAX_POINTS = 600


def fisher_axes(groups: Groups) -> tuple[Floats, Floats]:
    """Standardized coefficients of shape (n_terms, n_axes), and the axes' singular values.

    Scores have unit pooled variance. Each axis points towards the last class.
    """
    classes, rows = len(groups.offsets), groups.moments.sizes.sum()
    weights = np.sqrt(rows * groups.measured.priors / max(classes - 1, 1))
    spread = weights[:, None] * (groups.offsets @ groups.whitener.T)
    _, values, directions = np.linalg.svd(spread, full_matrices=False)
    rank = min(np.count_nonzero(values > RANK_TOLERANCE * values.max(initial=0)), classes - 1)
    return _oriented((directions[:rank] @ groups.whitener).T, groups), values[:rank]


def describe_projections(
    groups: Groups, covariances: Floats | None, drawn: list[Integers]
) -> dict[str, Any]:
    """Both projections, each with the same thinned sample of the `drawn` rows of each class."""
    sample = groups.measured.sample
    share = min(1, MAX_POINTS / len(sample))
    least = max(1, MAX_POINTS // (4 * len(drawn)))
    counts = np.maximum(least, np.round(share * groups.moments.rows)).astype(np.int64)
    rows = np.sort(np.concatenate([own[:count] for own, count in zip(drawn, counts, strict=True)]))
    matrix = groups.measured.terms.matrix(sample.features.take(rows))[:, groups.used]
    points = np.clip((matrix - groups.centre) / groups.scales, -FARTHEST, FARTHEST)
    labels = [sample.classes[k] for k in sample.target[rows]]
    covariance = (groups.low_rank or groups.pooled) if covariances is None else covariances

    def plane(axes: Floats) -> dict[str, Any]:
        first = axes[:, :2]
        spreads = first.T @ covariance @ first
        spreads = np.broadcast_to(spreads, (len(drawn), *spreads.shape[-2:]))
        places = (points @ first).tolist()
        return {
            "centres": dict(zip(sample.classes, (groups.offsets @ first).tolist(), strict=True)),
            "covariances": dict(zip(sample.classes, spreads.tolist(), strict=True)),
            "points": [{"class": c, "at": at} for c, at in zip(labels, places, strict=True)],
        }

    axes, values = fisher_axes(groups)
    components, table = _principal_components(groups)
    return {
        "projection": {"axes": _fisher_table(groups, axes, values), **plane(axes)},
        "principal_components": {"axes": table, **plane(components)},
    }


def _oriented(axes: Floats, groups: Groups) -> Floats:
    return np.ascontiguousarray(axes * np.where(groups.offsets[-1] @ axes < 0, -1, 1))


def _fisher_table(groups: Groups, axes: Floats, values: Floats) -> list[dict[str, Any]]:
    eigenvalues = values**2 * (len(groups.offsets) - 1) / (groups.moments.freedom or np.nan)
    return [
        {
            "name": f"LD{i + 1}",
            "singular_value": float(values[i]),
            "proportion_of_trace": float(values[i] ** 2 / (values @ values)),
            "canonical_correlation": (
                float(np.sqrt(eigenvalues[i] / (1 + eigenvalues[i])))
                if groups.moments.freedom
                else 1.0
            ),
            **_unstandardized(groups, axis),
            "standardized_coefficients": dict(zip(groups.names, axis.tolist(), strict=True)),
        }
        for i, axis in enumerate(axes.T[:MAX_AXES])
    ]


def _principal_components(groups: Groups) -> tuple[Floats, list[dict[str, Any]]]:
    """The leading eigenvectors of the overall correlations, which know nothing of the classes."""
    moments, terms = groups.moments, len(groups.used)
    if not terms:
        return np.zeros((0, 0)), []
    roots = np.sqrt(moments.total_squares)
    if groups.low_rank:
        total = LowRank.of(np.vstack([moments.spread, moments.gaps]) / roots)
        variances, loadings = total.values[:MAX_AXES], total.axes[:MAX_AXES].T
    else:
        leading, units = (max(0, terms - MAX_AXES), terms - 1), np.outer(roots, roots)
        variances, loadings = linalg.eigh(moments.total / units, subset_by_index=leading)
        variances, loadings = variances[::-1], loadings[:, ::-1]
    to_overall_sds = groups.scales / roots * np.sqrt(groups.moments.sizes.sum() - 1)
    axes = _oriented(loadings * to_overall_sds[:, None], groups)
    table = [
        {
            "name": f"PC{i + 1}",
            "proportion_of_variance": max(float(variance), 0.0) / terms,
            **_unstandardized(groups, axis),
            "loadings": dict(zip(groups.names, (axis / to_overall_sds).tolist(), strict=True)),
        }
        for i, (variance, axis) in enumerate(zip(variances, axes.T, strict=True))
    ]
    return axes, table


def _unstandardized(groups: Groups, axis: Floats) -> dict[str, Any]:
    coefficients = axis / groups.scales
    return {
        "intercept": float(-groups.centre @ coefficients),
        "coefficients": dict(zip(groups.names, coefficients.tolist(), strict=True)),
    }
