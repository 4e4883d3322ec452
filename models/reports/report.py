"""Puts a report together from held-out predictions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from models.base.model import decide
from models.core.arrays import Floats, Integers, Mask
from models.core.notice import Notice
from models.reports import cautions, curves, metrics
from models.reports.delong import HandTill
from models.reports.held_out import HeldOut
from models.reports.intervals import Units, auc_variance, normal_interval, plain_variance
from models.reports.periods import auc_within_periods
from models.reports.ranking import Ranking, RowOrder, rank
from models.reports.thresholds import DEFAULT_THRESHOLD

#: Their rows were scored by several fits, and an interval leaves out how those fits vary.
RESAMPLED = ("cross_validation", "leave_one_out", "out_of_bag", "bootstrap")

#: The curves of all classes share this many points.
_POINTS_FOR_ALL_CLASSES = 10_000
_MAX_LISTED_FOLDS = 20
#: An average of probabilities can pass 1 by a rounding error.
_ROUNDING = 1e-12
#: The most that a time-ordered AUC may gain from pooling its periods.
_POOLING_GAIN = 0.01
_AVERAGED = (
    "sensitivity",
    "specificity",
    "precision",
    "false_positive_rate",
    "f1",
    "average_precision",
)

Report = dict[str, Any]


def build_report(held_out: HeldOut, threshold: float | None) -> Report:
    """The report as JSON values. A row's own threshold, if it has one, overrides `threshold`."""
    if held_out.weights is not None and not held_out.weights.all():
        held_out = held_out.take(np.flatnonzero(held_out.weights))
    if held_out.positive is not None and threshold is None:
        threshold = DEFAULT_THRESHOLD
    report = blank_report(held_out.classes, held_out.positive, threshold)
    report |= {"method": held_out.method, **held_out.extras}
    if not len(held_out):
        return report
    figures, notices = _classify(held_out, threshold) if held_out.classes else _regress(held_out)
    counted = {"rows": len(held_out), "weighted": held_out.weights is not None}
    warnings = [notice.to_json() for notice in notices]
    return report | counted | held_out.extras | figures | {"warnings": warnings}


def blank_report(classes: tuple[str, ...], positive: int | None, threshold: float | None) -> Report:
    """The report of a model that was not evaluated."""
    return {
        "method": "none",
        "rows": 0,
        "weighted": False,
        "classes": list(classes),
        "positive_class": None if positive is None else classes[positive],
        "threshold": None if positive is None else threshold,
        "metrics": dict.fromkeys(("auc", "accuracy") if classes else ("rmse", "mae", "r2")),
        "warnings": [cautions.NOT_EVALUATED.to_json()],
    }


def _regress(held_out: HeldOut) -> tuple[Report, Iterable[Notice]]:
    actual, weights = held_out.actual, held_out.weights
    errors = metrics.regression_errors(actual, held_out.predictions[:, 0], weights)
    mean = float(np.average(actual, weights=weights))
    guessed = metrics.regression_errors(actual, np.full(len(actual), mean), weights)
    baseline = {"value": mean, "rmse": guessed["rmse"], "mae": guessed["mae"]}
    return {"metrics": errors, "baseline": baseline}, cautions.about_regression(errors)


def _classify(held_out: HeldOut, threshold: float | None) -> tuple[Report, Iterable[Notice]]:
    held_out = replace(held_out, actual=held_out.actual.astype(np.int64, copy=False))
    actual, predictions, weights = held_out.actual, held_out.predictions, held_out.weights
    units = Units(weights, held_out.groups)
    effective_rows = units.effective(np.ones(len(actual), np.bool_))
    cut_offs = (threshold or 0.0) if held_out.thresholds is None else held_out.thresholds
    predicted = decide(predictions, held_out.positive, cut_offs)
    matrix = metrics.confusion(actual, predicted, len(held_out.classes), weights)
    counts = metrics.one_against_rest(matrix)
    if held_out.positive is None:
        figures = _many_classes(held_out, predicted, counts, units)
    else:
        figures = _two_classes(held_out, held_out.positive, predicted, counts, units)
    figures["metrics"] |= metrics.agreement(matrix, effective_rows)
    for loss in (metrics.log_loss, metrics.brier):
        is_defined = figures["calibration"] is not None
        figures["metrics"][loss.__name__] = (
            loss(actual, predictions, weights) if is_defined else None
        )
    figures |= {
        "classes": list(held_out.classes),
        "auc_ci_approximate": held_out.method in RESAMPLED,
        "confusion": curves.as_counts(matrix, weights is not None),
        "baseline": metrics.commonest_class(matrix, held_out.classes),
        **_by_fold(held_out, predicted),
    }
    notices = []
    if held_out.in_time_order and (pooled := figures["metrics"]["auc"]) is not None:
        within, variance = auc_within_periods(held_out)
        if pooled > within + _POOLING_GAIN:
            figures["metrics"] |= _auc(within, variance)
            notices.append(cautions.about_pooled_periods(pooled))
    return figures, [*notices, *cautions.about_classes(figures, effective_rows)]


