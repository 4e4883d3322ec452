"""Algebra on Hessians and other sums of products, whose columns may be in any units."""

import numpy as np
from numba import float64
from scipy.linalg import eigh, lapack

from models.core.arrays import Floats, Mask
from models.core.jit import kernel, reads, writes

_LASSO_ROUNDS, _SWEEPS = 50, 40
#: Copied columns make a Hessian singular. With less, its inverse would be mostly rounding.
_ACTIVE_PADDING = 1e-10


class Cholesky:
    """Solves with a positive matrix, even one that rounding has left singular."""

    def __init__(self, matrix: Floats, least_padding: float = 1e-15) -> None:
        for padding in least_padding * 1e3 ** np.arange(7):
            scaled, self._scales = _equilibrated(matrix)
            scaled.flat[:: len(matrix) + 1] += padding
            self._upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
            if not failed:
                break

    def solve(self, vector: Floats) -> Floats:
        return self._scales * lapack.dpotrs(self._upper, self._scales * vector)[0]

    def inverse(self) -> Floats:
        upper = lapack.dpotri(self._upper)[0]
        return (upper + np.triu(upper, 1).T) * self._scales * self._scales[:, None]


def dependent_columns(gram: Floats, tolerance: float) -> Mask:
    """Columns of which those before them leave no more than a share `tolerance` unexplained."""
    matrix, dependent = _equilibrated(gram)[0], np.zeros(len(gram), bool)
    if _independent(matrix, tolerance):
        return dependent
    # Cholesky's method, passing over each column that adds nothing.
    upper, rank = np.empty(matrix.shape), 0
    for j in range(len(matrix)):
        explained = upper[:rank, j].copy()
        left = matrix[j, j] - explained @ explained
        dependent[j] = left <= tolerance
        if not dependent[j]:
            upper[rank, j:] = (matrix[j, j:] - explained @ upper[:rank, j:]) / np.sqrt(left)
            rank += 1
    return dependent


def undetermined_columns(gram: Floats, tolerance: float) -> Mask:
    """Columns that take part in any dependence, whatever their order."""
    matrix = _equilibrated(gram)[0]
    if _independent(matrix, 1e-6):
        return np.zeros(len(gram), bool)
    values, vectors = eigh(matrix, check_finite=False, driver="evd")
    return (vectors[:, values < tolerance] ** 2).sum(axis=1) > 1e-8


def solve_lasso(hessian: Floats, lasso: Floats, slopes: Floats, coefficients: Floats) -> None:
    """Move `coefficients` to the least point of a quadratic plus `lasso @ abs(coefficients)`.

    `slopes` is the quadratic's gradient, and is kept up to date. Coordinate descent finds which
    coefficients are zero, but crawls among correlated ones, so those are then solved at once.
    """
    first = 0.0
    for _ in range(_LASSO_ROUNDS):
        first, settled = _descend(hessian, lasso, slopes, coefficients, first)
        if settled:
            return
        _solve_active(hessian, lasso, slopes, coefficients)


def _solve_active(hessian: Floats, lasso: Floats, slopes: Floats, coefficients: Floats) -> None:
    """Go to the least point with these signs. One that reaches zero on the way is held there."""
    active = np.flatnonzero((coefficients != 0) | (lasso == 0))
    values, has_corner = coefficients[active], lasso[active] > 0
    factor = Cholesky(hessian[np.ix_(active, active)], _ACTIVE_PADDING)
    step = -factor.solve(slopes[active] + lasso[active] * np.sign(values))
    held = np.empty((len(active), len(active)))
    for count in range(len(active)):
        crossing = has_corner & (values * (values + step) < 0)
        if not crossing.any():
            break
        reach = np.divide(-values, step, out=np.full(len(active), np.inf), where=crossing)
        first = int(reach.argmin())
        values, step = values + reach[first] * step, (1 - reach[first]) * step
        # Its column of the inverse, less the part in those held, turns the step with no new factor.
        column = factor.solve(np.eye(1, len(active), first)[0]) - held[:count, first] @ held[:count]
        held[count] = column / np.sqrt(column[first])
        step -= column * (step[first] / column[first])
        values[first] = 0
        step[has_corner & (values == 0)] = 0
    moved = values + step
    slopes += (moved - coefficients[active]) @ hessian[active]
    coefficients[active] = moved


def _equilibrated(matrix: Floats) -> tuple[Floats, Floats]:
    """A copy with ones on its diagonal (a zero stays), and what each column was multiplied by."""
    diagonal = matrix.diagonal()
    scales = np.where(diagonal > 1e-280, diagonal, 1) ** -0.5
    return matrix * scales * scales[:, None], scales


def _independent(matrix: Floats, tolerance: float) -> bool:
    upper, failed = lapack.dpotrf(matrix)
    return not failed and bool(upper.diagonal().min(initial=1) ** 2 > tolerance)


@kernel((reads(np.float64, 2), reads(np.float64), writes(np.float64), writes(np.float64), float64))
def _descend(
    hessian: Floats, lasso: Floats, slopes: Floats, coefficients: Floats, first: float
) -> tuple[float, bool]:
    """Returns the greatest gain of any sweep, and whether the last gained next to nothing."""
    for _ in range(_SWEEPS):
        gain = 0.0
        for j in range(len(slopes)):
            diagonal = hessian[j, j] + 1e-280
            unshrunk = diagonal * coefficients[j] - slopes[j]
            shrunk = max(unshrunk - lasso[j], 0.0) + min(unshrunk + lasso[j], 0.0)
            move = shrunk / diagonal - coefficients[j]
            if move != 0:
                coefficients[j] += move
                gain += diagonal * move * move
                for other in range(len(slopes)):
                    slopes[other] += move * hessian[j, other]
        first = max(first, gain)
        if gain <= 1e-8 * first:
            return first, True
    return first, False
