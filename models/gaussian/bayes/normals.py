"""Each number column's mean and standard deviation in each class, skipping missing cells."""

import numba
import numpy as np

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads
from models.core.notice import Notice, listing
from models.family import Sample
from models.gaussian.bayes.scorer import Normals
from models.gaussian.variances import (
    borrowed_share,
    degrees_of_freedom,
    pooled_variances,
    refuse_overflow,
)


def fit_normals(sample: Sample, columns: Integers) -> tuple[Normals, list[Notice]]:
    """Constant columns are left out, and a class with no spread borrows from the pooled one."""
    if not len(columns):
        return Normals(columns, np.zeros((sample.outputs, 0)), np.ones((sample.outputs, 0))), []
    names = np.array(sample.features.names, object)[columns]
    totals = _column_sums(
        sample.features.values, sample.target, sample.row_weights(), sample.outputs
    )
    origins, rows, sizes, sums, squares = totals.take(columns, axis=2)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = sums / np.where(rows > 0, sizes, 1)
        within = np.maximum(squares - sums * offsets, 0)
        means, between = _fill_means(origins + offsets, sizes)
        total = within.sum(axis=0) + between
    refuse_overflow(np.isfinite(total), names.tolist())

    freedoms = degrees_of_freedom(sizes, rows)
    pooled = pooled_variances(within.sum(axis=0), total, freedoms.sum(axis=0))
    own = within / np.where(freedoms > 0, freedoms, 1)
    variances = np.where(own > 0, own, borrowed_share(1, freedoms) * pooled)
    variances = np.where(rows > 0, variances, total / np.maximum(sizes.sum(axis=0) - 1, 1))
    varying = (variances > 0).all(axis=0)
    used = np.flatnonzero(varying)
    normals = Normals(columns[used], means.take(used, 1), np.sqrt(variances).take(used, 1))
    borrowing = varying & (own[rows.any(axis=1)] <= 0).any(axis=0)
    return normals, _notices(names[~varying].tolist(), names[borrowing].tolist())


def _fill_means(means: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Give a class with no cells the overall mean. Also returns the between-class squares."""
    seen = sizes > 0
    origin = np.nan_to_num(np.fmax.reduce(means, axis=0))
    gaps = np.where(seen, means - origin, 0)
    offset = (sizes * gaps).sum(axis=0) / np.where(seen.any(axis=0), sizes.sum(axis=0), 1)
    return np.where(seen, means, origin + offset), (sizes * (gaps - offset) ** 2).sum(axis=0)


def _notices(constant: list[str], borrowing: list[str]) -> list[Notice]:
    notices = []
    if constant:
        notices.append(Notice("constant_terms", f"Left out as constant: {listing(constant)}."))
    if borrowing:
        message = (
            f"Without spread in some class, so given the others' in part: {listing(borrowing)}."
        )
        notices.append(Notice("variance_borrowed", message))
    return notices


@kernel((reads(np.float64, 2), reads(np.int64), reads(np.float64), numba.int64))
def _column_sums(values: Floats, target: Integers, weights: Floats, classes: int) -> Floats:
    """For each class and column: its first cell, the count and weight of its cells, and their
    weighted sum and sum of squares about that first cell, which are exactly 0 for a constant.
    """
    totals = np.zeros((5, classes, values.shape[1]))
    totals[0] = np.nan
    for row in range(len(values)):
        k, weight = target[row], weights[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            if value == value:
                if totals[1, k, column] == 0:
                    totals[0, k, column] = value
                deviation = value - totals[0, k, column]
                totals[1, k, column] += 1
                totals[2, k, column] += weight
                totals[3, k, column] += weight * deviation
                totals[4, k, column] += weight * deviation * deviation
    return totals
