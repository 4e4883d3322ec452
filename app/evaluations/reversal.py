"""A column in which lower means positive is turned round, and so are its thresholds."""

from dataclasses import dataclass
from typing import Self, overload

import numpy as np

from models.core.arrays import Floats
from models.reports.report import Report


@dataclass(frozen=True)
class Reversal:
    """A probability becomes that of the other class, and any other score changes its sign."""

    of_probabilities: bool

    @classmethod
    def of(cls, scores: Floats) -> Self:
        return cls(not np.any((scores < 0) | (scores > 1)))

    @overload
    def turn(self, scores: float) -> float: ...
    @overload
    def turn(self, scores: Floats) -> Floats: ...
    def turn(self, scores: float | Floats) -> float | Floats:
        # Unrounded, 1 - 0.92 would fall short of a threshold of 0.08.
        return np.round(1 - scores, 15) if self.of_probabilities else 0.0 - scores

    def restore_thresholds(self, report: Report) -> None:
        """Put the report's thresholds back on the column's own scale."""
        points = [report, *report.get("by_threshold", ())]
        if report.get("roc"):
            points.append(report["roc"]["youden"])
            for curve in (report["roc"], report["precision_recall"]):
                curve["thresholds"] = [self._back(cut) for cut in curve["thresholds"]]
        for point in points:
            point["threshold"] = self._back(point["threshold"])

    def _back(self, threshold: float | None) -> float | None:
        return None if threshold is None else float(self.turn(threshold))
