"""The performance that a model's probabilities imply, before any outcome is known.

A row that is given 0.8 counts as 0.8 of a positive row and 0.2 of a negative one. That holds while
the model stays calibrated, so it sees a change in the inputs, but not in what they mean.
"""

from typing import Any

import numpy as np
from scipy.special import xlogy

from models.core.arrays import Floats, Integers
from models.reports import metrics
from models.reports.held_out import HeldOut
from models.reports.intervals import Units
from models.reports.ranking import rank
from models.reports.recalibration import slope_and_intercept

_BINS, _WIDEST_LOG_ODDS = 160, 16
#: Rows and their sum of probabilities; for those called negative and positive; in each bin.
SHAPE = (2, 2, _BINS)
_EPSILON = float(np.finfo(np.float64).eps)
#: Held-out rows that are further from calibration than this correct the probabilities.
_SLOPES, _LARGEST_INTERCEPT = (0.8, 1.25), 0.2
_RATES = ("sensitivity", "specificity", "precision", "f1")


def count_scores(predictions: Floats, decided: Integers, positive: int | None) -> Floats:
    """Counts that add up over any rows. With more than two classes, of the likeliest one."""
    if predictions.shape[1] == 1:
        return np.zeros(SHAPE)
    scores = _scores(predictions, positive)
    cells = _bins(scores) + _BINS * (True if positive is None else decided == positive)
    counts = [np.bincount(cells, weights, 2 * _BINS) for weights in (None, scores)]
    return np.array(counts, np.float64).reshape(SHAPE)


def true_rates(held_out: HeldOut) -> Floats | None:
    """For each bin, how often the event came about; None if the probabilities say so already."""
    positive, scores = held_out.positive, _scores(held_out.predictions, held_out.positive)
    events = held_out.actual == (held_out.predictions.argmax(1) if positive is None else positive)
    slope, intercept = slope_and_intercept(rank(events, scores, held_out.weights))
    if slope is None or intercept is None:
        return None
    if _SLOPES[0] <= slope <= _SLOPES[1] and abs(intercept) <= _LARGEST_INTERCEPT:
        return None
    from scipy.optimize import isotonic_regression  # Slow to import, and seldom needed.

    bins, weights = _bins(scores), 1.0 if held_out.weights is None else held_out.weights
    rows, hits = np.bincount(bins, held_out.weights), np.bincount(bins, events * weights)
    used = np.flatnonzero(rows)
    rising = isotonic_regression(hits[used] / rows[used], weights=rows[used]).x
    return np.interp(np.arange(_BINS), used, rising)


def estimate(counts: Floats, rates: Floats | None, *, has_two_classes: bool) -> dict[str, Any]:
    """The report's metrics that `count_scores` can give, with `true_rates` if there are any."""
    rows, sums = counts
    if not (total := rows.sum()):
        return {}
    given = (sums / np.where(rows > 0, rows, 1)).clip(_EPSILON, 1 - _EPSILON)
    events = rows * (given if rates is None else rates)
    if not has_two_classes:
        return {"accuracy": float(events.sum() / total)}
    others = rows - events
    (fn, tp), (tn, fp) = events.sum(axis=1), others.sum(axis=1)
    sides = np.arange(2 * rows.size) < rows.size
    ranking = rank(sides, np.tile(given.ravel(), 2), np.append(events, others))
    figures = metrics.rates(np.array([tp, fp, fn, tn]), sides, sides, Units())
    return {
        "auc": metrics.defined(ranking.auc),
        "accuracy": float((tp + tn) / total),
        **{name: figures[name] for name in _RATES},
        "positive_rate": float(rows[1].sum() / total),
        "log_loss": -float((xlogy(events, given) + xlogy(others, 1 - given)).sum() / total),
        "brier": float((events * (1 - given) ** 2 + others * given**2).sum() / total),
    }


def _scores(predictions: Floats, positive: int | None) -> Floats:
    return predictions.max(axis=1) if positive is None else predictions[:, positive].copy()


def _bins(scores: Floats) -> Integers:
    """Even in log-odds, so that rare events are told apart as well as common ones."""
    kept = scores.clip(_EPSILON, 1 - _EPSILON)
    places = (np.log(kept / (1 - kept)) + _WIDEST_LOG_ODDS) * (_BINS / 2 / _WIDEST_LOG_ODDS)
    return places.clip(0, _BINS - 1).astype(np.int64)
