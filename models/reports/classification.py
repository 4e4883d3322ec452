"""The figures and curves of a classifier's held-out rows, at one threshold."""

from dataclasses import replace
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from models.base.model import decide
from models.core.arrays import Floats, Integers, Mask
from models.reports import curves, metrics
from models.reports.delong import HandTill
from models.reports.held_out import HeldOut
from models.reports.intervals import (
    auc_variance,
    plain_variance,
    refit_share,
    refitted_interval,
    symmetric_interval,
)
from models.reports.periods import within_periods
from models.reports.ranking import Ranking, RowOrder, rank
from models.reports.recalibration import slope_and_intercept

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

Figures = dict[str, Any]


class _OneClass(NamedTuple):
    """One class against the rest."""

    rows: int
    metrics: Figures
    curves: Figures


class Classification:
    """The `metrics` of some rows. `pooled_auc` is set if the periods' own replaced it.

    Rows of lone classes count in the confusion matrix, the accuracy and kappa, since new rows will
    hold unknown classes too. They are left out of all else, unless no other rows are left.
    """

    def __init__(self, held_out: HeldOut, threshold: float | None, *, is_subgroup: bool = False):
        held_out = replace(held_out, actual=held_out.actual.astype(np.int64, copy=False))
        measurable = held_out.measurable()
        self._all, self._rows = held_out, measurable if len(measurable) else held_out
        self._is_subgroup = is_subgroup
        self._all_predicted, self._all_matrix = labelled = _label(held_out, threshold)
        self._predicted, self._matrix = (
            labelled if self._rows is held_out else _label(self._rows, threshold)
        )
        self._counts = metrics.one_against_rest(self._matrix)
        self._per_class: dict[int, _OneClass] = {}
        self._ranking: Ranking | None = None
        self.effective_rows = held_out.units.effective(np.ones(len(held_out), np.bool_))
        self.pooled_auc: float | None = None

        positive = held_out.positive
        self.metrics = self._many_classes() if positive is None else self._two_classes(positive)
        self.metrics |= self._means() | self._within_periods()
        self.metrics |= metrics.agreement(self._all_matrix, self.effective_rows)

    def figures(self) -> Figures:
        """The report's fields: the metrics, with their tables and curves."""
        return {
            "metrics": self.metrics,
            **(self._by_class() if self._ranking is None else self._curves(self._ranking)),
            "confusion": curves.as_counts(self._all_matrix, self._all.weights is not None),
            "baseline": metrics.commonest_class(self._all_matrix, self._all.classes)
            | metrics.losses_of_class_shares(self._matrix),
            **_by_fold(self._all, self._all_predicted),
        }

    @property
    def _are_probabilities(self) -> bool:
        if self._ranking is None:
            return True
        scores = self._ranking.scores
        return bool(scores[-1] >= -_ROUNDING and scores[0] <= 1 + _ROUNDING)

    @property
    def _positive_counts(self) -> Floats:
        return metrics.one_against_rest(self._all_matrix)[self._all.positive]

    def _two_classes(self, positive: int) -> Figures:
        rows, units = self._rows, self._rows.units
        is_positive, scores = rows.actual == positive, rows.predictions[:, positive]
        if units.are_plain_rows:
            ranking = rank(is_positive, scores)
            variance = plain_variance(ranking)
        else:
            order = RowOrder(scores)
            ranking = order.rank(is_positive, units.weights)
            variance = auc_variance(ranking, order, is_positive, units)
        self._ranking = ranking
        slope, intercept = slope_and_intercept(ranking) if self._are_probabilities else (None, None)
        return {
            **self._one_class(positive, is_positive, ranking, variance),
            **metrics.positive_rate(self._positive_counts, self.effective_rows),
            "calibration_slope": slope,
            "calibration_intercept": intercept,
        }

    def _curves(self, ranking: Ranking) -> Figures:
        are_probabilities, weighted = self._are_probabilities, self._rows.weights is not None
        return {
            "counts": self._named(self._positive_counts),
            **curves.roc_and_precision_recall(ranking),
            "threshold_cross_fitted": self._rows.thresholds is not None,
            "calibration": curves.calibration(ranking) if are_probabilities else None,
            "decision_curve": curves.decision_curve(ranking) if are_probabilities else None,
            "gains": curves.gains(ranking),
            "by_threshold": curves.counts_by_threshold(
                ranking, are_probabilities=are_probabilities, weighted=weighted
            ),
        }

    def _many_classes(self) -> Figures:
        rows, units, actual = self._rows, self._rows.units, self._rows.actual
        points = int(np.clip(_POINTS_FOR_ALL_CLASSES // len(rows.classes), 50, curves.MAX_POINTS))
        hand_till = HandTill(actual, units.weights)
        for position, size in enumerate(np.bincount(actual, minlength=len(rows.classes)).tolist()):
            if self._is_subgroup and not size:
                continue
            is_own = actual == position
            order = RowOrder(np.ascontiguousarray(rows.predictions[:, position]))
            hand_till.add(position, order)
            ranking = order.rank(is_own, units.weights)
            variance = auc_variance(ranking, order, is_own, units)
            self._per_class[position] = _OneClass(
                size,
                self._one_class(position, is_own, ranking, variance),
                {} if self._is_subgroup else curves.roc_and_precision_recall(ranking, points),
            )
        placed = hand_till.result()
        variance = units.variance(placed.placements, actual) if placed else np.nan
        auc = self._auc(placed.auc if placed else np.nan, variance, actual)
        return auc | _averages([one.metrics for one in self._per_class.values() if one.rows])

    def _by_class(self) -> Figures:
        rows, predicted = self._rows, self._predicted
        confidence = np.take_along_axis(rows.predictions, predicted[:, None], axis=1)[:, 0]
        return {
            "per_class": {
                rows.classes[position]: {
                    "rows": one.rows,
                    "metrics": one.metrics,
                    "counts": self._named(self._counts[position]),
                    **one.curves,
                }
                for position, one in self._per_class.items()
            },
            "calibration": curves.calibration(
                rank(predicted == rows.actual, confidence, rows.weights)
            ),
        }

    def _one_class(self, position: int, is_own: Mask, ranking: Ranking, variance: float) -> Figures:
        is_called = self._predicted == position
        return {
            **self._auc(ranking.auc, variance, is_own),
            "ks": curves.kolmogorov_smirnov(ranking),
            **metrics.rates(self._counts[position], is_own, is_called, self._rows.units),
            "average_precision": curves.average_precision(ranking),
        }

    def _named(self, counts: Floats) -> Figures:
        listed = curves.as_counts(counts, self._rows.weights is not None)
        return dict(zip(("tp", "fp", "fn", "tn"), listed, strict=True))

    def _means(self) -> Figures:
        rows = self._rows
        return {"balanced_accuracy": metrics.balanced_accuracy(self._matrix)} | {
            loss.__name__: loss(rows.actual, rows.predictions, rows.weights)
            if self._are_probabilities
            else None
            for loss in (metrics.log_loss, metrics.brier)
        }

    def _within_periods(self) -> Figures:
        pooled = self.metrics["auc"]
        if not self._rows.in_time_order or pooled is None:
            return {}
        within = within_periods(self._rows)
        if within is None or pooled <= within.auc + _POOLING_GAIN:
            return {}
        self.pooled_auc = pooled
        return self._auc(within.auc, within.variance, self._rows.actual) | within.others

    def _auc(self, auc: float, variance: float, sides: Integers | Mask) -> Figures:
        """`variance` is DeLong's, and `sides` holds the class that each row counts as."""
        rows = self._rows
        if rows.refitted and np.isfinite(variance):
            added = refit_share(auc, variance)
            hoped = self._hoped(auc, added * sqrt(variance))
            variance *= 1 + added
            interval = refitted_interval(auc, hoped, variance, _class_rows(sides), rows.units)
        else:
            interval = symmetric_interval(auc, variance, rows.units)
        return {
            "auc": metrics.defined(auc),
            "auc_ci": interval,
            "auc_std_error": metrics.defined(variance**0.5),
            "gini": metrics.defined(2 * auc - 1),
        }

    def _hoped(self, auc: float, refit_error: float) -> float:
        """The served model's AUC, if this one is low only through the rows that the fits lack.

        That is how they fall below 0.5, though in a subgroup or a later period a model can truly
        be reversed. A resample's lack of rows costs about one `refit_error`, and a fold's half.
        """
        hoped = auc + refit_error * (1 if self._rows.method == "bootstrap" else 0.5)
        return hoped if self._is_subgroup or self._rows.in_time_order else max(hoped, 0.5)


def _label(held_out: HeldOut, threshold: float | None) -> tuple[Integers, Floats]:
    """Each row's predicted class, and the confusion matrix."""
    cut_offs = (threshold or 0.0) if held_out.thresholds is None else held_out.thresholds
    predicted = decide(held_out.predictions, held_out.positive, cut_offs)
    classes = len(held_out.classes)
    return predicted, metrics.confusion(held_out.actual, predicted, classes, held_out.weights)


def _class_rows(sides: Integers | Mask) -> Integers:
    rows = np.bincount(sides)
    return rows[rows > 0]


def _averages(by_class: list[Figures]) -> Figures:
    """A class that is never predicted counts as precision 0: leaving it out would flatter."""
    if len(by_class) < 2:
        return dict.fromkeys(_AVERAGED)
    return {name: float(np.mean([one[name] or 0 for one in by_class])) for name in _AVERAGED}


def _by_fold(held_out: HeldOut, predicted: Integers) -> Figures:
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
