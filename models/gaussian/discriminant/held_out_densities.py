"""Held-out rows' log densities in each class, for a whole grid of RDA's lambdas and gammas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from models.core.arrays import Floats
from models.gaussian.discriminant.covariance import TOLERANCE

#: With fewer terms, an eigendecomposition costs too little to be worth saving.
MANY_TERMS = 100


@dataclass(frozen=True, eq=False)
class Densities:
    points: Floats
    pooled: Floats
    gammas: Sequence[float]

    def of_class(self, mean: Floats, own: Floats) -> Callable[[float], Floats]:
        """From a lambda to shape (n_gammas, n_rows); NaN where the covariance is singular."""
        rows, terms = self.points.shape
        if terms >= MANY_TERMS:
            root = _root(own)
            rank = len(root)
            if rank < terms and 5 * rank * (rank + rows) < terms * (10 * terms + rows):
                return partial(self._of_low_rank, mean, root @ self._on_pooled_axes[1])
        return partial(self._of_full_rank, mean, own)

    def _of_full_rank(self, mean: Floats, own: Floats, blend: float) -> Floats:
        """Every gamma has the same eigenvectors."""
        variances, axes = np.linalg.eigh((1 - blend) * own + blend * self.pooled)
        return _log_densities(
            (self.points - mean) @ axes, self._shrunk(variances, variances.mean())
        )

    def _shrunk(self, variances: Floats, mean: float) -> Floats:
        amounts = np.array(self.gammas)[:, None]
        shrunk = (1 - amounts) * variances + amounts * mean
        return np.where(shrunk < TOLERANCE, np.nan, shrunk)

    @cached_property
    def _on_pooled_axes(self) -> tuple[Floats, Floats, Floats]:
        variances, axes = np.linalg.eigh(self.pooled)
        return variances, axes, self.points @ axes

    def _of_low_rank(self, mean: Floats, root: Floats, blend: float) -> Floats:
        """On the pooled axes each covariance is a diagonal plus a few rows' products.

        So by Woodbury's identity, one eigendecomposition serves every class, lambda and gamma.
        """
        variances, axes, points = self._on_pooled_axes
        deviations, own_variance = points - mean @ axes, np.square(root).sum() / len(axes)
        average = (1 - blend) * own_variance + blend * variances.mean()
        diagonals = self._shrunk(blend * variances, average)
        densities = _log_densities(deviations, diagonals)
        for row, diagonal, gamma in zip(densities, diagonals, self.gammas, strict=True):
            share = (1 - blend) * (1 - gamma)
            if share and len(root) and np.isfinite(diagonal).all():
                row += _correction(deviations, diagonal, np.sqrt(share) * root)
        return densities


def _root(covariance: Floats) -> Floats:
    """R with R'R equal to the covariance, in as many rows as its rank."""
    upper, order, rank, _ = lapack.dpstrf(covariance, tol=TOLERANCE / 1000)
    return np.triu(upper[:rank])[:, np.argsort(order)]


def _log_densities(deviations: Floats, variances: Floats) -> Floats:
    """Of independent terms, for each row of `variances`."""
    distances = (1 / variances) @ np.square(deviations).T
    return -(distances + np.log(variances).sum(axis=1, keepdims=True)) / 2


def _correction(deviations: Floats, diagonal: Floats, root: Floats) -> Floats:
    """What the log densities gain when `root.T @ root` is added to a diagonal covariance."""
    scaled = root / diagonal
    lower = np.linalg.cholesky(np.eye(len(root)) + scaled @ root.T)
    explained = lapack.dtrtrs(lower, (deviations @ scaled.T).T, lower=True)[0]
    return np.square(explained).sum(axis=0) / 2 - np.log(lower.diagonal()).sum()
