"""AdaBoost in its many-class form, SAMME (Zhu, Zou, Rosset and Hastie 2009)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight
from models.core.arrays import Floats
from models.derived.derivation import derive
from models.ensembles.boosting import (
    ABSENT,
    LearningRate,
    Rounds,
    boosting_cost,
    training_curve,
    weighted_rows,
)
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.trees.growing.bins import bin_features
from models.trees.growing.grower import Grower
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.scoring.scorer import TreeScorer

#: The grower leaves out a row whose weight reaches 0, and the odds of a lesser error overflow.
_LEAST_WEIGHT = 1e-16


class Learner(NamedTuple):
    tree: Trees
    error: float
    weight: float
    gains: Floats


@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoost(Family):
    """A weighted vote of small trees, each fitted with more weight on the rows still missed."""

    name: ClassVar[str] = "adaboost"
    complexity: ClassVar[int] = 65
    default_calibration = "sigmoid"

    n_estimators: Rounds = 50
    max_depth: Annotated[int, Field(ge=1, le=64, description="1 makes each tree a stump.")] = 1
    learning_rate: LearningRate = 1.0
    class_weight: ClassWeight = None

    def reads_text(self) -> bool:
        return True

    def reads_dates(self) -> bool:
        return True

    def learn(self, sample: Sample, context: Context) -> Fitted:
        own = sample.features
        derivation, sample = derive(sample, context)
        sample = weighted_rows(self.class_weight, sample)
        learners = list(self._boost(sample, context))
        trees = Trees.join([learner.tree for learner in learners])
        base = np.where(sample.class_totals() > 0, 0, ABSENT)

        def summarize() -> dict[str, Any]:
            shares = [each.weight * each.gains / (each.gains.sum() or 1) for each in learners]
            gains = derivation.by_source(np.atleast_2d(sum(shares)), own)
            return {
                "learners": [{"error": each.error, "weight": each.weight} for each in learners],
                "importances": importance_table(gains, own),
                "error_curve": training_curve(trees, len(trees), base, sample),
            }

        # The softmax of the summed weights is where the exponential loss is least. Dividing by
        # their total, as is often done, would huddle every probability around one half.
        return Fitted(derivation.wrap(TreeScorer(trees, base, "softmax", voters=True)), summarize)

    def count_estimators(self) -> int:
        return self.n_estimators

    def cost(self, shape: Shape) -> Cost:
        return boosting_cost(shape, self.n_estimators, self.max_depth)

    def _boost(self, sample: Sample, context: Context) -> Iterator[Learner]:
        bins = bin_features(sample.features, context.threads)
        grower = Grower(bins, len(sample.classes), max_depth=self.max_depth)
        rivals = max(int(np.count_nonzero(sample.class_totals())) - 1, 1)
        targets = sample.target.astype(np.float64)
        weights = np.maximum(sample.row_weights() / len(sample), _LEAST_WEIGHT)
        for index in range(self.n_estimators):
            grown = grower.grow(targets, weights, context.seed + index, find_leaves=True)
            missed = grown.tree.leaf_classes().take(grown.leaves) != sample.target
            error = float((weights * missed).sum())
            # A perfect learner counts as having missed half a row, which keeps its weight finite.
            odds = rivals * (1 - error) / (error or 0.5 / len(sample))
            is_guessing = odds <= 1 + 1e-9
            if is_guessing and index:
                return
            weight = self.learning_rate * math.log(max(odds, 1))
            yield Learner(grown.tree.as_votes(weight), error, weight, grown.gains)
            if is_guessing or error == 0:
                return
            weights *= 1 + missed * math.expm1(weight)
            np.maximum(weights / weights.sum(), _LEAST_WEIGHT, out=weights)
            context.progress((index + 1) / self.n_estimators)
