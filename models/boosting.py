"""What AdaBoost and gradient boosting share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from models.arrays import Floats
from models.class_options import ClassWeight, weigh_classes
from models.error_curve import curve_sizes, error_curve, error_of
from models.family import Cost, Sample, Shape
from models.trees.bootstrap import relative_weights
from models.trees.nodes import Trees
from models.trees.scorer import TreeScorer

Rounds = Annotated[int, Field(ge=1, le=10_000, description="The number of boosting rounds.")]
LearningRate = Annotated[float, Field(gt=0, le=2, description="Shrinks each round's step.")]

#: The score of a class with no rows, which makes its probability 0.
ABSENT = -1e4

_CURVE_ROWS = 20_000


def weighted_rows(class_weight: ClassWeight, sample: Sample) -> Sample:
    """The rows that have weight, on a scale where the weights average 1."""
    weights = relative_weights(weigh_classes(class_weight, sample), len(sample))
    weighted = replace(sample, weights=weights)
    return weighted if weights.all() else weighted.take(np.flatnonzero(weights))


def training_curve(trees: Sequence[Trees], base: Floats, sample: Sample) -> dict[str, Any]:
    """The error on the training rows as each round's `trees` join."""
    thinned = sample.take(np.arange(0, len(sample), 1 + len(sample) // _CURVE_ROWS))
    # With one score, the log-odds of the second class, the first class stays at 0.
    scores = np.zeros((len(thinned), sample.outputs))
    scores[:, -len(base) :] = base
    errors, done = {}, 0
    for size in curve_sizes(len(trees)):
        joining = TreeScorer(Trees.join(trees[done:size]), np.zeros_like(base))
        scores[:, -len(base) :] += joining.sums(thinned.features.values)
        errors[size], done = error_of(scores, np.ones(len(thinned)), thinned), size
    return error_curve("training", sample, errors)


def boosting_cost(shape: Shape, trees: int, depth: int) -> Cost:
    nodes = trees * min(2 ** (min(depth, 30) + 1), shape.rows)
    seconds = trees * (shape.rows * min(depth, 30) * (shape.columns + 8) * 6e-10 + 1e-4)
    return Cost(seconds, shape.rows * (2 * shape.columns + 24 * shape.outputs + 150) + nodes * 60)
