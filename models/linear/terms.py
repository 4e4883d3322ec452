"""Columns as the numeric terms of a linear model, coded as R codes them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers, Mask
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require
from models.data.splits import scattered
from models.data.table import Column, Features

#: In `Terms.slots`, the mark of a term that is a number.
NUMBER = -1
MISSING_LEVEL = "(missing)"
#: The levels of a column that is itself one term, and is named as that term.
FLAG_LEVELS = ("(unset)", "(set)")
#: Columns with no gaps take their medians from a fixed draw of rows, with this many cells in all.
MEDIAN_CELLS = 500_000
LEAST_MEDIAN_ROWS = 2000

_MASK = np.dtype(np.bool_)
# Either side of one half, so that rounding in the weights cannot break a tie.
_AROUND = np.array([1 - 1e-12, 1 + 1e-12])


@dataclass(frozen=True, eq=False)
class Terms(Stored, tag="terms"):
    """One term for each number, and one for each level of a category but its reference.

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
    def learn(
        cls,
        features: Features,
        weights: Floats | None = None,
        references: Mapping[int, int] | None = None,
    ) -> Self:
        """A category's reference is its slot in `references`, if that has rows, else its first."""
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
            seen, reference = np.flatnonzero(totals), (references or {}).get(position, 0)
            for slot in seen[seen != reference] if totals[reference] else seen[1:]:
                share, name = totals[slot] / totals.sum(), f"{column.name}={_level(column, slot)}"
                name = column.name if column.levels == FLAG_LEVELS else name
                terms.append((name, position, slot, share, share))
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

    def reference(self, position: int) -> int:
        """The slot of a category that has no term."""
        termless = self.known[position].copy()
        termless[self.slots[self.of_column(position)]] = False
        return int(termless.argmax())

    def reference_level(self, position: int, column: Column) -> str:
        return _level(column, self.reference(position))

    def select(self, terms: Integers) -> Self:
        return replace(
            self,
            names=tuple(self.names[term] for term in terms),
            columns=self.columns[terms],
            slots=self.slots[terms],
            means=self.means[terms],
            fills=self.fills[terms],
        )

    def coding(self, position: int) -> Floats:
        """The values of a category's terms for each of its slots: shape (n_slots, its terms)."""
        terms, known = self.of_column(position), self.known[position]
        indicators = np.arange(len(known))[:, None] == self.slots[terms]
        return np.where(known[:, None], indicators, self.fills[terms])

    def matrix(self, features: Features) -> Floats:
        """Shape (n_rows, n_terms). It may be `features.values` itself, so do not write to it."""
        values = features.values
        if self._are_the_columns and not _has_gaps.compiled(values):
            return values
        matrix = np.empty((len(values), len(self.names)))
        _expand.compiled(values, self.columns, self.slots, self.fills, *self._known_slots, matrix)
        return matrix

    def check(self, features: Features) -> None:
        """Raise `DamagedArtifact` unless `matrix` is safe to run on features of this layout."""
        for array, dtype in (self.columns, np.int64), (self.slots, np.int64), (self.fills, float):
            require(array.shape == (len(self),) and array.dtype == dtype, "its terms are uneven")
        counts = np.array([slot_count(column) for column in features.columns], np.int64)
        require(
            [(known.shape, known.dtype) for known in self.known] == [((n,), _MASK) for n in counts]
            and ((self.columns >= 0) & (self.columns < len(counts))).all()
            and np.array_equal(counts[self.columns] == 0, self.is_number),
            "its terms are not those of its columns",
        )

    @cached_property
    def _are_the_columns(self) -> bool:
        return len(self) == len(self.known) and bool(self.is_number.all())

    @cached_property
    def _known_slots(self) -> tuple[Array, Array]:
        """Where each column's slots start, and all of `known` in one array."""
        starts = np.cumsum([0, *map(len, self.known)], dtype=np.int64)
        return starts, np.concatenate([np.zeros(0, bool), *self.known])


def gap_term(name: str) -> str:
    return f"{name}={MISSING_LEVEL}"


def _level(column: Column, slot: int) -> str:
    return column.levels[slot - 1] if slot <= len(column.levels) else MISSING_LEVEL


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
    drawn = rows[scattered(len(rows), max(MEDIAN_CELLS // max(len(means), 1), LEAST_MEDIAN_ROWS))]
    drawn_values = values if len(drawn) == len(values) else values.take(drawn, axis=0)
    for position, column in enumerate(features.columns):
        if column.kind != "number":
            continue
        if np.isnan(means[position]):
            cells, complete = values[:, position], False
            medians[position] = median_of_present(cells, weights)
            means[position] = shares @ np.where(np.isnan(cells), medians[position], cells)
        else:
            cells = drawn_values[:, position]
            medians[position] = _median(cells, None if weights is None else weights[drawn])
    return medians, means, complete


def median_of_present(cells: Floats, weights: Floats | None) -> float:
    present = ~np.isnan(cells)
    return _median(cells[present], None if weights is None else weights[present])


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


_MATRIX, _POSITIONS = reads(np.float64, 2), reads(np.int64)


@kernel((_MATRIX,), serving=True)
def _has_gaps(values: Floats) -> bool:
    gaps = False
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            gaps |= values[row, column] != values[row, column]
    return gaps


_TERMS = (_POSITIONS, _POSITIONS, reads(np.float64), _POSITIONS, reads(np.bool_))


@kernel((_MATRIX, *_TERMS, writes(np.float64, 2)), serving=True)
def _expand(
    values: Floats,
    columns: Integers,
    slots: Integers,
    fills: Floats,
    starts: Integers,
    known: Mask,
    matrix: Floats,
) -> None:
    for row in range(len(values)):
        for term in range(len(columns)):
            value, start = values[row, columns[term]], starts[columns[term]]
            if slots[term] == NUMBER:
                matrix[row, term] = value if value == value else fills[term]
            else:
                slot = int(value) + 1 if value == value else starts[columns[term] + 1] - start - 1
                matrix[row, term] = slot == slots[term]
                if not known[start + slot]:
                    matrix[row, term] = fills[term]
