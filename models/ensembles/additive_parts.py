"""From an additive model's coefficients to its scores and back, by the quickest products."""

from typing import Any

import numpy as np
from scipy import sparse

from models.core.arrays import Floats

#: Up to so many rows times terms, a dense product takes less time than calling a sparse one.
_FEW_CELLS = 20_000
#: A table with more terms than rows is rotated if it has at most so many rows, and cells.
MOST_ROTATED_ROWS, _MOST_ROTATED_CELLS = 500, 10_000_000


class Part:
    """Some steps' share of the scores: `design @ basis @ coefficients`, in `width` columns.

    Its effects fill the `cells` of the model's table. A ridge's answer is a sum of the rows, so
    with many terms, the coefficients are along the rows' own axes, which are fewer.
    """

    def __init__(
        self, design: sparse.csr_array, basis: sparse.csr_array, width: int, cells: Any
    ) -> None:
        self.cells, self._width = cells, width
        rows, terms = design.shape[0], basis.shape[1]
        self._to_scores: list[Any] = [basis, design]
        self._to_effects: list[Any] = [basis]
        if rows * terms <= _FEW_CELLS:
            self._to_scores = [(design @ basis).toarray()]
        elif rows <= min(MOST_ROTATED_ROWS, terms / 2) and rows * terms <= _MOST_ROTATED_CELLS:
            matrix = (design @ basis).toarray()
            squares, axes = np.linalg.eigh(matrix @ matrix.T)
            is_real = squares > 1e-12 * squares[-1]
            lengths, axes = np.sqrt(squares[is_real]), axes[:, is_real]
            self._to_scores = [axes * lengths]
            self._to_effects = [axes / lengths, design.T, basis.T, basis]
        self._from_scores = [factor.T for factor in reversed(self._to_scores)]
        self.size = self._to_scores[0].shape[1] * width

    def moves(self, coefficients: Floats) -> Floats:
        return self._multiply(self._to_scores, coefficients)

    def effects(self, coefficients: Floats) -> Floats:
        return self._multiply(self._to_effects, coefficients)

    def gradient(self, slopes: Floats) -> Floats:
        """From the loss's `slopes` in the scores."""
        return self._multiply(self._from_scores, slopes).ravel()

    def curvature(self, curves: Floats) -> Floats:
        """The Hessian's diagonal, from the loss's `curves` in the scores."""
        return self._multiply([factor**2 for factor in self._from_scores], curves).ravel()

    def _multiply(self, factors: list[Any], values: Floats) -> Floats:
        values = values.reshape(-1, self._width)
        for factor in factors:
            values = factor @ values
        return values
