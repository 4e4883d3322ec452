"""Puts a report together from held-out predictions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from models.core.notice import Notice
from models.reports import cautions, metrics
from models.reports.classification import Classification
from models.reports.held_out import HeldOut
from models.reports.subgroups import report_subgroups
from models.reports.thresholds import DEFAULT_THRESHOLD

#: Their rows were scored by other fits than the served one.
RESAMPLED = ("cross_validation", "leave_one_out", "out_of_bag", "bootstrap")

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
    if held_out.subgroups is not None:
        figures["subgroups"] = report_subgroups(held_out, held_out.subgroups, threshold)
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
    return {"metrics": errors, "baseline": baseline}, cautions.about_regression(errors, baseline)


def _classify(held_out: HeldOut, threshold: float | None) -> tuple[Report, Iterable[Notice]]:
    classified = Classification(held_out, threshold)
    figures = classified.figures() | {
        "auc_ci_approximate": held_out.method in RESAMPLED,
        "auc_ci_widened": held_out.refitted,
    }
    context = {"classes": list(held_out.classes), "method": held_out.method}
    notices = [
        *cautions.about_pooled_periods(classified.pooled_auc),
        *cautions.about_groups(held_out.units.few_groups),
        *cautions.about_classes(
            figures | context, classified.effective_rows, held_out.lone_classes
        ),
    ]
    return figures, notices
