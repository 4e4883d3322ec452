"""The design matrix of a logistic fit: dense numbers beside sparse levels and words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers, Mask
from models.core.jit import kernel, reads, writes
from models.core.threads import map_in_threads
from models.data.table import Features
from models.linear.terms import Terms, level_slots

#: Rows are visited in blocks of about this many numbers, which stay in the processor's cache.
BLOCK_CELLS = 160_000
#: A matrix with more numbers than this is worth using as it stands, without a copy.
LARGE_CELLS = 200_000
#: Threads share the rows in up to so many parts, of at least so many numbers.
MOST_PARTS, PART_CELLS = 8, 1_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """Its columns are the intercept, then the `numbers`, the `levels` and the `words`.

    A number is stored as `(value - shift) / unit`. `places` is each term's column.
    """

    numbers: Floats
    levels: sparse.csr_array | None
    words: sparse.csr_array | None
    shifts: Floats
    units: Floats
    places: Integers
    threads: int = 1

    @classmethod
    def build(cls, features: Features, terms: Terms, *, centred: bool, threads: int) -> Self:
        """Unless `centred` is asked for, well-behaved numbers are not copied."""
        is_number = terms.is_number
        medians, numbers = terms.fills[is_number], features.values
        shifts, units = np.zeros(len(medians)), np.ones(len(medians))
        if centred or not _usable_as_given(numbers, terms):
            shifts = medians
            numbers, units = _rescaled(numbers, terms.columns[is_number], medians)
        words = features.words.matrix() if features.words and features.words.width else None
        places = 1 + np.argsort(np.argsort(~is_number, kind="stable"))
        return cls(numbers, _indicators(features, terms), words, shifts, units, places, threads)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def tabular(self) -> int:
        """How many columns come before the words."""
        return 1 + len(self.places)

    @property
    def width(self) -> int:
        return self.tabular + (0 if self.words is None else self.words.shape[1])

    @property
    def dense(self) -> slice:
        return slice(1, 1 + self.numbers.shape[1])

    @property
    def entries(self) -> float:
        """How many of the columns before the words the average row fills."""
        return self.dense.stop + (0 if self.levels is None else self.levels.nnz / len(self))

    @cached_property
    def sparse_parts(self) -> list[tuple[slice, sparse.csr_array, sparse.csc_array]]:
        """The columns, the matrix and its transpose, for the levels and for the words."""
        spans = slice(self.dense.stop, self.tabular), slice(self.tabular, self.width)
        parts = zip(spans, (self.levels, self.words), strict=True)
        return [(span, part, part.T) for span, part in parts if part is not None]

    def blocks(self, width: int, part: slice = slice(None)) -> Iterator[slice]:
        """Cut the rows, or a part of them, for a step that holds `width` numbers for each."""
        size, (first, end, _) = max(BLOCK_CELLS // width, 512), part.indices(len(self))
        return (slice(start, min(start + size, end)) for start in range(first, end, size))

    def add_up(self, of_part: Callable[[slice], Floats], width: int, size: int) -> Floats:
        """The sum, over parts of the rows, of a step that holds `width` numbers a row and gives
        `size` in all.

        The parts and their order do not depend on the threads, so neither does the rounding.
        """
        most = min(len(self) * width // PART_CELLS, self.numbers.size // (4 * size), MOST_PARTS)
        if most < 2:
            return of_part(slice(0, len(self)))
        edges = np.linspace(0, len(self), most - most % 2 + 1).astype(int).tolist()
        parts = [slice(*ends) for ends in pairwise(edges)]
        return reduce(np.add, map_in_threads(of_part, parts, self.threads))

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            numbers=self.numbers.take(rows, axis=0),
            levels=None if self.levels is None else self.levels[rows],
            words=None if self.words is None else self.words[rows],
        )

    def only(self, columns: Mask) -> Self:
        """The intercept and these of the columns before the words."""
        numbers, levels = columns[self.dense], columns[self.dense.stop : self.tabular]
        places = self.places[columns[self.places]]
        return replace(
            self,
            numbers=self.numbers if numbers.all() else self.numbers.compress(numbers, axis=1),
            levels=self.levels[:, levels] if self.levels is not None and levels.any() else None,
            words=None,
            shifts=self.shifts[numbers],
            units=self.units[numbers],
            places=1 + np.argsort(np.argsort(places)),
        )

    def transposed(self, rows: slice) -> Floats:
        """The columns before the words, of shape (`tabular`, n_rows)."""
        numbers = self.numbers[rows].T
        levels = [] if self.levels is None else [self.levels[rows].T.toarray()]
        return np.vstack([np.ones(numbers.shape[1]), numbers, *levels])

    def totals(self, weights: Floats, power: int = 1) -> Floats:
        """Weighted sums of a power of each column: `weights` (m, n_rows) gives (m, width)."""
        totals = np.zeros((len(weights), self.width))
        totals[:, 0] = weights.sum(axis=1)
        for rows in self.blocks(self.dense.stop):
            block = self.numbers[rows]
            totals[:, self.dense] += weights[:, rows] @ (block if power == 1 else block**power)
        for span, _, transposed in self.sparse_parts:
            powers = transposed.copy()
            powers.data **= power
            totals[:, span] = (powers @ weights.T).T
        return totals

    def gram(self, weights: Floats, *, with_levels: bool = True) -> Floats:
        """X'WX over the columns before the words, for weights that are not negative."""
        dense = self.crossed(np.sqrt(weights)[None], with_levels=False)
        if self.levels is None or not with_levels:
            return dense
        gram = np.zeros((self.tabular, self.tabular))
        gram[: len(dense), : len(dense)] = dense
        starts, indices = self.levels.indptr.astype(np.int64), self.levels.indices.astype(np.int64)
        _add_levels(self.numbers, starts, indices, weights, gram)
        return np.tril(gram) + np.tril(gram, -1).T

    def crossed(self, factors: Floats, *, with_levels: bool) -> Floats:
        """Z'Z, where Z sets side by side a copy of X times each row of `factors`."""
        width = len(factors) * (self.tabular if with_levels else self.dense.stop)

        def of_part(part: slice) -> Floats:
            product, scaled = np.zeros((width, width)), np.empty((0, width))
            for rows in self.blocks(min(2 * width, 160), part):
                block = self.numbers[rows]
                if with_levels and self.levels is not None:
                    block = np.hstack([block, self.levels[rows].toarray()])
                if len(scaled) != len(block):
                    scaled = np.empty((len(block), width))
                _scale_rows(block, np.ascontiguousarray(factors[:, rows]), scaled)
                product += scaled.T @ scaled
            return product

        return self.add_up(of_part, width, width**2)

    def to_original(self, coefficients: Floats) -> Floats:
        """The same models, one a row, for numbers in their own units."""
        original = coefficients.copy()
        original[..., self.dense] /= self.units
        original[..., 0] -= original[..., self.dense] @ self.shifts
        return original

    def from_design(self, other: "Design", products: Floats) -> Floats:
        """Restate sums of products of `other`'s columns, such as a Hessian, in these units."""
        for _ in ("columns", "rows"):
            sums = products.reshape(len(products), -1, self.tabular).copy()
            sums[..., self.dense] *= other.units / self.units
            sums[..., self.dense] += sums[..., :1] * ((other.shifts - self.shifts) / self.units)
            products = sums.reshape(products.shape).T
        return products

    def from_original(self, coefficients: Floats) -> Floats:
        converted = coefficients.copy()
        converted[..., 0] += converted[..., self.dense] @ self.shifts
        converted[..., self.dense] *= self.units
        return converted


