"""Single figures. One that is undefined is `None`."""

from math import isfinite, sqrt
from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.reports.intervals import Units, wilson_interval
from models.reports.ranking import sum_of_products

_EPSILON = np.finfo(np.float64).eps


def defined(value: float) -> float | None:
    return float(value) if isfinite(value) else None


def confusion(
    actual: Integers, predicted: Integers, classes: int, weights: Floats | None
) -> Floats:
    cells = np.bincount(actual * classes + predicted, weights, classes**2)
    return cells.reshape(classes, classes).astype(np.float64)


def one_against_rest(matrix: Floats) -> Floats:
    """Each class's tp, fp, fn and tn, of shape (n_classes, 4)."""
    tp = np.diag(matrix)
    mistakes = matrix - np.diag(tp)
    fp, fn = mistakes.sum(axis=0), mistakes.sum(axis=1)
    totals = matrix.sum(axis=1)
    return np.column_stack([tp, fp, fn, np.maximum(totals.sum() - totals - fp, 0)])


def rates(counts: Floats, is_positive: Mask, is_called: Mask, units: Units) -> dict[str, Any]:
    """The rates of one class against the rest, each with its interval."""
    tp, fp, fn, tn = counts.tolist()
    negatives = units.effective(~is_positive)
    figures: dict[str, Any] = {}
    for name, part, rest, rows in (
        ("sensitivity", tp, fn, units.effective(is_positive)),
        ("specificity", tn, fp, negatives),
        ("precision", tp, fp, units.effective(is_called)),
        ("negative_predictive_value", tn, fn, units.effective(~is_called)),
        ("false_positive_rate", fp, tn, negatives),
    ):
        figures[name] = _ratio(part, part + rest)
        figures[f"{name}_ci"] = wilson_interval(figures[name], rows)
    return figures | {"f1": _ratio(2 * tp, 2 * tp + fp + fn)}


def agreement(matrix: Floats, effective_rows: float) -> dict[str, Any]:
    shares = matrix / matrix.sum()
    actual, called = shares.sum(axis=1), shares.sum(axis=0)
    accuracy = min(1.0, float(np.trace(matrix) / matrix.sum()))
    chance = sum_of_products(actual, called)
    return {
        "accuracy": accuracy,
        "accuracy_ci": wilson_interval(accuracy, effective_rows),
        "kappa": _ratio(accuracy - chance, 1 - chance),
    }


def balanced_accuracy(matrix: Floats) -> float:
    totals = matrix.sum(axis=1)
    return float(np.mean(np.diag(matrix)[totals > 0] / totals[totals > 0]))


def positive_rate(counts: Floats, effective_rows: float) -> dict[str, Any]:
    """The share of the rows that are predicted positive."""
    rate = min(1.0, float(counts[:2].sum() / counts.sum()))
    return {"positive_rate": rate, "positive_rate_ci": wilson_interval(rate, effective_rows)}


def log_loss(actual: Integers, probabilities: Floats, weights: Floats | None = None) -> float:
    """A probability of 0 for the actual class counts as 2.2e-16, as in scikit-learn."""
    given = _of_actual(actual, probabilities)
    return -float(np.average(np.log(np.maximum(given, _EPSILON, out=given)), weights=weights))


def brier(actual: Integers, probabilities: Floats, weights: Floats | None = None) -> float:
    """The squared error of one class's probability; with more than two, the sum over classes."""
    if probabilities.shape[1] == 2:
        return float(np.average(np.square(probabilities[:, 1] - actual), weights=weights))
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    errors = squares - 2 * _of_actual(actual, probabilities) + 1
    return max(0.0, float(np.average(errors, weights=weights)))


def commonest_class(matrix: Floats, classes: tuple[str, ...]) -> dict[str, Any]:
    """What always guessing the commonest class scores."""
    shares = matrix.sum(axis=1) / matrix.sum()
    return {"label": classes[shares.argmax()], "accuracy": float(shares.max()), "auc": 0.5}


def losses_of_class_shares(matrix: Floats) -> dict[str, float]:
    """What giving every row the class shares as its probabilities scores."""
    shares = matrix.sum(axis=1) / matrix.sum()
    seen = shares[shares > 0]
    return {
        "log_loss": abs(sum_of_products(seen, np.log(seen))),
        "brier": (1 - sum_of_products(seen, seen)) / (2 if len(matrix) == 2 else 1),
    }


def regression_errors(actual: Floats, predicted: Floats, weights: Floats | None) -> dict[str, Any]:
    # Scaling first keeps the squares of very large and very small values in range.
    scale = float(max(np.abs(actual).max(), np.abs(predicted).max())) or 1.0
    scaled = actual / scale
    errors = scaled - predicted / scale
    squared = float(np.average(np.square(errors), weights=weights))
    spread = float(
        np.average(np.square(scaled - np.average(scaled, weights=weights)), weights=weights)
    )
    return {
        "rmse": defined(sqrt(squared) * scale),
        "mae": defined(float(np.average(np.abs(errors), weights=weights)) * scale),
        "r2": defined(1 - squared / spread) if spread and np.ptp(scaled) else None,
    }


def _of_actual(actual: Integers, probabilities: Floats) -> Floats:
    width = probabilities.shape[1]
    places = np.arange(0, probabilities.size, width)
    places += actual
    return probabilities.ravel().take(places)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
