"""A trained model: all that serving needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.base.calibration import CalibratedScorer, Calibrator
from models.base.scorer import Scorer
from models.core.arrays import Floats, Integers
from models.core.stored import Stored
from models.data.encoder import Encoder
from models.data.table import Table


@dataclass(frozen=True, eq=False)
class Model(Stored, tag="model"):
    """`classes` is empty for a regression, and `positive` is set for two classes only."""

    encoder: Encoder
    scorer: Scorer
    classes: tuple[str, ...]
    positive: int | None

    def predict(self, table: Table) -> Floats:
        """As `Scorer.predict`, for a `table` of raw cells that has the encoder's columns."""
        return self.scorer.predict(self.encoder.encode(table))

    def calibrated(self, calibrator: Calibrator) -> Self:
        """The same model, whose probabilities pass through the `calibrator`."""
        return replace(self, scorer=CalibratedScorer(self.scorer, calibrator))


def decide(probabilities: Floats, positive: int | None, threshold: float | Floats) -> Integers:
    """Each row's class: the positive one at or above the threshold, or else the likeliest."""
    if positive is None:
        return probabilities.argmax(axis=1)
    is_positive = probabilities[:, positive] >= threshold
    return (is_positive if positive == 1 else ~is_positive).astype(np.int64)
