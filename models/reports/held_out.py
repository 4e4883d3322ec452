"""Predictions for rows that the model was not fitted on: the source of every report."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.stored import Stored


@dataclass(frozen=True, eq=False)
class HeldOut(Stored, tag="held_out"):
    """`actual` holds positions in `classes`, or values if `classes` is empty (a regression).

    `predictions` is finite, of shape (n_rows, outputs). Rows that share one of the `groups`
    count once in an interval. `folds` holds each row's fold, and `thresholds` the cut-off that a
    rule chose without that row. `extras` holds JSON values that the report passes on. The folds
    are periods if `in_time_order`.
    """

    method: str
    classes: tuple[str, ...]
    positive: int | None
    actual: Array
    predictions: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    folds: Integers | None = None
    thresholds: Floats | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    in_time_order: bool = False

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, rows: Integers) -> Self:
        names = ("actual", "predictions", "weights", "groups", "folds", "thresholds")
        present = {name: array for name in names if (array := getattr(self, name)) is not None}
        return replace(self, **{name: array.take(rows, axis=0) for name, array in present.items()})

    def for_storage(self) -> Self:
        """The least from which a report at any other threshold can be built."""
        return replace(
            self,
            actual=_narrow(self.actual) if self.classes else self.actual,
            folds=None if self.folds is None else _narrow(self.folds),
            thresholds=None,
        )


def _narrow(positions: Integers) -> Array:
    return positions.astype(np.min_scalar_type(-1 - positions.max(initial=0)))
