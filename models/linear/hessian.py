"""Newton steps from a Hessian that is kept for as long as it serves."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from models.core.arrays import Floats, Mask
from models.linear.algebra import Cholesky, solve_lasso
from models.linear.likelihood import Likelihood, Point

#: A Hessian is formed for at most this many coefficients.
MAX_EXACT = 3000
REMEMBERED_STEPS = 10


@dataclass(frozen=True, eq=False)
class Penalty:
    """`ridge / 2 * b**2 + lasso * abs(b)`, with a strength for each column of the design.

    `free` has the shape of the coefficients, and is false for those that are held at zero.
    A `firm` one holds every column so tightly that a whole Hessian would cost more than it saves.
    """

    free: Mask
    ridge: Floats
    lasso: Floats
    firm: bool = False

    @classmethod
    def of(cls, equations: int, kept: Mask, ridge: Floats, lasso: Floats) -> "Penalty":
        """A penalized column is free in every class, so that the baseline does not matter."""
        free = np.tile(kept, (equations, 1))
        if equations > 1:
            free[0] &= (ridge > 0) | (lasso > 0)
        return cls(free, ridge, lasso)

    @property
    def kept(self) -> Mask:
        """The columns that are in the model. Only the baseline's equation can lack one."""
        return self.free[-1].copy()

    def value(self, coefficients: Floats) -> float:
        return float((coefficients**2 @ self.ridge / 2 + np.abs(coefficients) @ self.lasso).sum())

    def smooth_gradient(self, point: Point) -> Floats:
        return (point.gradient + self.ridge * point.coefficients) * self.free

    def gradient(self, point: Point) -> Floats:
        """Where the lasso has a corner, the least of the slopes."""
        gradient, signs = self.smooth_gradient(point), np.sign(point.coefficients)
        if not self.lasso.any():
            return gradient
        at_corner = -gradient.clip(-self.lasso, self.lasso)
        return gradient + np.where(signs == 0, at_corner, signs * self.lasso)


def fits_hessian(likelihood: Likelihood) -> bool:
    """Whether a Hessian over the columns before the words is worth its size."""
    size = likelihood.equations * likelihood.design.tabular
    return size <= MAX_EXACT and likelihood.design.tabular <= max(2 * len(likelihood.target), 200)


class Hessian:
    """The Hessian at one point: whole where it fits, and its diagonal for words or many terms.

    `information` is a near enough Hessian that costs nothing. Later gradients correct either,
    as in L-BFGS.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        penalty: Penalty,
        point: Point,
        information: Floats | None = None,
    ) -> None:
        design = likelihood.design
        self._penalty = penalty
        self._steps: deque[tuple[Floats, Floats, float]] = deque(maxlen=REMEMBERED_STEPS)
        self._whole = np.zeros_like(penalty.free)
        does_without = penalty.firm or (penalty.lasso.any() and design.words is not None)
        if fits_hessian(likelihood) and not does_without:
            self._whole[:, : design.tabular] = penalty.free[:, : design.tabular]
            chosen = self._whole[:, : design.tabular].ravel()
            if information is None:
                information = likelihood.information(likelihood.doubted(point.fitted))
            hessian = information[np.ix_(chosen, chosen)]
            hessian.flat[:: len(hessian) + 1] += self._chosen(penalty.ridge)
            self._hessian, self._factor = hessian, Cholesky(hessian)
        self.exact = bool((self._whole == penalty.free).all())
        self._inverse_diagonal = np.zeros(penalty.free.shape)
        if not self.exact:
            variances = likelihood.variances(likelihood.doubted(point.fitted))
            diagonal = design.totals(variances, 2) + penalty.ridge
            self._inverse_diagonal = penalty.free / (diagonal + 1e-12 * likelihood.least_weight)

    def remember(self, before: Point, after: Point) -> None:
        step = after.coefficients - before.coefficients
        change = self._penalty.smooth_gradient(after) - self._penalty.smooth_gradient(before)
        if self._penalty.lasso.any():
            change *= step != 0
        if (product := float(np.vdot(step, change))) > 0:
            self._steps.append((step, change, product))

    def step(self, point: Point, gradient: Floats) -> Floats:
        if not self._penalty.lasso.any():
            return -self._solve(gradient)
        if self.exact:
            return self._lasso_step(point)
        # Orthant-wise steps (Andrew and Gao, 2007): a zero may only move down its own slope.
        step = -self._solve(gradient)
        return np.where((point.coefficients != 0) | (step * gradient < 0), step, 0)

    def _chosen(self, by_column: Floats) -> Floats:
        return np.broadcast_to(by_column, self._whole.shape)[self._whole]

    def _solve(self, gradient: Floats) -> Floats:
        rest, shares = gradient.copy(), []
        for step, change, product in reversed(self._steps):
            shares.append(np.vdot(step, rest) / product)
            rest -= shares[-1] * change
        solved = self._solve_first(rest)
        if self._steps and not self.exact:
            _, change, product = self._steps[-1]
            solved *= product / np.vdot(change, self._solve_first(change))
        for step, change, product in self._steps:
            solved += (shares.pop() - np.vdot(change, solved) / product) * step
        return solved

    def _solve_first(self, gradient: Floats) -> Floats:
        solved = gradient * self._inverse_diagonal
        if self._whole.any():
            solved[self._whole] = self._factor.solve(gradient[self._whole])
        return solved

    def _lasso_step(self, point: Point) -> Floats:
        """To the least point of the quadratic model plus the lasso."""
        start = point.coefficients[self._whole]
        moved, slopes = start.copy(), self._penalty.smooth_gradient(point)[self._whole]
        solve_lasso(self._hessian, self._chosen(self._penalty.lasso), slopes, moved)
        step = np.zeros_like(point.coefficients)
        step[self._whole] = moved - start
        return step
