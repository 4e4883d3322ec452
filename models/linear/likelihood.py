"""The logistic likelihood, for two classes and for more, with its first two derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from models.arrays import Floats, Integers
from models.linear.design import Design

#: A fitted probability below this is as good as zero.
NEGLIGIBLE = 1e-8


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
    def _misfit(self, scores: Floats, rows: slice, fitted: Floats) -> tuple[Floats, Floats]:
        """Each row's loss and its derivatives by `scores`. Writes `fitted`, and spoils `scores`."""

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
        slopes = np.ascontiguousarray(coefficients[:, design.dense])
        gradient, loss = np.zeros_like(coefficients), 0.0
        fitted = np.empty((self.equations, len(design)))
        # Holds the sparse columns' part of the scores until a block's residuals replace it.
        shared = None
        for span, part, _ in design.sparse_parts:
            product = part @ coefficients[:, span].T
            shared = product if shared is None else shared + product
        for rows in design.blocks(design.dense.stop + 3 * self.equations):
            block = design.numbers[rows]
            scores = slopes @ block.T
            scores += coefficients[:, :1]
            if shared is not None:
                scores += shared[rows].T
            losses, residuals = self._misfit(scores, rows, fitted[:, rows])
            if self.weights is not None:
                losses *= self.weights[rows]
                residuals *= self.weights[rows]
            loss += losses.sum()
            gradient[:, 0] += residuals.sum(axis=1)
            gradient[:, design.dense] += residuals @ block
            if shared is not None:
                shared[rows] = residuals.T
        for span, _, transposed in design.sparse_parts:
            gradient[:, span] = (transposed @ shared).T
        return Point(coefficients, float(loss), gradient, fitted)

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

    @cached_property
    def _signs(self) -> Floats:
        return 1.0 - 2.0 * self.target

    def _misfit(self, scores: Floats, rows: slice, fitted: Floats) -> tuple[Floats, Floats]:
        signs = self._signs[rows]
        scores *= signs
        odds = np.exp(scores.clip(-200, 200))
        np.divide(odds, 1 + odds, out=fitted)
        return np.maximum(np.log1p(odds), scores)[0], fitted * signs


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

    def _misfit(self, scores: Floats, rows: slice, fitted: Floats) -> tuple[Floats, Floats]:
        actual = self.target[rows] * scores.shape[1] + np.arange(scores.shape[1])
        scores -= scores.max(axis=0)
        losses = -scores.take(actual)
        # The floor keeps products of probabilities clear of slow subnormal numbers.
        np.exp(np.maximum(scores, -200, out=scores), out=scores)
        sums = scores.sum(axis=0)
        scores /= sums
        fitted[:] = scores
        scores.reshape(-1)[actual] -= 1
        return losses + np.log(sums), scores
