"""The logistic likelihood, for two classes and for more, with its first two derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.linear.design import Design
from models.linear.kernels import evaluate_binary, lower_scores, normalize_odds

#: A fitted probability below this is as good as zero.
NEGLIGIBLE = 1e-8
LEAST_DOUBT = 0.01
#: Summing products over only a row's own levels costs as much as over so many times more columns.
_SPARSE_COST = 5


class Point(NamedTuple):
    """`loss` is minus the log-likelihood. `fitted` is what its second derivatives need."""

    coefficients: Floats
    loss: float
    gradient: Floats
    fitted: Floats


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """Coefficients have shape (`equations`, `design.width`). Class 0 is the baseline.

    `offsets`, of shape (n_rows, `equations`), are a fixed part of the scores.
    """

    design: Design
    target: Integers
    weights: Floats | None
    classes: int
    offsets: Floats | None = None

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
    def residuals(self, fitted: Floats) -> Floats:
        """Each row's outcome less its probability, of shape (`equations`, n_rows)."""

    @abstractmethod
    def overlap(self, fitted: Floats) -> Floats:
        """`fitted`, as if the classes that a row could belong to were all equally likely."""

    @abstractmethod
    def doubted(self, fitted: Floats) -> Floats:
        """`fitted`, with at least `LEAST_DOUBT` for each row's own class.

        A row that is fitted wrongly with certainty has a gradient but no Hessian, from which
        Newton's method would take an endless step.
        """

    @abstractmethod
    def _evaluate(
        self, part: slice, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        """Return these rows' loss, and fill in `fitted` and their gradient in the dense columns.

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

    @property
    def _row_cells(self) -> int:
        return self.design.dense.stop + 3 * self.equations

    def row_weights(self) -> Floats:
        return np.ones(len(self.target)) if self.weights is None else self.weights

    def null_coefficients(self) -> Floats:
        coefficients = np.zeros((self.equations, self.design.width))
        coefficients[:, 0] = np.log(self.class_totals / self.class_totals[0])[-self.equations :]
        return coefficients

    def take(self, rows: Integers) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        offsets = None if self.offsets is None else self.offsets[rows]
        design, target = self.design.take(rows), self.target[rows]
        return replace(self, design=design, target=target, weights=weights, offsets=offsets)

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
        products += [] if self.offsets is None else [self.offsets.copy()]
        shared = sum(products[1:], products[0]) if products else np.zeros((0, self.equations))
        fitted = np.empty((self.equations, len(design)))

        def gradient_and_loss(part: slice) -> Floats:
            sums = np.zeros(coefficients.size + 1)
            gradient = sums[:-1].reshape(coefficients.shape)
            sums[-1] = self._evaluate(part, coefficients, shared, fitted, gradient)
            return sums

        sums = design.add_up(gradient_and_loss, self._row_cells, coefficients.size)
        gradient, loss = sums[:-1].reshape(coefficients.shape), float(sums[-1])
        for span, _, transposed in design.sparse_parts:
            gradient[:, span] = (transposed @ shared).T
        return Point(coefficients, loss, gradient, fitted)

    def information_of(self, chosen: Mask, fitted: Floats) -> Floats:
        """The part of `information` for the `chosen` coefficients."""
        design, (equations, columns) = self.design, np.nonzero(chosen)
        if len(columns) > _SPARSE_COST * self.equations * design.entries:
            return self.information(fitted)[np.ix_(chosen.ravel(), chosen.ravel())]
        roots, variances = np.sqrt(self.row_weights()), self.variances(fitted)
        edges = np.searchsorted(equations, np.arange(self.equations + 1))
        information = np.zeros((len(columns), len(columns)))
        for rows in design.blocks(len(columns) + design.tabular):
            cells = design.transposed(rows)[columns]
            scaled = cells * (fitted[:, rows] * roots[rows])[equations]
            products = -(scaled @ scaled.T)
            for k, own in enumerate(map(slice, edges, edges[1:])):
                products[own, own] = (cells[own] * variances[k, rows]) @ cells[own].T
            information += products
        return information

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

    def residuals(self, fitted: Floats) -> Floats:
        return fitted * (2 * self.target - 1)

    def overlap(self, fitted: Floats) -> Floats:
        return (fitted > NEGLIGIBLE) / 2

    def doubted(self, fitted: Floats) -> Floats:
        return np.minimum(fitted, 1 - LEAST_DOUBT)

    def _evaluate(
        self, part: slice, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        weights = np.zeros(0) if self.weights is None else self.weights[part]
        rows = self.design.numbers[part], self.target[part], weights
        filled = shared[part].reshape(-1), fitted[0, part], gradient[0]
        return evaluate_binary(*rows, coefficients[0], *filled)


class Multinomial(Likelihood):
    """An equation for each class, the baseline too. `fitted` holds their probabilities."""

    @property
    def equations(self) -> int:
        return self.classes

    def information(self, fitted: Floats) -> Floats:
        # Block (k, l) is -X' diag(p_k p_l) X, and each row of blocks adds up to zero.
        classes, width = self.classes, self.design.tabular
        weights = self.row_weights()
        own = np.arange(classes)
        if classes > 4 and width < 3 * self.design.entries:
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

    def residuals(self, fitted: Floats) -> Floats:
        return (self.target == np.arange(self.classes)[:, None]) - fitted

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

    def _evaluate(
        self, part: slice, coefficients: Floats, shared: Floats, fitted: Floats, gradient: Floats
    ) -> float:
        design, loss = self.design, 0.0
        slopes = np.ascontiguousarray(coefficients[:, design.dense])
        intercepts = np.ascontiguousarray(coefficients[:, 0])
        for rows in design.blocks(self._row_cells, part):
            block, target = design.numbers[rows], self.target[rows]
            weights = np.ones(len(block)) if self.weights is None else self.weights[rows]
            scores = np.dot(slopes, block.T)
            if len(shared):
                scores += shared[rows].T
            own = lower_scores(scores, intercepts, target)
            # NumPy's exponential is vectorized, and a kernel's is not.
            residuals = np.exp(scores, out=scores)
            sums = normalize_odds(residuals, target, weights, fitted, rows.start)
            loss += weights @ (np.log(sums) - own)
            gradient[:, 0] += residuals.sum(axis=1)
            gradient[:, design.dense] += residuals @ block
            if len(shared):
                shared[rows] = residuals.T
        return float(loss)
