"""Gradient boosting on the log loss, with a Newton step in each leaf (Friedman 2001)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from numba import types
from pydantic import Field

from models.arrays import Array, Floats, Integers
from models.boosting import (
    ABSENT,
    LearningRate,
    Rounds,
    boosting_cost,
    training_curve,
    weighted_rows,
)
from models.class_options import ClassWeight
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.jit import kernel, reads, writes
from models.trees.bins import bin_features
from models.trees.grower import Grower
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.scorer import TreeScorer

#: Added to each leaf's curvature, so that a leaf of a few rows takes a small step.
RIDGE = 1.0
#: Each row's curvature gains this share of the mean, or a lone confident mistake would win splits.
CURVATURE_FLOOR = 0.02
#: A split tries a random share of the columns, but never fewer than this many.
COLUMN_SHARE, FEWEST_COLUMNS = 0.4, 8


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoosting(Family):
    """A sum of small trees, each fitted to what those before it got wrong."""

    name: ClassVar[str] = "gradient_boosting"
    complexity: ClassVar[int] = 70

    n_estimators: Rounds = 100
    max_depth: Annotated[
        Annotated[int, Field(ge=1, le=64)] | None,
        Field(description="Each tree's depth. Default: 4 to 7, deeper for more rows."),
    ] = None
    learning_rate: LearningRate = 0.1
    class_weight: ClassWeight = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        sample = weighted_rows(self.class_weight, sample)
        base = _prior_scores(sample)
        rounds, gains = zip(*self._boost(sample, base, context), strict=True)

        def summarize() -> dict[str, Any]:
            return {
                "trees": sum(map(len, rounds)),
                "max_depth": self._depth(len(sample)),
                "importances": importance_table(np.atleast_2d(sum(gains)), sample.features),
                "error_curve": training_curve([Trees.join(r) for r in rounds], base, sample),
            }

        trees = Trees.join([tree for each in rounds for tree in each])
        return Fitted(
            TreeScorer(trees, base, "logistic" if len(base) == 1 else "softmax"), summarize
        )

    def cost(self, shape: Shape) -> Cost:
        trees = self.n_estimators * (1 if shape.outputs == 2 else shape.outputs)
        return boosting_cost(shape, trees, self._depth(shape.rows))

    def _depth(self, rows: int) -> int:
        return self.max_depth or min(max(round(math.log2(1 + rows / 400)), 4), 7)

    def _boost(
        self, sample: Sample, base: Floats, context: Context
    ) -> Iterator[tuple[list[Trees], Floats]]:
        """Each round's trees, one for each score, and their gain in each column."""
        columns = len(sample.features.columns)
        grower = Grower(
            bin_features(sample.features, context.threads),
            0,
            max_depth=self._depth(len(sample)),
            max_features=max(FEWEST_COLUMNS, math.ceil(COLUMN_SHARE * columns)),
        )
        seeds = np.random.default_rng(context.seed)
        first_class = sample.outputs - len(base)
        scores = np.repeat(base[:, None], len(sample), axis=1)
        probabilities = np.empty_like(scores)
        steps, curvatures, floored = np.empty((3, len(sample)))
        for index in range(self.n_estimators):
            _to_probabilities(scores, probabilities)
            trees, gains = [], np.zeros(columns)
            for output in np.flatnonzero(base > ABSENT):
                _newton_targets(
                    probabilities[output], sample.target, first_class + output,
                    sample.row_weights(), steps, curvatures, floored,
                )  # fmt: skip
                seed = int(seeds.integers(2**62))
                grown = grower.grow(steps, floored, seed, find_leaves=True)
                values = np.zeros((len(grown.tree.covers), len(base)))
                values[:, output], falls = _step(
                    grown.leaves, len(values), steps, curvatures, floored,
                    self.learning_rate, scores[output],
                )  # fmt: skip
                trees.append(grown.tree.with_leaf_values(values))
                gains += falls * grown.gains / (grown.gains.sum() or 1)
            yield trees, gains
            context.progress((index + 1) / self.n_estimators)


def _prior_scores(sample: Sample) -> Floats:
    """A score for each class; for two classes, only the log-odds of the second."""
    totals = sample.class_totals()
    if len(totals) == 2:
        first, second = np.log(np.maximum(totals, 1e-12))
        return np.array([second - first])
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(totals / totals.sum()), ABSENT)


def _to_probabilities(scores: Floats, out: Floats) -> None:
    """Scores have shape (n_scores, n_rows). NumPy's exponential is vectorised; numba's is not."""
    if len(scores) == 1:
        np.exp(np.negative(scores, out=out).clip(max=700, out=out), out=out)
        np.reciprocal(np.add(out, 1, out=out), out=out)
    else:
        np.exp(np.subtract(scores, scores.max(axis=0), out=out), out=out)
        out /= out.sum(axis=0)


@kernel((reads(float), reads(np.int64), types.int64, reads(float), *[writes(float)] * 3))
def _newton_targets(
    probabilities: Floats,
    target: Integers,
    label: int,
    weights: Floats,
    steps: Floats,
    curvatures: Floats,
    floored: Floats,
) -> None:
    """Fill in each row's own Newton step, and its weight in the tree that is fitted to those."""
    total = 0.0
    for row in range(len(target)):
        curvatures[row] = weights[row] * probabilities[row] * (1 - probabilities[row])
        total += curvatures[row]
    floor = CURVATURE_FLOOR * total / len(target) + 1e-12
    for row in range(len(target)):
        floored[row] = curvatures[row] + floor * weights[row]
        steps[row] = weights[row] * ((target[row] == label) - probabilities[row]) / floored[row]


@kernel((reads(np.int32), types.int64, *[reads(float)] * 3, types.float64, writes(float)))
def _step(
    leaves: Array,
    count: int,
    steps: Floats,
    curvatures: Floats,
    floored: Floats,
    rate: float,
    scores: Floats,
) -> tuple[Floats, float]:
    """Move the scores by their leaves' values. Returns those, and about how far the loss fell."""
    pulls, stiffness = np.zeros(count), np.full(count, RIDGE)
    for row in range(len(leaves)):
        pulls[leaves[row]] += steps[row] * floored[row]
        stiffness[leaves[row]] += curvatures[row]
    values, fall = np.empty(count), 0.0
    for leaf in range(count):
        values[leaf] = rate * pulls[leaf] / stiffness[leaf]
        fall += values[leaf] * pulls[leaf]
    for row in range(len(leaves)):
        scores[row] += values[leaves[row]]
    return values, fall
