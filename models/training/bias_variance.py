"""Splits the error of many bootstrap fits into bias and variance."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from models.base.model import decide
from models.core.arrays import Floats, Integers
from models.training.rows import LabelledRows, pick


class _Moments:
    """Running sums over the fits that missed each row."""

    def __init__(self, rows: int, outputs: int) -> None:
        self.fits = np.zeros(rows)
        self.misses = np.zeros((rows, outputs))
        self.squares = np.zeros(rows)

    def add(self, rows: Integers, misses: Floats) -> None:
        self.fits[rows] += 1
        self.misses[rows] += misses
        self.squares[rows] += np.square(misses).sum(axis=1)

    def split(self, weights: Floats | None, scale: float) -> dict[str, float | None]:
        rows = np.flatnonzero(self.fits >= 2)
        if not len(rows):
            return dict.fromkeys(("error", "bias", "variance"))
        fits, squares = self.fits[rows], self.squares[rows]
        spread = (squares - np.square(self.misses[rows]).sum(axis=1) / fits) / (fits - 1)
        error = scale * float(np.average(squares / fits, weights=pick(weights, rows)))
        variance = scale * float(np.average(spread.clip(min=0), weights=pick(weights, rows)))
        return {"error": error, "bias": max(error - variance, 0.0), "variance": variance}


def split_error(
    rows: LabelledRows, fits: Iterable[tuple[Integers, Floats, float | Floats]]
) -> dict[str, Any]:
    """Split the error into bias and variance, given each fit's rows, predictions and threshold.

    For squared error, E|f - y|^2 = |E f - y|^2 + Var f, where f varies with the resample. The
    variance is the unbiased estimate, and the bias includes the noise that no model can remove.
    A label is a one-hot vector, so half its squared error is the misclassification rate.
    """
    outputs = len(rows.classes) or 1
    scores, labels = _Moments(len(rows), outputs), _Moments(len(rows), outputs)
    one_hot = np.eye(outputs)
    for tested, predictions, threshold in fits:
        if not rows.classes:
            scores.add(tested, predictions - rows.target[tested, None])
            continue
        actual = one_hot[rows.target[tested]]
        scores.add(tested, predictions - actual)
        labels.add(tested, one_hot[decide(predictions, rows.positive, threshold)] - actual)
    if not rows.classes:
        return {"loss": "squared_error", **scores.split(rows.weights, 1)}
    brier = scores.split(rows.weights, 0.5 if outputs == 2 else 1)
    return {"loss": "misclassification", **labels.split(rows.weights, 0.5), "brier": brier}
