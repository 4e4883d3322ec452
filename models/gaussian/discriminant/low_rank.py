"""The covariance of more terms than rows, which is never written out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.core.arrays import Floats
from models.core.stored import Stored


@dataclass(frozen=True, eq=False)
class LowRank(Stored, tag="low_rank"):
    """A symmetric matrix with the eigenvalues `values` along the orthonormal rows of `axes`, and
    `rest` in every other direction.

    >>> matrix = LowRank(np.array([[0.6, 0.8]]), np.array([26.0]), 1.0)
    >>> (np.eye(2) @ matrix).round(9).tolist()
    [[10.0, 12.0], [12.0, 17.0]]
    """

    axes: Floats
    values: Floats
    rest: float

    __array_ufunc__ = None  # So that NumPy leaves `array @ self` to this class.

    @classmethod
    def of(cls, root: Floats) -> Self:
        """`root.T @ root`."""
        axes, lengths, _ = np.linalg.svd(root.T, full_matrices=False)
        return cls(np.ascontiguousarray(axes.T), lengths**2, 0.0)

    def shrunk(self, amount: float) -> Self:
        """Towards the identity."""
        return replace(self, values=(1 - amount) * self.values + amount, rest=amount)

    def inverse_root(self) -> Self:
        return replace(self, values=self.values**-0.5, rest=self.rest**-0.5)

    @property
    def T(self) -> Self:
        return self

    def __rmatmul__(self, rows: Floats) -> Floats:
        return self.rest * rows + (rows @ self.axes.T * (self.values - self.rest)) @ self.axes