def _usable_as_given(values: Floats, terms: Terms) -> bool:
    """Sums of squares of these numbers neither overflow nor lose their spread to rounding."""
    only_numbers = len(terms) == values.shape[1] and terms.is_number.all()
    if values.size <= LARGE_CELLS or not (only_numbers and terms.complete):
        return False
    spread = np.median(np.abs(values[:: -(-len(values) // 256)] - terms.fills), axis=0)
    near_zero = np.abs(terms.fills) <= 20 * spread
    size = np.maximum(spread, np.abs(terms.means))
    return bool((near_zero & (size > 1e-30) & (size < 1e30)).all())


def _indicators(features: Features, terms: Terms) -> sparse.csr_array | None:
    blocks, width = [], 0
    for position, column in enumerate(features.columns):
        slots = terms.slots[terms.of_column(position)]
        if column.kind == "category" and len(slots):
            places = np.full(len(terms.known[position]), -1)
            places[slots] = np.arange(width, width + len(slots))
            blocks.append(places[level_slots(features.values[:, position], column)])
            width += len(slots)
    if not blocks:
        return None
    places = np.column_stack(blocks)
    present = places >= 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    return sparse.csr_array((np.ones(starts[-1]), places[present], starts), (len(places), width))


_VECTOR, _MATRIX, _POSITIONS = reads(np.float64), reads(np.float64, 2), reads(np.int64)


def _rescaled(values: Floats, columns: Integers, medians: Floats) -> tuple[Floats, Floats]:
    """Centre columns on their medians, which fill any gap, and bring them within -2 to 2."""
    numbers, units = np.empty((len(values), len(columns))), np.zeros(len(columns))
    _rescale(values, columns, medians, numbers, units)
    return numbers, units


@kernel((_MATRIX, _POSITIONS, _VECTOR, writes(np.float64, 2), writes(np.float64)))
def _rescale(
    values: Floats, columns: Integers, medians: Floats, numbers: Floats, units: Floats
) -> None:
    for row in range(len(values)):
        for j in range(len(columns)):
            value = values[row, columns[j]]
            half = value / 2 - medians[j] / 2 if value == value else 0.0
            numbers[row, j] = half
            units[j] = max(units[j], abs(half))
    for j in range(len(columns)):
        units[j] = units[j] if units[j] > 1e-290 else 1.0
    for row in range(len(values)):
        for j in range(len(columns)):
            numbers[row, j] = numbers[row, j] / units[j] * 2


@kernel((_MATRIX, _MATRIX, writes(np.float64, 2)))
def _scale_rows(block: Floats, factors: Floats, scaled: Floats) -> None:
    width = block.shape[1]
    for row in range(len(block)):
        for k in range(len(factors)):
            factor, start = factors[k, row], k * (width + 1)
            scaled[row, start] = factor
            for j in range(width):
                # An unsigned index needs no test for a negative one, so the loop vectorizes.
                scaled[row, np.uint64(start + 1 + j)] = factor * block[row, j]


@kernel((_MATRIX, _POSITIONS, _POSITIONS, _VECTOR, writes(np.float64, 2)))
def _add_levels(
    numbers: Floats, starts: Integers, indices: Any, weights: Floats, gram: Floats
) -> None:
    """Fill the levels' rows of the lower triangle."""
    dense = 1 + numbers.shape[1]
    for row in range(len(numbers)):
        weight = weights[row]
        for entry in range(starts[row], starts[row + 1]):
            level = dense + indices[entry]
            gram[level, 0] += weight
            for j in range(dense - 1):
                gram[level, 1 + j] += weight * numbers[row, j]
            for other in range(starts[row], entry + 1):
                gram[level, dense + indices[other]] += weight
