"""Gradient boosting on the log loss, with a Newton step in each leaf (Friedman 2001)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from numba import types
from pydantic import Field

from models.class_options import ClassWeight
from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, writes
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
from models.trees.growing.grower import BoostedGrower, Outline
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.scoring.scorer import TreeScorer

#: Added to each leaf's Hessian, so that a leaf of a few rows takes a small step.
RIDGE = 1.0
#: Each row's Hessian gains this share of the mean, or a lone confident mistake would win splits.
HESSIAN_FLOOR = 0.02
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
        trees = Trees.join([tree for each in rounds for tree in each])

        def summarize() -> dict[str, Any]:
            return {
                "trees": len(trees),
                "max_depth": self._depth(len(sample)),
                "importances": importance_table(np.atleast_2d(sum(gains)), sample.features),
                "error_curve": training_curve(trees, len(rounds), base, sample),
            }

        return Fitted(
            TreeScorer(trees, base, "logistic" if len(base) == 1 else "softmax"), summarize
        )

    def count_estimators(self) -> int:
        return self.n_estimators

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
        tried = max(FEWEST_COLUMNS, math.ceil(COLUMN_SHARE * columns))
        bins = bin_features(sample.features, context.threads)
        grower = BoostedGrower(bins, self._depth(len(sample)), tried)
        seeds = np.random.default_rng(context.seed)
        first_class = sample.outputs - len(base)
        scores = np.repeat(base[:, None], len(sample), axis=1)
        probabilities, weights = np.empty_like(scores), sample.row_weights()
        errors, pairs = np.empty(len(sample)), np.empty((len(sample), 2))
        for index in range(self.n_estimators):
            _to_probabilities(scores, probabilities)
            trees, gains = [], np.zeros(columns)
            for output in np.flatnonzero(base > ABSENT).tolist():
                own, label = probabilities[output], first_class + output
                floor = _pair_up(own, sample.target, label, weights, errors, pairs)
                outline = grower.grow(errors, pairs, int(seeds.integers(2**62)))
                values, covers, falls = _step(
                    outline.leaves, len(outline.splits) + 1, pairs, weights, floor,
                    self.learning_rate, scores[output],
                )  # fmt: skip
                trees.append(_tree(outline, output, values, covers))
                gains += falls * outline.gains / (outline.gains.sum() or 1)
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
        with np.errstate(over="ignore"):
            np.exp(np.negative(scores, out=out), out=out)
        np.reciprocal(np.add(out, 1, out=out), out=out)
    else:
        np.exp(np.subtract(scores, scores.max(axis=0), out=out), out=out)
        out /= out.sum(axis=0)


def _tree(outline: Outline, output: int, values: Floats, covers: Array) -> Trees:
    starts, outputs = np.array([0, len(outline.nodes)]), np.full(len(values), output, np.int32)
    return Trees(
        starts, outline.nodes, covers, outline.splits, np.arange(len(values) + 1), outputs, values
    )


@kernel((reads(float), reads(np.int64), types.int64, reads(float), writes(float), writes(float, 2)))
def _pair_up(
    probabilities: Floats,
    target: Integers,
    label: int,
    weights: Floats,
    errors: Floats,
    pairs: Floats,
) -> float:
    """Fill in each row's error, floored Hessian and negative gradient. Returns the floor."""
    hessian = gradient = 0.0
    for row in range(len(target)):
        errors[row] = (target[row] == label) - probabilities[row]
        hessian += weights[row] * probabilities[row] * (1 - probabilities[row])
        gradient += weights[row] * abs(errors[row])
    floor = HESSIAN_FLOOR * hessian / len(target) + 1e-12
    # Adding a number above any sum and taking it away drops the bits that a sum would round.
    above = 2 * (hessian + floor * len(target))
    least, above_gradients = above * 2.0**-51, 4 * gradient
    for row in range(len(target)):
        floored = weights[row] * (probabilities[row] * (1 - probabilities[row]) + floor)
        pairs[row, 0] = max(floored, least) + above - above
        pairs[row, 1] = weights[row] * errors[row] + above_gradients - above_gradients
    return floor


@kernel(
    (reads(np.int32), types.int64, reads(float, 2), reads(float), types.float64, types.float64,
     writes(float))
)  # fmt: skip
def _step(
    leaves: Array,
    count: int,
    pairs: Floats,
    weights: Floats,
    floor: float,
    rate: float,
    scores: Floats,
) -> tuple[Floats, Array, float]:
    """Move the scores by their leaves' values. Returns those, their covers, and the loss's fall."""
    sums = np.zeros((count, 3))
    for row in range(len(leaves)):
        place = np.uint32(leaves[row])  # Unsigned, so that numba does not test for wrapping.
        sums[place, 0] += pairs[row, 0]
        sums[place, 1] += pairs[row, 1]
        sums[place, 2] += weights[row]
    values, covers, fall = np.empty(count), np.empty(count, np.float32), 0.0
    for leaf in range(count):
        floored, gradient, weight = sums[leaf, 0], sums[leaf, 1], sums[leaf, 2]
        values[leaf], covers[leaf] = rate * gradient / (floored - floor * weight + RIDGE), floored
        fall += values[leaf] * gradient
    for row in range(len(leaves)):
        scores[row] += values[np.uint32(leaves[row])]
    return values, covers, fall
