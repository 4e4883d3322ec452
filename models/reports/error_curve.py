"""An ensemble's error against its number of learners."""

from typing import Any, Literal

import numpy as np

from models.core.arrays import Array, Floats
from models.family import Sample

_POINTS = 12


def curve_sizes(learners: int) -> list[int]:
    """Where to measure: closely at first, where the error moves most."""
    return np.unique(np.geomspace(1, learners, _POINTS).round().astype(int)).tolist()


def error_of(totals: Floats, voters: Array, sample: Sample) -> float | None:
    """The share of rows misclassified, or a regression's root mean squared error.

    `totals` adds up the answers of each row's `voters`. A row with none does not count.
    """
    weights = voters > 0 if sample.weights is None else sample.weights * (voters > 0)
    if not weights.any():
        return None
    if sample.classes:
        return float(weights[totals.argmax(axis=1) != sample.target].sum() / weights.sum())
    misses = totals[:, 0] / np.maximum(voters, 1) - sample.target
    unit = np.abs(misses).max() or 1.0
    return float(unit * np.sqrt(np.average((misses / unit) ** 2, weights=weights)))


def error_curve(
    method: Literal["out_of_bag", "training"], sample: Sample, errors: dict[int, float | None]
) -> dict[str, Any]:
    return {
        "method": method,
        "metric": "error_rate" if sample.classes else "rmse",
        "points": [{"learners": size, "error": error} for size, error in errors.items()],
    }
