"""The AUC as a mean over rows, which gives Hand and Till's interval and DeLong's paired test."""

from dataclasses import dataclass
from math import isfinite, sqrt
from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers
from models.reports.intervals import Units, symmetric_interval
from models.reports.ranking import RowOrder, shares_of_class

#: A variance below this is rounding error.
NO_VARIANCE = 1e-28


@dataclass(frozen=True, eq=False)
class Placed:
    """An AUC, and each row's part in it."""

    auc: float
    placements: Floats


class HandTill:
    """Builds up Hand and Till's (2001) AUC from one class's column of probabilities at a time."""

    def __init__(self, actual: Integers, weights: Floats | None) -> None:
        self._actual = actual
        self._shares = shares_of_class(actual, weights)
        self._present = set(np.flatnonzero(np.bincount(actual, weights)).tolist())
        self._aucs: list[float] = []
        self._placements = np.zeros(len(actual))

    def add(self, position: int, order: RowOrder) -> None:
        classes = len(self._present)
        if position not in self._present or classes < 2:
            return
        is_own = self._actual == position
        ranking = order.rank(is_own, self._shares)
        self._aucs.append(ranking.auc)
        part = np.where(is_own, 1 / classes, 1 / classes / (classes - 1))
        self._placements += order.placements(ranking, is_own) * part

    def result(self) -> Placed | None:
        return Placed(float(np.mean(self._aucs)), self._placements) if self._aucs else None


def place(
    actual: Integers, predictions: Floats, positive: int | None, weights: Floats | None = None
) -> Placed | None:
    """`None` unless at least two classes have rows."""
    if positive is None:
        hand_till = HandTill(actual, weights)
        for position in range(predictions.shape[1]):
            hand_till.add(position, RowOrder(predictions[:, position]))
        return hand_till.result()
    is_positive, order = actual == positive, RowOrder(predictions[:, positive])
    ranking = order.rank(is_positive, weights)
    return Placed(ranking.auc, order.placements(ranking, is_positive)) if ranking.has_both else None


def paired_test(
    a: Placed | None, b: Placed | None, actual: Integers, units: Units
) -> dict[str, Any]:
    """DeLong's two-sided test of a's AUC minus b's, on the same rows."""
    if a is None or b is None:
        return dict.fromkeys(("auc_difference", "auc_difference_ci", "z", "p_value"))
    variance = units.variance(a.placements - b.placements, actual)
    return difference_test(a.auc - b.auc, variance, units)


def difference_test(difference: float, variance: float, units: Units) -> dict[str, Any]:
    interval = symmetric_interval(difference, variance, units, bound=-1)
    test = {"auc_difference": difference, "auc_difference_ci": interval, "z": None, "p_value": None}
    if not isfinite(variance):
        return test
    if variance > NO_VARIANCE:
        z = difference / sqrt(variance)
        return test | {"z": z, "p_value": units.p_value(z)}
    return test | {"z": 0.0, "p_value": 1.0} if difference**2 < NO_VARIANCE else test
