"""Columns as the numeric terms of a linear model, coded as R codes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.stored import Stored
from models.table import Column, Features

#: In `Terms.slots`, the mark of a term that is a number.
NUMBER = -1
MISSING_LEVEL = "(missing)"
#: A column with no gaps takes its median from this many evenly spaced rows at most.
MEDIAN_ROWS = 50_000

# Either side of one half, so that rounding in the weights cannot break a tie.
_AROUND = np.array([1 - 1e-12, 1 + 1e-12])


@dataclass(frozen=True, eq=False)
class Terms(Stored, tag="terms"):
    """One term for each number, and one for each level of a category but its first.

    The first five fields have an entry for each term: `columns` is its column's position,
    `slots` its level (see `level_slots`), `means` its training average, and `fills` what stands
    in for a missing number or an unknown level. `known` says, for each column, which of its
    slots training saw, and `complete` whether no number was missing.
    """

    names: tuple[str, ...]
    columns: Integers
    slots: Integers
    means: Floats
    fills: Floats
    known: tuple[Mask, ...]
    complete: bool = False

    @classmethod
    def learn(cls, features: Features, weights: Floats | None = None) -> Self:
        medians, means, complete = _centres(features, weights)
        terms: list[tuple[str, int, int, float, float]] = []
        known = []
        for position, column in enumerate(features.columns):
            if column.kind == "number":
                terms.append((column.name, position, NUMBER, means[position], medians[position]))
                known.append(np.zeros(0, bool))
                continue
            slots = level_slots(features.values[:, position], column)
            totals = np.bincount(slots, weights, slot_count(column))
            totals[0] = 0
            known.append(totals > 0)
            levels = ("", *column.levels, MISSING_LEVEL)
            for slot in np.flatnonzero(totals)[1:]:
                share = totals[slot] / totals.sum()
                terms.append((f"{column.name}={levels[slot]}", position, slot, share, share))
        names, columns, slots_, averages, fills = zip(*terms, strict=True) if terms else [()] * 5
        return cls(
            names,
            np.array(columns, np.int64),
            np.array(slots_, np.int64),
            np.array(averages, np.float64),
            np.array(fills, np.float64),
            tuple(known),
            complete,
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_number(self) -> Mask:
        return self.slots == NUMBER

    def of_column(self, position: int) -> slice:
        return slice(*np.searchsorted(self.columns, [position, position + 1]).tolist())

    def coding(self, position: int) -> Floats:
        """The values of a category's terms for each of its slots: shape (n_slots, its terms)."""
        terms, known = self.of_column(position), self.known[position]
        indicators = np.arange(len(known))[:, None] == self.slots[terms]
        return np.where(known[:, None], indicators, self.fills[terms])

    def matrix(self, features: Features) -> Floats:
        """Shape (n_rows, n_terms). It may be `features.values` itself, so do not write to it."""
        values = features.values
        if len(self) == values.shape[1] and self.is_number.all():
            gaps = np.isnan(values)
            return np.where(gaps, self.fills, values) if gaps.any() else values
        matrix = values.take(self.columns, axis=1)
        np.copyto(matrix, self.fills, where=np.isnan(matrix))
        for position, column in enumerate(features.columns):
            if column.kind == "category":
                slots = level_slots(values[:, position], column)
                matrix[:, self.of_column(position)] = self.coding(position)[slots]
        return matrix


def slot_count(column: Column) -> int:
    return len(column.levels) + 2 if column.kind == "category" else 0


def level_slots(cells: Floats, column: Column) -> Integers:
    """Number a category's cells: 0 if unknown, then its levels from 1, and missing last."""
    return np.where(np.isnan(cells), len(column.levels), cells).astype(np.int64) + 1


def _centres(features: Features, weights: Floats | None) -> tuple[Floats, Floats, bool]:
    """Each number's median, its mean once that has filled its gaps, and whether none has gaps."""
    values = features.values
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    means = shares @ values
    medians, complete = np.zeros(len(means)), True
    rows = np.arange(len(values)) if weights is None else np.flatnonzero(weights)
    spaced = rows[:: -(-len(rows) // MEDIAN_ROWS)]
    spaced_values = values if len(spaced) == len(values) else values.take(spaced, axis=0)
    for position, column in enumerate(features.columns):
        if column.kind != "number":
            continue
        if np.isnan(means[position]):
            cells, complete = values[:, position], False
            gaps = np.isnan(cells)
            medians[position] = _median(cells[~gaps], None if weights is None else weights[~gaps])
            means[position] = shares @ np.where(gaps, medians[position], cells)
        else:
            cells = spaced_values[:, position]
            medians[position] = _median(cells, None if weights is None else weights[spaced])
    return medians, means, complete


def _median(cells: Floats, weights: Floats | None) -> float:
    """The median, with a weight counting as that many copies; 0 if there are no cells."""
    if weights is None:
        if not len(cells):
            return 0.0
        middle = len(cells) // 2
        parted = np.partition(cells, middle)
        lower = parted[middle] if len(cells) % 2 else parted[:middle].max()
        return float(lower / 2 + parted[middle] / 2)
    if not weights.any():
        return 0.0
    order = np.argsort(cells)
    reached = np.cumsum(weights[order])
    lower, upper = cells[order[np.searchsorted(reached, reached[-1] / 2 * _AROUND)]]
    return float(lower / 2 + upper / 2)
