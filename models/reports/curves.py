"""The curves and tables that follow from a ranking."""

from typing import Any

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.reports.ranking import Ranking, sum_of_products
from models.reports.thresholds import YoudenRule

MAX_POINTS = 1000
CALIBRATION_BINS = 10


def roc_and_precision_recall(ranking: Ranking, limit: int = MAX_POINTS) -> dict[str, Any]:
    if not ranking.has_both:
        return {"roc": None, "precision_recall": None}
    points = _thin(ranking, limit)
    tpr = ranking.tp[points] / ranking.positives
    thresholds = ranking.scores[points[1:] - 1].tolist()
    return {
        "roc": {
            "fpr": (ranking.fp[points] / ranking.negatives).tolist(),
            "tpr": tpr.tolist(),
            "thresholds": [None, *thresholds],
            "youden": _point(ranking, YoudenRule().best(ranking)),
        },
        "precision_recall": {
            "recall": tpr[1:].tolist(),
            "precision": (ranking.tp[points[1:]] / ranking.called[points[1:]]).tolist(),
            "thresholds": thresholds,
        },
    }


def average_precision(ranking: Ranking) -> float | None:
    if not ranking.has_both:
        return None
    precision = ranking.tp[1:] / ranking.called[1:]
    return min(1.0, sum_of_products(ranking.positives_at, precision) / ranking.positives)


def kolmogorov_smirnov(ranking: Ranking) -> float | None:
    """The widest gap between the two classes' distributions of scores."""
    if not ranking.has_both:
        return None
    gaps = ranking.tp * (ranking.negatives / ranking.positives)
    gaps -= ranking.fp
    return min(1.0, float(max(gaps.max(), -gaps.min())) / ranking.negatives)


def decision_curve(ranking: Ranking) -> dict[str, Any]:
    """Vickers and Elkin's net benefit. At a threshold t, a false positive costs t / (1 - t)."""
    thresholds = np.arange(1, 100) / 100
    points, odds, total = (
        ranking.reaching(thresholds),
        thresholds / (1 - thresholds),
        ranking.called[-1],
    )
    return {
        "thresholds": thresholds.tolist(),
        "net_benefit": ((ranking.tp[points] - odds * ranking.fp[points]) / total).tolist(),
        "treat_all": ((ranking.positives - odds * ranking.negatives) / total).tolist(),
    }


def gains(ranking: Ranking) -> dict[str, Any] | None:
    """The share of positives found in each top percentage of rows. Tied rows share theirs."""
    if not ranking.has_both:
        return None
    share = np.arange(1, 101) / 100
    gain = np.interp(share * ranking.called[-1], ranking.called, ranking.tp) / ranking.positives
    return {"share": share.tolist(), "gain": gain.tolist(), "lift": (gain / share).tolist()}


def counts_by_threshold(
    ranking: Ranking, *, are_probabilities: bool, weighted: bool
) -> list[dict[str, Any]]:
    if are_probabilities:
        thresholds = np.arange(101) / 100
    else:
        spread = np.linspace(0, len(ranking.scores) - 1, 101).round().astype(np.int64)
        thresholds = np.unique(ranking.scores[spread])
    points = ranking.reaching(thresholds)
    tp, fp = ranking.tp[points], ranking.fp[points]
    table = as_counts(
        np.array([tp, fp, ranking.positives - tp, ranking.negatives - fp]).T, weighted
    )
    return [
        dict(zip(("threshold", "tp", "fp", "fn", "tn"), (threshold, *counts), strict=True))
        for threshold, counts in zip(thresholds.tolist(), table, strict=True)
    ]


def calibration(ranking: Ranking) -> dict[str, Any]:
    """Mean probability beside observed share, in bins of equal weight that keep ties together."""
    total = ranking.called[-1]
    cuts = np.searchsorted(ranking.called, total * np.arange(CALIBRATION_BINS) / CALIBRATION_BINS)
    edges = np.unique(np.append(cuts, np.searchsorted(ranking.called, total)))
    sizes = np.diff(ranking.called[edges])
    expected = np.add.reduceat(ranking.scores * np.diff(ranking.called), edges[:-1])
    predicted, observed = expected / sizes, np.diff(ranking.tp[edges]) / sizes
    return {
        "predicted": predicted[::-1].tolist(),
        "observed": observed[::-1].tolist(),
        "share": (sizes / total)[::-1].tolist(),
        "error": sum_of_products(np.abs(predicted - observed), sizes / total),
    }


def as_counts(totals: Array, weighted: bool) -> Any:
    """Counts of rows are whole numbers in JSON, and sums of weights are not."""
    return (np.maximum(totals, 0.0) if weighted else totals.astype(np.int64)).tolist()


def _thin(ranking: Ranking, limit: int) -> Integers:
    """Points evenly spaced along the ROC curve, so that its steep start is kept."""
    last = len(ranking.scores)
    if last < limit:
        return np.arange(last + 1)
    travelled: Floats = ranking.tp / ranking.positives + ranking.fp / ranking.negatives
    points = np.searchsorted(travelled, np.linspace(0, 2, limit - 1)[1:-1])
    return np.unique(np.concatenate([[0, 1, last], points]))


def _point(ranking: Ranking, called: int) -> dict[str, float]:
    return {
        "threshold": float(ranking.scores[called - 1]),
        "sensitivity": float(ranking.tp[called] / ranking.positives),
        "specificity": float(1 - ranking.fp[called] / ranking.negatives),
    }
