"""Covariance matrices: finding what makes one singular, shrinking it and inverting it."""

import numpy as np
from scipy.linalg import lapack

from models.core.arrays import Floats, Mask
from models.linear.algebra import dependent_columns

#: A term is redundant if the terms before it leave less than this share of its variance.
TOLERANCE = 1e-9
LEAST_SHRINKAGE = 1e-6


def independent_terms(covariance: Floats) -> Mask:
    """Which terms vary, and are not linear combinations of the terms before them."""
    return ~dependent_columns(covariance, TOLERANCE)


def shrink(covariance: Floats, amount: float) -> Floats:
    """Move towards the multiple of the identity that has the same trace.

    >>> shrink(np.array([[1.0, 1.0], [1.0, 3.0]]), 0.5).tolist()
    [[1.5, 0.5], [0.5, 2.5]]
    """
    if not amount or not len(covariance):
        return covariance
    target = np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    return (1 - amount) * covariance + amount * target


def estimate_shrinkage(terms: int, squares: float, freedom: float) -> float:
    """Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010), as scikit-learn's.

    `squares` is the sum of all the squared correlations.
    """
    if squares <= terms:
        return 1.0
    estimate = (squares + terms**2) / ((freedom + 1) * (squares - terms))
    return min(max(estimate, LEAST_SHRINKAGE), 1.0)


def whitener(covariance: Floats) -> Floats:
    """The lower triangular W for which W'W is the inverse of the covariance."""
    if not len(covariance):
        return covariance
    inverse, _ = lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)
    return np.ascontiguousarray(inverse)


def whiteners_of(covariances: Floats) -> Floats:
    return np.stack([whitener(covariance) for covariance in covariances])
