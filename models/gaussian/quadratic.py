"""Kernels for the quadratic part of a Gaussian's log density."""

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import require

#: Deviations are cut off at this many standard deviations, so that their squares stay finite.
FARTHEST = 1e100

_BLOCK = 64
_VECTOR, _MATRIX = reads(np.float64), reads(np.float64, 2)


def require_fit(used: Array, width: int, *shaped: tuple[Array, tuple[int, ...]]) -> None:
    """Check that `used` indexes `width` columns, and that each array is finite and as shaped."""
    indexes = used.dtype == np.int64 and used.ndim == 1 and ((used >= 0) & (used < width)).all()
    require(indexes, "it reads columns that it does not have")
    for array, shape in shaped:
        fits = array.shape == shape and array.dtype == np.float64 and array.flags.c_contiguous
        require(fits and np.isfinite(array).all(), "its means and spreads do not fit its columns")


@kernel(
    (_MATRIX, reads(np.int64), _VECTOR, _MATRIX, reads(np.float64, 3), _VECTOR),
    serving=True,
    fastmath={"contract"},
)
def quadratic_scores(
    values: Floats,
    used: Integers,
    scales: Floats,
    means: Floats,
    whiteners: Floats,
    constants: Floats,
) -> Floats:
    """Each class's constant less half the squared Mahalanobis distance, as (n_rows, n_classes).

    The distance is the length of `whiteners[k] @ ((row[used] - means[k]) / scales)`, and each
    whitener is lower triangular. Rows are transposed in blocks, so that the inner loops run
    across rows and vectorize without changing the order of any one row's sums.
    """
    scores = np.empty((len(values), len(means)))
    block = min(_BLOCK, len(values))
    cells, deviations = np.empty((len(used), block)), np.empty((len(used), block))
    whitened, squares = np.empty(block), np.empty(block)
    for start in range(0, len(values), _BLOCK):
        rows = min(_BLOCK, len(values) - start)
        for i in range(len(used)):
            column = values[start:, used[i]]
            for row in range(rows):
                cells[i, row] = column[row]
        for k in range(len(means)):
            squares[:] = 0
            for i in range(len(used)):
                mean, inverse_scale = means[k, i], 1 / scales[i]
                for row in range(rows):
                    deviation = (cells[i, row] - mean) * inverse_scale
                    deviations[i, row] = min(max(deviation, -FARTHEST), FARTHEST)
                    whitened[row] = 0
                # Four terms at a time spare three loads and stores of `whitened`.
                for j in range(0, i - 2, 4):
                    a, b = whiteners[k, i, j], whiteners[k, i, j + 1]
                    c, d = whiteners[k, i, j + 2], whiteners[k, i, j + 3]
                    for row in range(rows):
                        total = whitened[row] + a * deviations[j, row] + b * deviations[j + 1, row]
                        total = total + c * deviations[j + 2, row] + d * deviations[j + 3, row]
                        whitened[row] = total
                for j in range((i + 1) // 4 * 4, i + 1):
                    weight = whiteners[k, i, j]
                    for row in range(rows):
                        whitened[row] += weight * deviations[j, row]
                for row in range(rows):
                    squares[row] += whitened[row] * whitened[row]
            for row in range(rows):
                scores[start + row, k] = constants[k] - squares[row] / 2
    return scores


@kernel(
    (_MATRIX, reads(np.int64), _VECTOR, _VECTOR, _MATRIX, reads(np.float64, 3), _VECTOR),
    serving=True,
    fastmath={"contract", "reassoc"},
)
def sparse_quadratic_scores(
    values: Floats,
    used: Integers,
    scales: Floats,
    usual: Floats,
    at_usual: Floats,
    transposed: Floats,
    constants: Floats,
) -> Floats:
    """As `quadratic_scores`, for rows that differ from a `usual` one in few of their terms.

    `at_usual` is that row's whitened deviation from each class, and `transposed` the whiteners.
    """
    rows, size = len(values), len(used)
    places, moves = np.empty((rows, size), np.int64), np.empty((rows, size))
    counts = np.zeros(rows, np.int64)
    for row in range(rows):
        for j in range(size):
            move = values[row, used[j]] - usual[j]
            if move != 0:
                places[row, counts[row]] = j
                moves[row, counts[row]] = min(max(move / scales[j], -FARTHEST), FARTHEST)
                counts[row] += 1
    scores, whitened = np.empty((rows, len(constants))), np.empty(size)
    for k in range(len(constants)):
        for row in range(rows):
            for i in range(size):
                whitened[i] = at_usual[k, i]
            for entry in range(counts[row]):
                j, move = places[row, entry], moves[row, entry]
                # Unsigned indices need no test for a negative one, so the loop vectorizes.
                for i in range(np.uint64(j - j % 16), np.uint64(size)):
                    whitened[i] += move * transposed[k, j, i]
            square = 0.0
            for i in range(size):
                square += whitened[i] * whitened[i]
            scores[row, k] = constants[k] - square / 2
    return scores


@kernel(
    (_MATRIX, reads(np.int64), _VECTOR, _MATRIX, _MATRIX, _MATRIX, writes(np.float64, 2)),
    serving=True,
    fastmath={"reassoc", "contract"},
)
def add_independent_normals(
    values: Floats,
    used: Integers,
    limits: Floats,
    means: Floats,
    inverse_sds: Floats,
    log_peaks: Floats,
    scores: Floats,
) -> None:
    """Add to `scores` the log density of each `used` cell that is not missing.

    `means`, `inverse_sds` and `log_peaks` (the log density at the mean) have shape
    (n_classes, n_used). A cell counts as no further from a mean than its column's limit.
    """
    cells = np.empty(len(used))
    for row in range(len(values)):
        for i in range(len(used)):
            cells[i] = values[row, np.uint64(used[i])]
        for k in range(len(means)):
            total = 0.0
            for i in range(len(used)):
                value = cells[i]
                z = min(abs(value - means[k, i]), limits[i]) * inverse_sds[k, i]
                total += log_peaks[k, i] - z * z / 2 if value == value else 0.0
            scores[row, k] += total
