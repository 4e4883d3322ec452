"""AdaBoost in its many-class form, SAMME (Zhu, Zou, Rosset and Hastie 2009)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from models.base.calibration import CalibratedScorer
from models.base.scorer import Scorer
from models.class_options import ClassWeight
from models.core.arrays import Array, Floats
from models.core.errors import BadInput
from models.core.notice import Notice
from models.derived.derivation import derive
from models.ensembles.boosted_vote import VoteOdds, vote_curve, weighted_vote
from models.ensembles.boosting import (
    ABSENT,
    LearningRate,
    Rounds,
    boosting_cost,
    training_curve,
    weighted_rows,
)
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.reports.contribution_shares import contribution_shares
from models.trees.growing.bins import bin_features
from models.trees.growing.grower import Grower
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.scoring.scorer import TreeScorer

#: The grower leaves out a row whose weight reaches 0, and the odds of a lesser error overflow.
_LEAST_WEIGHT = 1e-16


Fit = TypeVar("Fit")


class Learner(NamedTuple, Generic[Fit]):
    fit: Fit
    error: float
    weight: float


#: Fits a round's learner on these row weights, and says which class it gives each row.
Teach = Callable[[int, Floats], tuple[Fit, Array]]


@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoost(Family):
    """A weighted vote of weak learners, each fitted with more weight on the rows still missed."""

    name: ClassVar[str] = "adaboost"
    complexity: ClassVar[int] = 65
    default_calibration = "sigmoid"

    estimator: Annotated[
        Family | None, Field(description="The algorithm to boost. Default: a tree of `max_depth`.")
    ] = None
    n_estimators: Rounds = 50
    max_depth: Annotated[int, Field(ge=1, le=64, description="1 makes each tree a stump.")] = 1
    learning_rate: LearningRate = 1.0
    class_weight: ClassWeight = None

    def reads_text(self) -> bool:
        return self.estimator is None or self.estimator.reads_text()

    def reads_dates(self) -> bool:
        return self.estimator is None or self.estimator.reads_dates()

    def with_defaults(self) -> Self:
        if self.estimator is None:
            return self
        if self.max_depth != 1:
            raise BadInput("invalid_option", "With `estimator`, `max_depth` belongs inside it.")
        _require_free_weights(self.estimator)
        return replace(self, estimator=self.estimator.with_defaults())

    def learn(self, sample: Sample, context: Context) -> Fitted:
        if self.estimator is None:
            return self._learn_trees(sample, context)
        return self._learn_any(self.estimator, weighted_rows(self.class_weight, sample), context)

    def count_estimators(self) -> int:
        return self.n_estimators * super().count_estimators()

    def cost(self, shape: Shape) -> Cost:
        if self.estimator is None:
            return boosting_cost(shape, self.n_estimators, self.max_depth)
        one = self.estimator.cost(shape)
        return Cost(self.n_estimators * one.seconds, 2 * one.memory)

    def _learn_trees(self, sample: Sample, context: Context) -> Fitted:
        """The trees share their bins, and one scorer."""
        own = sample.features
        derivation, sample = derive(sample, context)
        sample = weighted_rows(self.class_weight, sample)
        bins = bin_features(sample.features, context.threads)
        grower = Grower(bins, len(sample.classes), max_depth=self.max_depth)
        targets = sample.target.astype(np.float64)

        def teach(index: int, weights: Floats) -> tuple[tuple[Trees, Floats], Array]:
            tree, gains, leaves = grower.grow(
                targets, weights, context.seed + index, find_leaves=True
            )
            return (tree, gains / (gains.sum() or 1)), tree.leaf_classes().take(leaves)

        learners = list(self._boost(teach, sample, context))
        trees = Trees.join([tree.as_votes(weight) for (tree, _), _, weight in learners])
        base = _base(sample)

        def summarize() -> dict[str, Any]:
            shares = sum(weight * gains for (_, gains), _, weight in learners)
            gains = derivation.by_source(np.atleast_2d(shares), own)
            return {
                "learners": _describe(learners),
                "importances": importance_table(gains, own),
                "error_curve": training_curve(trees, len(trees), base, sample),
            }

        # The softmax of the summed weights is where the exponential loss is least. Dividing by
        # their total, as is often done, would huddle every probability around one half.
        return Fitted(derivation.wrap(TreeScorer(trees, base, "softmax", voters=True)), summarize)

    def _learn_any(self, estimator: Family, sample: Sample, context: Context) -> Fitted:
        def teach(index: int, weights: Floats) -> tuple[tuple[Scorer, Sequence[Notice]], Array]:
            weighted = replace(sample, weights=weights * len(sample), counted=False)
            fitted = estimator.learn(weighted, context.branch(index))
            labels = fitted.scorer.predict(sample.features).argmax(axis=1)
            return (fitted.scorer, fitted.notices), labels

        learners = list(self._boost(teach, sample, context))
        weights = [each.weight for each in learners]
        vote = weighted_vote([each.fit[0] for each in learners], weights)

        def summarize() -> dict[str, Any]:
            return {
                "estimator": estimator.name,
                "learners": _describe(learners),
                "importances": contribution_shares(vote, sample),
                "error_curve": vote_curve(vote, sample),
            }

        # Only the first learner saw the caller's own weights, so only its remarks hold.
        notices = learners[0].fit[1]
        return Fitted(
            CalibratedScorer(vote, VoteOdds(sum(weights), _base(sample))), summarize, notices
        )

    def _boost(self, teach: Teach[Fit], sample: Sample, context: Context) -> Iterator[Learner[Fit]]:
        rivals = max(int(np.count_nonzero(sample.class_totals())) - 1, 1)
        weights = np.maximum(sample.row_weights() / len(sample), _LEAST_WEIGHT)
        for index in range(self.n_estimators):
            fit, labels = teach(index, weights)
            missed = labels != sample.target
            error = float((weights * missed).sum())
            # A perfect learner counts as having missed half a row, which keeps its weight finite.
            odds = rivals * (1 - error) / (error or 0.5 / len(sample))
            is_guessing = odds <= 1 + 1e-9
            if is_guessing and index:
                return
            weight = self.learning_rate * math.log(max(odds, 1))
            yield Learner(fit, error, weight)
            if is_guessing or error == 0:
                return
            weights *= 1 + missed * math.expm1(weight)
            np.maximum(weights / weights.sum(), _LEAST_WEIGHT, out=weights)
            context.progress((index + 1) / self.n_estimators)


def _require_free_weights(family: Family) -> None:
    """An option that sets the classes' weights would undo those that each round gives the rows."""
    for name, option in family.class_options().items():
        if option.shifts:
            raise BadInput(
                "invalid_option",
                f"AdaBoost's `estimator` must follow the rows' weights, but `{name}` in "
                f"`{family.name}` overrides them. Leave it out.",
            )
    for inner in family.nested():
        _require_free_weights(inner)


def _base(sample: Sample) -> Floats:
    return np.where(sample.class_totals() > 0, 0, ABSENT)


def _describe(learners: Sequence[Learner[Any]]) -> list[dict[str, float]]:
    return [{"error": each.error, "weight": each.weight} for each in learners]
