"""A cheap stand-in for the Hessian of many classes: each class's own block, and none between."""

import numpy as np

from models.core.arrays import Floats, Mask
from models.linear.algebra import Cholesky
from models.linear.design import Design
from models.linear.likelihood import Likelihood

#: A block takes in the levels, or else the numbers, if it then has at most so many cells a row.
_CELLS_WITH_LEVELS, _CELLS_WITH_NUMBERS = 4, 30


class ClassBlocks:
    """Columns beyond the block, such as words, have only their diagonal.

    Each class's rows lie in a corner of their own, where any column is much like the intercept.
    So columns are measured from their means among the rows that are in doubt for the class.
    """

    def __init__(self, likelihood: Likelihood, free: Mask, ridge: Floats, fitted: Floats) -> None:
        design, variances = likelihood.design, likelihood.variances(fitted)
        self._kept, self._against_baseline = free[-1], ~free[0]
        # Columns without a ridge may all but repeat one another. Unless the block holds them all,
        # the slope between them looks too slight to follow, and the fit stops short.
        is_loose = (self._kept & (ridge == 0))[1:].any()
        self._width = width = design.tabular if is_loose else _block_width(design)
        ridge = ridge + 1e-12 * likelihood.least_weight
        totals = design.totals(variances)
        self._means = totals / (totals[:, :1] + ridge[0])
        self._means[:, 0] = 0
        spreads = (design.totals(variances, 2) - totals * self._means).clip(0)
        self._inverse_diagonal = self._kept / (spreads + ridge)
        self._inverses = np.zeros((len(free), width - 1, width - 1))
        kept = np.flatnonzero(self._kept[1:width])
        inner = np.ix_(kept, kept)
        for k, weights in enumerate(variances if len(kept) else ()):
            gram = design.gram(weights, with_levels=width == design.tabular)[1:, 1:]
            gram += np.diag(ridge[1:width]) - np.outer(totals[k, 1:width], self._means[k, 1:width])
            self._inverses[k][inner] = Cholesky(gram[inner]).inverse()

    def solve(self, gradient: Floats) -> Floats:
        """Adding the same to every class changes no probability, so no step does that."""
        slopes = gradient.copy()
        slopes[0] -= gradient.sum(axis=0) * self._against_baseline
        slopes -= slopes.mean(axis=0)
        slopes -= slopes[:, :1] * self._means
        step, block = slopes * self._inverse_diagonal, slice(1, self._width)
        step[:, block] = (self._inverses @ slopes[:, block, None])[..., 0]
        step[:, 0] -= np.einsum("kj,kj->k", step, self._means)
        step -= np.where(self._against_baseline, step[0], step.mean(axis=0))
        return step


def _block_width(design: Design) -> int:
    if design.tabular**2 <= _CELLS_WITH_LEVELS * len(design):
        return design.tabular
    return design.dense.stop if design.dense.stop**2 <= _CELLS_WITH_NUMBERS * len(design) else 1
