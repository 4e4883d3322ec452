"""The logistic likelihood, for two classes and for more, with its first two derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from models.arrays import Floats, Integers
from models.jit import kernel, reads, writes
from models.linear.design import Design

#: A fitted probability below this is as good as zero.
NEGLIGIBLE = 1e-8
LEAST_DOUBT = 0.01

# This floor keeps products of probabilities clear of subnormal numbers, which are slow.
_LOWEST_SCORE = -200.0
# So many rows at a time stay in the nearest cache.
_RUN = 16


class Point(NamedTuple):
    """`loss` is minus the log-likelihood. `fitted` is what its second derivatives need."""

    coefficients: Floats
    loss: float
    gradient: Floats
    fitted: Floats


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """Coefficients have shape (`equations`, `design.width`). Class 0 is the baseline."""

    design: Design
    target: Integers
    weights: Floats | None
    classes: int

    @staticmethod
    def of(design: Design, target: Integers, weights: Floats | None, classes: int) -> "Likelihood":
        return (Binary if classes == 2 else Multinomial)(design, target, weights, classes)

    @property
    @abstractmethod
    def equations(self) -> int: ...

    @abstractmethod
    def information(self, fitted: Floats) -> Floats:
        """The Hessian over the columns before the words, one equation after another."""

    @abstractmethod
    def overlap(self, fitted: Floats) -> Floats:
        """`fitted`, as if the classes that a row could belong to were all equally likely."""

    @abstractmethod
    def doubted(self, fitted: Floats) -> Floats:
        """`fitted`, with at least `LEAST_DOUBT` for each row's own class.

        A row that is fitted wrongly with certainty has a slope but no curvature, from which
        Newton's method would take an endless step.
        """

    @abstractmethod
    def _sweep(
        self, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        """Return the loss, and fill in `fitted` and the gradient of the intercepts and numbers.

        `shared` comes with the sparse columns' part of the scores, and leaves with the loss's
        derivatives by the scores. It has shape (n_rows, equations), or no rows if not needed.
        """

    @cached_property
    def class_totals(self) -> Floats:
        return np.bincount(self.target, self.weights, self.classes).astype(np.float64)

    @cached_property
    def total(self) -> float:
        return float(self.class_totals.sum())

    @cached_property
    def null_loss(self) -> float:
        return float(-self.class_totals @ np.log(self.class_totals / self.total))

    @cached_property
    def least_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights[self.weights > 0].min())

    def row_weights(self) -> Floats:
        return np.ones(len(self.target)) if self.weights is None else self.weights

    def null_coefficients(self) -> Floats:
        coefficients = np.zeros((self.equations, self.design.width))
        coefficients[:, 0] = np.log(self.class_totals / self.class_totals[0])[-self.equations :]
        return coefficients

    def take(self, rows: Integers) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        design = self.design.take(rows)
        return replace(self, design=design, target=self.target[rows], weights=weights)

    def thinned(self, count: int) -> Self:
        """About `count` evenly spaced rows, or all of them if that would not save much."""
        step = len(self.target) // count
        return self.take(np.arange(0, len(self.target), step)) if step >= 4 else self

    def without_words(self) -> Self:
        if self.design.words is None:
            return self
        return replace(self, design=replace(self.design, words=None))

    def at(self, coefficients: Floats) -> Point:
        """The loss and its gradient, in one pass over the numbers."""
        design = self.design
        products = [part @ coefficients[:, span].T for span, part, _ in design.sparse_parts]
        shared = sum(products[1:], products[0]) if products else np.zeros((0, self.equations))
        gradient, fitted = np.zeros_like(coefficients), np.empty((self.equations, len(design)))
        loss = self._sweep(coefficients, shared, fitted, gradient)
        for span, _, transposed in design.sparse_parts:
            gradient[:, span] = (transposed @ shared).T
        return Point(coefficients, loss, gradient, fitted)

    def variances(self, fitted: Floats) -> Floats:
        """Each row's weight in each equation's own block of the Hessian."""
        variances = fitted * (1 - fitted)
        return variances if self.weights is None else variances * self.weights


class Binary(Likelihood):
    """One equation: the log-odds of class 1. `fitted` is the probability of the wrong class."""

    @property
    def equations(self) -> int:
        return 1

    def information(self, fitted: Floats) -> Floats:
        return self.design.gram(self.variances(fitted)[0])

    def overlap(self, fitted: Floats) -> Floats:
        return (fitted > NEGLIGIBLE) / 2

    def doubted(self, fitted: Floats) -> Floats:
        return np.minimum(fitted, 1 - LEAST_DOUBT)

    def _sweep(
        self, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        weights = np.zeros(0) if self.weights is None else self.weights
        rows = self.design.numbers, self.target, weights
        return _sweep_binary(*rows, coefficients[0], shared.reshape(-1), fitted[0], gradient[0])


class Multinomial(Likelihood):
    """An equation for each class, the baseline too. `fitted` holds their probabilities."""

    @property
    def equations(self) -> int:
        return self.classes

    def information(self, fitted: Floats) -> Floats:
        # Block (k, l) is -X' diag(p_k p_l) X, and each row of blocks adds up to zero.
        classes, width = self.classes, self.design.tabular
        levels = self.design.levels
        entries = self.design.dense.stop + (0 if levels is None else levels.nnz / len(self.target))
        weights = self.row_weights()
        own = np.arange(classes)
        if classes > 4 and width < 3 * entries:
            crossed = self.design.crossed(fitted * np.sqrt(weights), with_levels=True)
            blocks = -crossed.reshape(classes, width, classes, width)
            blocks[own, :, own] = 0
        else:
            blocks = np.zeros((classes, width, classes, width))
            for first, second in combinations(own, 2):
                gram = self.design.gram(weights * fitted[first] * fitted[second])
                blocks[first, :, second] = blocks[second, :, first] = -gram
        blocks[own, :, own] = -blocks.sum(axis=2)
        return blocks.reshape(classes * width, -1)

    def overlap(self, fitted: Floats) -> Floats:
        possible = fitted > NEGLIGIBLE
        possible[self.target, np.arange(len(self.target))] = True
        return possible / possible.sum(axis=0)

    def doubted(self, fitted: Floats) -> Floats:
        doubted, own = fitted.copy(), (self.target, np.arange(len(self.target)))
        missed = fitted[own] < LEAST_DOUBT
        doubted *= 1 - LEAST_DOUBT * missed
        doubted[own] += LEAST_DOUBT * missed
        return doubted

    def _sweep(
        self, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        design, weights, loss = self.design, self.row_weights(), 0.0
        slopes = np.ascontiguousarray(coefficients[:, design.dense])
        for rows in design.blocks(design.dense.stop + 3 * self.classes):
            block = design.numbers[rows]
            scores = slopes @ block.T
            scores += coefficients[:, :1] + shared[rows].T if len(shared) else coefficients[:, :1]
            actual = self.target[rows] * len(block) + np.arange(len(block))
            scores -= scores.max(axis=0)
            own = scores.take(actual)
            np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
            sums = scores.sum(axis=0)
            loss += weights[rows] @ (np.log(sums) - own)
            residuals = np.multiply(scores, 1 / sums, out=fitted[:, rows]) * weights[rows]
            residuals.reshape(-1)[actual] -= weights[rows]
            gradient[:, 0] += residuals.sum(axis=1)
            gradient[:, design.dense] += residuals @ block
            if len(shared):
                shared[rows] = residuals.T
        return float(loss)


_ROWS = (reads(np.float64, 2), reads(np.int64), reads(np.float64))


@kernel((*_ROWS, reads(np.float64), *[writes(np.float64)] * 3), fastmath={"reassoc", "contract"})
def _sweep_binary(
    numbers: Floats,
    target: Integers,
    weights: Floats,
    coefficients: Floats,
    shared: Floats,
    fitted: Floats,
    gradient: Floats,
) -> float:
    width, loss = numbers.shape[1], 0.0
    scores, slopes = np.empty(_RUN), np.zeros(width)
    for start in range(0, len(numbers), _RUN):
        run = numbers[start : start + _RUN]
        for i in range(len(run)):
            score = coefficients[0] + (shared[start + i] if len(shared) else 0.0)
            for j in range(width):
                score += coefficients[1 + j] * run[i, j]
            scores[i] = score
        # Rows of equal weight share one logarithm, which would cost as much as all the rest.
        run_loss, product = 0.0, 1.0
        for i in range(len(run)):
            sign = 1.0 - 2.0 * target[start + i]
            wrong = sign * scores[i]
            small = np.exp(max(-abs(wrong), _LOWEST_SCORE))
            weight = weights[start + i] if len(weights) else 1.0
            run_loss += weight * (max(wrong, 0.0) + (np.log1p(small) if len(weights) else 0.0))
            product *= 1 + small
            fitted[start + i] = (1.0 if wrong > 0 else small) / (1 + small)
            scores[i] = weight * sign * fitted[start + i]
            gradient[0] += scores[i]
        loss += run_loss + (0.0 if len(weights) else np.log(product))
        for i in range(len(run)):
            residual = scores[i]
            if len(shared):
                shared[start + i] = residual
            for j in range(width):
                slopes[j] += residual * run[i, j]
    for j in range(width):
        gradient[1 + j] = slopes[j]
    return loss
