"""Joins the predictions of several fits into one for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.core.stored import Stored
from models.reports.held_out import HeldOut
from models.reports.report import RESAMPLED
from models.training.bias_variance import split_error
from models.training.evaluation import Method
from models.training.importance import Shuffled
from models.training.rows import LabelledRows, pick


@dataclass(frozen=True, eq=False)
class Tested(Stored, tag="tested"):
    """Predictions for `rows` by a model that did not see them, and the threshold it chose."""

    rows: Integers
    predictions: Floats
    threshold: float | Floats
    shuffled: Shuffled | None = None


def pool(
    method: Method, rows: LabelledRows, fits: Sequence[Tested], by_rule: bool, seed: int
) -> HeldOut:
    extras: dict[str, Any] = {}
    if method == "bootstrap":
        split = split_error(rows, ((fit.rows, fit.predictions, fit.threshold) for fit in fits))
        extras["bias_variance"] = {"resamples": len(fits), **split}
        fits = _one_fit_a_row(len(rows), fits, seed)
    predictions = np.empty((len(rows), len(rows.classes) or 1))
    thresholds = np.empty(len(rows)) if by_rule else None
    folds = np.full(len(rows), -1)
    for index, fit in enumerate(fits):
        predictions[fit.rows], folds[fit.rows] = fit.predictions, index
        if thresholds is not None:
            thresholds[fit.rows] = fit.threshold
    if folds.max() < 0:
        raise BadInput(
            "nothing_held_out",
            f"The method `{method}` left no row to test on: every fit saw each row, a copy of it "
            "or a row of its group. Use the method `cross_validation`, without `time`.",
        )
    tested: Any = slice(None) if folds.min() >= 0 else np.flatnonzero(folds >= 0)
    return HeldOut(
        method=method,
        classes=rows.classes,
        positive=rows.positive,
        actual=rows.target[tested],
        predictions=predictions[tested],
        weights=pick(rows.weights, tested),
        groups=pick(rows.groups, tested),
        folds=folds[tested] if method == "cross_validation" else None,
        thresholds=pick(thresholds, tested),
        extras=extras,
        in_time_order=method == "cross_validation" and rows.times is not None,
        refitted=method in RESAMPLED,
        lone_classes=() if method == "dataset" else rows.lone_classes(),
        subgroups=rows.subgroups and rows.subgroups.take(tested),
    )


def _one_fit_a_row(rows: int, fits: Sequence[Tested], seed: int) -> list[Tested]:
    """Keep a random one of each row's predictions. Their mean would measure a bagged model."""
    misses = np.zeros(rows, np.int64)
    for fit in fits:
        misses[fit.rows] += 1
    turns = np.random.default_rng(seed).integers(misses.clip(min=1))
    thinned = []
    for fit in fits:
        kept = turns[fit.rows] == 0
        turns[fit.rows] -= 1
        thinned.append(Tested(fit.rows[kept], fit.predictions[kept], fit.threshold))
    return thinned