def _two_classes(
    held_out: HeldOut, positive: int, predicted: Integers, counts: Floats, units: Units
) -> Report:
    is_positive, scores = held_out.actual == positive, held_out.predictions[:, positive]
    if units.are_plain_rows:
        ranking = rank(is_positive, scores)
        variance = plain_variance(ranking)
    else:
        order = RowOrder(scores)
        ranking = order.rank(is_positive, units.weights)
        variance = auc_variance(ranking, order, is_positive, units)
    are_probabilities = bool(
        ranking.scores[-1] >= -_ROUNDING and ranking.scores[0] <= 1 + _ROUNDING
    )
    return {
        **_one_class(
            ranking, variance, counts[positive], is_positive, predicted == positive, units
        ),
        **curves.roc_and_precision_recall(ranking),
        "threshold_cross_fitted": held_out.thresholds is not None,
        "calibration": curves.calibration(ranking) if are_probabilities else None,
        "gains": curves.gains(ranking),
        "by_threshold": curves.counts_by_threshold(
            ranking, are_probabilities=are_probabilities, weighted=units.weights is not None
        ),
    }


def _many_classes(held_out: HeldOut, predicted: Integers, counts: Floats, units: Units) -> Report:
    actual, predictions = held_out.actual, held_out.predictions
    points = int(np.clip(_POINTS_FOR_ALL_CLASSES // len(held_out.classes), 50, curves.MAX_POINTS))
    hand_till = HandTill(actual, units.weights)
    per_class = {}
    for position, label in enumerate(held_out.classes):
        is_own, order = actual == position, RowOrder(np.ascontiguousarray(predictions[:, position]))
        hand_till.add(position, order)
        ranking = order.rank(is_own, units.weights)
        variance = auc_variance(ranking, order, is_own, units)
        per_class[label] = {
            "rows": int(np.count_nonzero(is_own)),
            **_one_class(ranking, variance, counts[position], is_own, predicted == position, units),
            **curves.roc_and_precision_recall(ranking, points),
        }
    placed = hand_till.result()
    variance = units.variance(placed.placements, actual) if placed else np.nan
    confidence = np.take_along_axis(predictions, predicted[:, None], axis=1)[:, 0]
    present = [one["metrics"] for one in per_class.values() if one["rows"]]
    return {
        "metrics": _auc(placed.auc if placed else np.nan, variance) | _averages(present),
        "per_class": per_class,
        "calibration": curves.calibration(rank(predicted == actual, confidence, units.weights)),
    }


def _one_class(
    ranking: Ranking,
    variance: float,
    counts: Floats,
    is_positive: Mask,
    is_called: Mask,
    units: Units,
) -> Report:
    listed = curves.as_counts(counts, units.weights is not None)
    return {
        "metrics": {
            **_auc(ranking.auc, variance),
            **metrics.rates(counts, is_positive, is_called, units),
            "average_precision": curves.average_precision(ranking),
        },
        "counts": dict(zip(("tp", "fp", "fn", "tn"), listed, strict=True)),
    }


def _auc(auc: float, variance: float) -> Report:
    return {
        "auc": metrics.defined(auc),
        "auc_ci": normal_interval(auc, variance),
        "auc_std_error": metrics.defined(variance**0.5),
    }


def _averages(by_class: list[Report]) -> Report:
    """A class that is never predicted counts as precision 0: leaving it out would flatter."""
    if len(by_class) < 2:
        return dict.fromkeys(_AVERAGED)
    return {name: float(np.mean([one[name] or 0 for one in by_class])) for name in _AVERAGED}


def _by_fold(held_out: HeldOut, predicted: Integers) -> Report:
    if held_out.folds is None or not 0 < held_out.folds.max() < _MAX_LISTED_FOLDS:
        return {}
    folds, weights = held_out.folds.astype(np.int64, copy=False), held_out.weights
    cells = folds * 2 + (predicted == held_out.actual)
    wrong, right = np.bincount(cells, weights, 2 * _MAX_LISTED_FOLDS).reshape(-1, 2).T
    return {
        "folds": [
            {"rows": int(rows), "accuracy": float(right[fold] / (right[fold] + wrong[fold]))}
            for fold, rows in enumerate(np.bincount(folds))
            if rows
        ]
    }
