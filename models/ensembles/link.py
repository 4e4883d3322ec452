"""Scores that add up, and the step from them to predictions.

A regression has one score, its value. Two classes have one too, the log-odds of the second.
More have one each, which a softmax turns into probabilities.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from models.core.arrays import Array, Floats
from models.core.jit import kernel, reads, writes
from models.family import Sample
from models.linear.scorer import softmax
from models.trees.scoring.scorer import Link as LinkName

#: No class is less likely than this many rows would make it.
_LEAST_ROWS = 0.05


@dataclass(frozen=True)
class Link:
    """`floor` is the least probability that the rows can bear out.

    A regression's errors are measured in `unit`, so that no square overflows.
    """

    name: LinkName
    floor: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        if not sample.classes:
            return cls("identity", unit=float(np.ptp(sample.target / 2)) or 1.0)
        # A class whose rows weigh little can be that much rarer than their number would allow.
        totals, sizes = sample.class_totals(), np.bincount(sample.target, minlength=sample.outputs)
        lightest = (
            1 if sample.counted else (totals[totals > 0] / sizes[totals > 0]).min(initial=np.inf)
        )
        floor = _LEAST_ROWS * min(lightest / (totals.sum() or 1), 1) / (sample.outputs - 1)
        return cls("logistic" if sample.outputs == 2 else "softmax", floor)

    def prior(self, sample: Sample) -> Floats:
        """The best scores without any column. A class with no rows is only very unlikely."""
        if self.name == "identity":
            mean = np.average(sample.target / self.unit, weights=sample.weights)
            return np.array([mean * self.unit])
        totals = sample.class_totals()
        logs = np.log(np.where(totals > 0, totals / totals.sum(), self.floor))
        return logs[1:] - logs[0] if self.name == "logistic" else logs

    def predictions(self, scores: Floats) -> Floats:
        if self.name == "identity":
            return scores
        if self.name == "logistic":
            return expit(scores * [-1, 1])
        return softmax(scores)

    def scores(self, predictions: Floats) -> Floats:
        if self.name == "identity":
            return predictions
        logs = np.log(predictions.clip(1e-300))
        return logs[:, 1:] - logs[:, :1] if self.name == "logistic" else logs

    def losses(self, scores: Floats, target: Array) -> Floats:
        """Each row's log loss, with probabilities kept off 0 and 1; or half its squared error."""
        losses = self.differentiate(scores, target)[0]
        if self.name == "identity":
            return losses
        return losses.clip(self.floor * scores.shape[1], -np.log(self.floor))

    def differentiate(self, scores: Floats, target: Array) -> tuple[Floats, Floats]:
        """Each row's plain loss, and its slope in each score."""
        if self.name == "identity":
            errors = scores / self.unit - target[:, None] / self.unit
            return errors[:, 0] ** 2 / 2, errors / self.unit
        if self.name == "logistic":
            log_odds = scores[:, 0]
            odds = np.exp(-abs(log_odds))
            losses = np.log1p(odds) + log_odds.clip(0) - log_odds * target
            return losses, (np.where(log_odds > 0, 1, odds) / (1 + odds) - target)[:, None]
        odds, own = _below_top(np.ascontiguousarray(scores)), (np.arange(len(target)), target)
        losses = -odds[own]
        totals = _to_shares(np.exp(odds, out=odds))
        odds[own] -= 1
        return losses + np.log(totals), odds


# NumPy is slow along each of many rows, and a kernel is slow at exponentials, so they take turns.
_IN_LANES = {"reassoc", "nnan", "nsz"}


@kernel((reads(float, 2),), fastmath=_IN_LANES)
def _below_top(scores: Floats) -> Floats:
    below = np.empty(scores.shape)
    for row in range(len(scores)):
        top = scores[row, 0]
        for output in range(scores.shape[1]):
            top = scores[row, output] if scores[row, output] > top else top
        for output in range(scores.shape[1]):
            below[row, output] = scores[row, output] - top
    return below


@kernel((writes(float, 2),), fastmath=_IN_LANES)
def _to_shares(odds: Floats) -> Floats:
    """Divide each row by its total, and return the totals."""
    totals = np.empty(len(odds))
    for row in range(len(odds)):
        total = 0.0
        for output in range(odds.shape[1]):
            total += odds[row, output]
        totals[row], scale = total, 1 / total
        for output in range(odds.shape[1]):
            odds[row, output] *= scale
    return totals
