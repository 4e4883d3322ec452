"""A logistic regression set up on a sample, and the way back to the sample's terms and classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.core.arrays import Floats, Integers
from models.family import Fitted, Sample
from models.linear.design import Design
from models.linear.estimate import Estimate
from models.linear.hessian import is_exact
from models.linear.likelihood import Likelihood
from models.linear.scorer import LinearScorer
from models.linear.solver import WarmStart
from models.linear.terms import Terms


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticFit(Fitted):
    """A fold that starts from this fit borrows the Hessian of its `estimate` too.

    `linear` scores the `terms`.
    """

    linear: LinearScorer
    terms: Terms
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Regression:
    """`order` lists the sample's classes that have rows, with the baseline first."""

    sample: Sample
    terms: Terms
    likelihood: Likelihood
    order: Integers

    @classmethod
    def on(
        cls, sample: Sample, terms: Terms, baseline: int, *, centred: bool, threads: int
    ) -> Self:
        present = np.flatnonzero(sample.class_totals())
        order = present[np.argsort(present != baseline, kind="stable")]
        target = sample.target
        if not np.array_equal(order, np.arange(sample.outputs)):
            places = np.zeros(sample.outputs, np.int64)
            places[order] = np.arange(len(order))
            target = places[target]
        design = Design.build(sample.features, terms, centred=centred, threads=threads)
        return cls(sample, terms, Likelihood.of(design, target, sample.weights, len(order)), order)

    def term_at(self, column: int) -> int:
        return int(np.argmax(self.likelihood.design.places == column))

    def scorer(self, coefficients: Floats) -> LinearScorer:
        design = self.likelihood.design
        by_class = np.zeros((self.sample.outputs, design.width))
        by_class[:, 0] = -np.inf
        by_class[self.order, 0] = 0
        by_class[self.order[-len(coefficients) :]] = design.to_original(coefficients)
        return LinearScorer.from_terms(
            self.terms, by_class[:, 0], by_class[:, design.places], by_class[:, design.tabular :]
        )

    def guess(self, fitted: Fitted | None) -> WarmStart | None:
        """Another fit's answer in this design, if it had the same columns and levels."""
        terms, design = self.terms, self.likelihood.design
        if not isinstance(fitted, LogisticFit):
            return None
        start = fitted.linear
        if not (
            design.words is None
            and len(start.intercepts) == self.sample.outputs
            and np.array_equal(np.diff(start.level_starts), [len(known) for known in terms.known])
            and np.isfinite(start.intercepts[self.order]).all()
        ):
            return None
        by_class = np.zeros((self.sample.outputs, design.width))
        by_class[:, 0] = start.intercepts - start.slopes @ start.centres
        by_class[:, design.places] = start.slopes[:, terms.columns]
        for position, known in enumerate(terms.known):
            if known.any():
                own, effects = terms.of_column(position), start.level_effects
                first = effects[start.level_starts[position] + terms.reference(position)]
                others = effects[start.level_starts[position] + terms.slots[own]]
                by_class[:, 0] += first
                by_class[:, design.places[own]] = (others - first).T
        against_baseline = by_class[self.order] - by_class[self.order[0]]
        coefficients = design.from_original(against_baseline[-self.likelihood.equations :])
        estimate = fitted.estimate if fitted.terms.names == terms.names else None
        return WarmStart(coefficients, self._borrowed_information(estimate))

    def _borrowed_information(self, other: Estimate | None) -> Floats | None:
        ours = self.likelihood
        if other is None or other.likelihood.classes != ours.classes:
            return None
        if not is_exact(other.likelihood, other.penalty):
            return None
        is_alike = np.array_equal(other.likelihood.design.places, ours.design.places)
        if not is_alike or other.information is None:
            return None
        information = ours.design.from_design(other.likelihood.design, other.information)
        return information * (ours.total / other.likelihood.total)


def against_baseline(coefficients: Floats) -> Floats:
    """A row for each class but the baseline, from a row for each equation."""
    return coefficients[1:] - coefficients[0] if len(coefficients) > 1 else coefficients
