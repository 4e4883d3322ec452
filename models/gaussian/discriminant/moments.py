"""Each class's size, mean and scatter, from one pass over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numba
import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.core.jit import kernel, reads, writes
from models.data.table import Features
from models.family import Sample
from models.gaussian.variances import degrees_of_freedom, refuse_overflow
from models.linear.terms import Terms

#: Rows are expanded to terms in chunks that stay in the processor's cache.
CHUNK_CELLS = 320_000
LEAST_CHUNK_ROWS = 2048
#: A smaller sum of squares counts as none: its inverse could overflow.
LEAST_SQUARES = 1e-250
#: With so many terms for each column, it pays to skip a row's zeros when summing products.
SPARSE_TERMS = 10


@dataclass(frozen=True, eq=False)
class Moments:
    """`sizes` are total weights and `rows` are counts; every class has a row.

    `within` is the sum of the `scatters`: each class's sums of squares and products about its
    mean, of shape (n_classes, n_terms, n_terms), or `None` if they were not asked for.
    `spread` is `within`, or if that `is_wide`, the rows of which it is the sum of products.
    """

    sizes: Floats
    rows: Floats
    means: Floats
    spread: Floats
    scatters: Floats | None
    is_wide: bool = False

    @cached_property
    def freedoms(self) -> Floats:
        return degrees_of_freedom(self.sizes, self.rows)

    @property
    def freedom(self) -> float:
        """n - K."""
        return float(self.freedoms.sum())

    @cached_property
    def grand_mean(self) -> Floats:
        # Averaging differences keeps a constant term's mean exact.
        return self.means[0] + self.sizes @ (self.means - self.means[0]) / self.sizes.sum()

    @cached_property
    def gaps(self) -> Floats:
        """The rows of which `between` is the sum of products."""
        return (self.means - self.grand_mean) * np.sqrt(self.sizes)[:, None]

    @cached_property
    def within(self) -> Floats:
        return self.spread.T @ self.spread if self.is_wide else self.spread

    @cached_property
    def between(self) -> Floats:
        return self.gaps.T @ self.gaps

    @cached_property
    def total(self) -> Floats:
        return self.within + self.between

    @cached_property
    def within_squares(self) -> Floats:
        return np.square(self.spread).sum(axis=0) if self.is_wide else self.spread.diagonal()

    @cached_property
    def between_squares(self) -> Floats:
        return np.square(self.gaps).sum(axis=0)

    @property
    def total_squares(self) -> Floats:
        return self.within_squares + self.between_squares

    @property
    def varies(self) -> Mask:
        return self.total_squares > LEAST_SQUARES

    def select(self, terms: Integers) -> Self:
        if np.array_equal(terms, np.arange(self.means.shape[1])):
            return self
        return replace(
            self,
            means=self.means.take(terms, 1),
            spread=self.spread[:, terms] if self.is_wide else self.spread[np.ix_(terms, terms)],
            scatters=None if self.scatters is None else self.scatters.take(terms, 1).take(terms, 2),
        )


def class_moments(terms: Terms, sample: Sample, *, by_class: bool) -> Moments:
    """The moments of a sample in which every class has a row."""
    # Sums about a row of the class itself lose few digits, and are exactly 0 for a constant.
    weights = sample.row_weights()
    heaviest, rows, sizes = _survey(sample.target, weights, len(sample.classes))
    origins = terms.matrix(sample.features.take(heaviest))
    with np.errstate(over="ignore", invalid="ignore"):
        if not by_class and len(terms) > len(sample):
            matrix = terms.matrix(sample.features)
            means = origins + _group(matrix, sample.target, weights, origins)[2] / sizes[:, None]
            spread = (matrix - means[sample.target]) * np.sqrt(weights)[:, None]
            moments = Moments(sizes, rows, means, spread, None, is_wide=True)
        else:
            sums, products = _sums_and_products(terms, sample, origins, by_class=by_class)
            offsets = sums / sizes[:, None]
            within = products.sum(axis=0) - sums.T @ offsets
            scatters = products - sums[:, :, None] * offsets[:, None, :] if by_class else None
            moments = Moments(sizes, rows, origins + offsets, within, scatters)
        refuse_overflow(np.isfinite(moments.total_squares), terms.names)
    return moments


def _sums_and_products(
    terms: Terms, sample: Sample, origins: Floats, *, by_class: bool
) -> tuple[Floats, Floats]:
    """Of the deviations from each class's origin."""
    sums, weights = np.zeros(origins.shape), sample.row_weights()
    products = np.zeros((len(origins) if by_class else 1, len(terms), len(terms)))
    for span, matrix in term_chunks(terms, sample.features):
        grouped, ends, chunk_sums = _group(matrix, sample.target[span], weights[span], origins)
        sums += chunk_sums
        for k, block in enumerate(np.split(grouped, ends[:-1]) if by_class else [grouped]):
            if len(terms) >= SPARSE_TERMS * len(terms.known):
                _add_sparse_products(block, products[k])
            else:
                products[k] += block.T @ block
    return sums, products


def term_chunks(terms: Terms, features: Features) -> Iterator[tuple[slice, Floats]]:
    """The design matrix, a few rows at a time, so that the whole of it is never held."""
    step = max(LEAST_CHUNK_ROWS, CHUNK_CELLS // max(len(terms), 1))
    for start in range(0, len(features), step):
        span = slice(start, start + step)
        yield span, terms.matrix(Features(features.columns, features.values[span]))


@kernel((reads(np.int64), reads(np.float64), numba.int64))
def _survey(target: Integers, weights: Floats, classes: int) -> tuple[Integers, Floats, Floats]:
    """Each class's heaviest row, its count of rows and its total weight."""
    heaviest, totals = np.zeros(classes, np.int64), np.zeros((3, classes))
    for row in range(len(target)):
        k, weight = target[row], weights[row]
        if weight > totals[0, k]:
            heaviest[k], totals[0, k] = row, weight
        totals[1, k] += 1
        totals[2, k] += weight
    return heaviest, totals[1], totals[2]


@kernel((reads(np.float64, 2), reads(np.int64), reads(np.float64), reads(np.float64, 2)))
def _group(
    matrix: Floats, target: Integers, weights: Floats, origins: Floats
) -> tuple[Floats, Integers, Floats]:
    """Deviations from the class's origin times the root of the weight, sorted by class; where
    each class ends; and each class's weighted sum of deviations.
    """
    places = np.zeros(len(origins) + 1, np.int64)
    for k in target:
        places[k + 1] += 1
    for k in range(len(origins)):
        places[k + 1] += places[k]
    grouped, sums = np.empty(matrix.shape), np.zeros(origins.shape)
    for row in range(len(matrix)):
        k, weight = target[row], weights[row]
        place, root = places[k], np.sqrt(weight)
        places[k] += 1
        for term in range(matrix.shape[1]):
            deviation = matrix[row, term] - origins[k, term]
            sums[k, term] += weight * deviation
            grouped[place, term] = root * deviation
    return grouped, places[:-1], sums


@kernel((reads(np.float64, 2), writes(np.float64, 2)))
def _add_sparse_products(block: Floats, products: Floats) -> None:
    places = np.empty(block.shape[1], np.uint64)
    for row in block:
        count = 0
        for term in range(len(row)):
            places[count] = term
            count += row[term] != 0
        for i in places[:count]:
            for j in places[:count]:
                products[i, j] += row[i] * row[j]
