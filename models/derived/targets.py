"""What the columns that are derived from labels share: the folds, and the scale of a score."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.data.splits import deal
from models.family import Sample

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Targets:
    """`weights` are in rows. `prior` holds each class's share, or a regression's mean.

    A row's derived cells are learned from the other `folds`, so they never hold its own label.
    """

    values: Array
    classes: tuple[str, ...]
    positive: int
    weights: Floats
    prior: Floats
    folds: Integers

    @classmethod
    def of(cls, sample: Sample, seed: int) -> Self:
        weights = sample.row_weights()
        if weights.any() and not sample.counted:
            weights = weights / weights.max()
            weights *= np.count_nonzero(weights) / weights.sum()
        if sample.classes:
            # Half a row keeps the share of a class that has no rows above 0.
            totals = np.bincount(sample.target, weights, sample.outputs) + 0.5
            prior, strata = totals / totals.sum(), sample.target
        else:
            prior = np.array([(weights * sample.target).sum() / (weights.sum() or 1)])
            strata = np.zeros(len(sample), np.int64)
        folds = deal(strata, sample.groups, [1] * FOLDS, seed)
        positive = 1 if sample.positive is None else sample.positive
        return cls(sample.target, sample.classes, positive, weights, prior, folds)

    def scores(self, shares: Floats) -> Floats:
        """The last axis of class shares as the positive log-odds, or as centred logarithms."""
        logs = np.log(shares)
        if len(self.classes) == 2:
            return logs[..., [self.positive]] - logs[..., [1 - self.positive]]
        return logs - logs.mean(axis=-1, keepdims=True)

    def score_names(self, name: str) -> list[str]:
        if not self.classes:
            return [f"score({name})"]
        shown = [self.classes[self.positive]] if len(self.classes) == 2 else self.classes
        return [f"score({name} for {label})" for label in shown]
