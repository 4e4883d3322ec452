"""Compares candidates by their predictions for the same rows, allowing for chance."""

from functools import cached_property
from typing import Literal

import numpy as np

from models.core.arrays import Floats, Integers
from models.reports import metrics
from models.reports.ranking import overall_auc
from models.training.inner_cv import OutOfFold

Metric = Literal["auc", "log_loss", "accuracy", "rmse"]

_RATES = ("auc", "accuracy")
_BLOCKS = 8
#: The spread of fewer blocks is too often zero by luck.
_FEWEST_BLOCKS = 4


def log_loss(held_out: OutOfFold) -> float:
    return metrics.log_loss(held_out.actual, held_out.predictions, held_out.weights)


def _loss(metric: Metric, held_out: OutOfFold) -> float:
    if metric == "log_loss":
        return log_loss(held_out)
    if metric == "auc":
        auc = overall_auc(held_out.actual, held_out.predictions, held_out.weights)
        return 0.5 if np.isnan(auc) else 1 - auc
    if metric == "accuracy":
        wrong = held_out.predictions.argmax(axis=1) != held_out.actual
        return float(np.average(wrong, weights=held_out.weights))
    squares = np.square(held_out.predictions[:, 0] - held_out.actual)
    return float(np.sqrt(np.average(squares, weights=held_out.weights)))


class CandidateScore:
    """How one candidate did. `loss` is the metric turned so that 0 is perfect."""

    def __init__(self, metric: Metric, held_out: OutOfFold) -> None:
        self.metric = metric
        self.held_out = held_out
        self.loss = _loss(metric, held_out)

    @property
    def score(self) -> float:
        return 1 - self.loss if self.metric in _RATES else self.loss

    def ties(self, leader: "CandidateScore") -> bool:
        """Within a trifle of the leader, or within both a point and a standard error."""
        gap = self.loss - leader.loss
        return gap <= self._trifle or (gap <= leader._point and gap <= self._error(leader))

    @property
    def _trifle(self) -> float:
        """A difference too small for these rows to show, or to be worth a larger model."""
        return 1 / len(self.held_out) if self.metric in _RATES else 0.002 * self.loss

    @property
    def _point(self) -> float:
        return 0.01 if self.metric in _RATES else 0.005 * self.loss

    def _error(self, other: "CandidateScore") -> float:
        """The standard error of the gap, from its spread over blocks of the rows."""
        gaps = self._block_losses - other._block_losses
        return float(gaps.std(ddof=1) / np.sqrt(len(gaps))) if len(gaps) else np.inf

    @cached_property
    def _block_losses(self) -> Floats:
        return np.array([_loss(self.metric, self.held_out.take(rows)) for rows in self._blocks()])

    def _blocks(self) -> list[Integers]:
        actual = self.held_out.actual
        # An AUC needs two classes in each block.
        most = len(actual) - np.bincount(actual).max() if self.metric == "auc" else len(actual)
        count = min(_BLOCKS, int(most))
        order = np.argsort(actual, kind="stable")
        return [order[block::count] for block in range(count) if count >= _FEWEST_BLOCKS]
