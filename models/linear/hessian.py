"""Newton steps from a Hessian that is kept for as long as it serves."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from models.core.arrays import Floats, Mask
from models.linear.algebra import Cholesky, solve_lasso
from models.linear.class_blocks import ClassBlocks
from models.linear.likelihood import Likelihood, Point

#: A Hessian is formed for at most this many coefficients.
MAX_EXACT = 3000
#: From so many coefficients among many classes, one costs as much as dozens of steps without it.
COSTLY_COEFFICIENTS = 300
#: A ridge of at least this, in rows' worth of weight, is firm. Under a weaker one, steps without a
#: Hessian stop short among correlated columns, and tuning would choose another strength.
FIRM = 0.01
REMEMBERED_STEPS = 10
#: A costly Hessian leaves out the zeros whose slope is under this share of the lasso's.
NEARLY_MOVING = 0.9


@dataclass(frozen=True, eq=False)
class Penalty:
    """`ridge / 2 * b**2 + lasso * abs(b)`, with a strength for each column of the design.

    `free` has the shape of the coefficients, and is false for those that are held at zero.
    Under a `firm` one the loss is nowhere flat, so its least point can be found without a Hessian.
    """

    free: Mask
    ridge: Floats
    lasso: Floats
    firm: bool = False

    @classmethod
    def of(
        cls, equations: int, kept: Mask, ridge: Floats, lasso: Floats, *, firm: bool = False
    ) -> "Penalty":
        """A penalized column is free in every class, so that the baseline does not matter."""
        free = np.tile(kept, (equations, 1))
        if equations > 1:
            free[0] &= (ridge > 0) | (lasso > 0)
        return cls(free, ridge, lasso, firm)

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


def is_costly(likelihood: Likelihood) -> bool:
    equations = likelihood.equations
    return equations > 1 and equations * likelihood.design.tabular >= COSTLY_COEFFICIENTS


def is_exact(likelihood: Likelihood, penalty: Penalty) -> bool:
    """Whether steps come from the whole Hessian."""
    fits = likelihood.design.words is None and fits_hessian(likelihood)
    return fits and not (penalty.firm and is_costly(likelihood))


class Hessian:
    """The Hessian at one point: whole where that pays, or else in blocks and diagonals.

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
        self._likelihood, self._penalty = likelihood, penalty
        self._steps: deque[tuple[Floats, Floats, float]] = deque(maxlen=REMEMBERED_STEPS)
        self._whole = np.zeros_like(penalty.free)
        self.exact, self._blocks = is_exact(likelihood, penalty), None
        fitted, lasso = likelihood.doubted(point.fitted), penalty.lasso.any()
        if likelihood.equations > 1 and not (self.exact or lasso):
            self._blocks = ClassBlocks(likelihood, penalty.free, penalty.ridge, fitted)
            return
        if self.exact and lasso and is_costly(likelihood):
            self._form_for_moving(point)
            return
        if self.exact or (fits_hessian(likelihood) and not lasso):
            self._whole[:, : design.tabular] = penalty.free[:, : design.tabular]
            chosen = self._whole[:, : design.tabular].ravel()
            if information is None:
                information = likelihood.information(fitted)
            hessian = information[np.ix_(chosen, chosen)]
            hessian.flat[:: len(hessian) + 1] += self._chosen(penalty.ridge)
            self._hessian, self._factor = hessian, Cholesky(hessian)
        self._inverse_diagonal = np.zeros(penalty.free.shape)
        if not self.exact:
            diagonal = design.totals(likelihood.variances(fitted), 2) + penalty.ridge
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
            if gradient[~self._whole].any():
                self._form_for_moving(point)
            return self._lasso_step(point)
        # Orthant-wise steps (Andrew and Gao, 2007): a zero may only move down its own slope.
        step = -self._solve(gradient)
        return np.where((point.coefficients != 0) | (step * gradient < 0), step, 0)

    def _form_for_moving(self, point: Point) -> None:
        """The lasso holds most coefficients at zero, and a step needs no Hessian for those."""
        likelihood, penalty = self._likelihood, self._penalty
        pulled = np.abs(point.gradient) >= NEARLY_MOVING * penalty.lasso
        self._whole = penalty.free & (pulled | (point.coefficients != 0))
        self._hessian = likelihood.information_of(self._whole, likelihood.doubted(point.fitted))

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
        if self._blocks is not None:
            return self._blocks.solve(gradient)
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
