"""Predictions for rows that the model was not fitted on: the source of every report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.stored import Stored
from models.data.table import Column
from models.reports.intervals import Units


@dataclass(frozen=True, eq=False)
class Subgroups(Stored, tag="subgroups"):
    """The categories that split a report, and each row's place in the levels of each.

    `positions` has shape (n_rows, n_columns). A missing cell is one past the last level.
    """

    columns: tuple[Column, ...]
    positions: Array

    @classmethod
    def of(cls, columns: Sequence[Column], positions: Sequence[Integers]) -> Self:
        return cls(tuple(columns), _narrow(np.column_stack(positions)))

    def take(self, rows: Integers) -> Self:
        return replace(self, positions=self.positions[rows])


@dataclass(frozen=True, eq=False)
class HeldOut(Stored, tag="held_out"):
    """`actual` holds positions in `classes`, or values if `classes` is empty (a regression).

    `predictions` is finite, of shape (n_rows, outputs). Rows that share one of the `groups`
    count once in an interval. `folds` holds each row's fold, and `thresholds` the cut-off that a
    rule chose without that row. `extras` holds JSON values that the report passes on. The folds
    are periods if `in_time_order`.

    The rows are `refitted` if other fits than the served one scored them. `lone_classes` holds the
    positions of classes that those fits cannot have known when they scored their rows.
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
    refitted: bool = False
    lone_classes: tuple[int, ...] = ()
    subgroups: Subgroups | None = None

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def units(self) -> Units:
        return Units(self.weights, self.groups)

    def take(self, rows: Integers) -> Self:
        names = ("actual", "predictions", "weights", "groups", "folds", "thresholds")
        present = {name: array for name in names if (array := getattr(self, name)) is not None}
        taken = {name: array.take(rows, axis=0) for name, array in present.items()}
        return replace(self, subgroups=self.subgroups and self.subgroups.take(rows), **taken)

    def measurable(self) -> Self:
        """Without the rows of lone classes."""
        if not self.lone_classes:
            return self
        return self.take(np.flatnonzero(~np.isin(self.actual, self.lone_classes)))

    def testable(self) -> Self:
        """Without any class of one row or group among many, whose variance no test can know."""
        if len(self.classes) <= 2 or not len(self):
            return self
        is_lone = self.units.by_class(self.actual) == 1
        return self.take(np.flatnonzero(~is_lone[self.actual])) if is_lone.any() else self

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
