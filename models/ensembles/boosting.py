"""What AdaBoost and gradient boosting share."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, weigh_classes
from models.core.arrays import Floats
from models.data.splits import scattered
from models.family import Cost, Sample, Shape
from models.reports.error_curve import curve_sizes, error_curve, error_of
from models.trees.bootstrap import relative_weights
from models.trees.nodes import Trees
from models.trees.scoring.walker import Walker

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


def curve_rows(sample: Sample) -> Sample:
    return sample.take(scattered(len(sample), _CURVE_ROWS))


def training_curve(trees: Trees, rounds: int, base: Floats, sample: Sample) -> dict[str, Any]:
    """The error on the training rows as the trees join, an equal number in each round."""
    thinned = curve_rows(sample)
    walker = Walker(trees, len(base))
    cells, _ = walker.tests.encode(thinned.features.values)
    sums = np.tile(base.astype(np.float64), (len(thinned), 1))
    errors, done = {}, 0
    for size in curve_sizes(rounds):
        joining = range(done, size * len(trees) // rounds)
        walker.add(walker.pack(joining), cells, sums)
        done = joining.stop
        # With one score, the log-odds of the second class, the first class stays at 0.
        scores = np.pad(sums, ((0, 0), (sample.outputs - len(base), 0)))
        errors[size] = error_of(scores, np.ones(len(thinned)), thinned)
    return error_curve("training", sample, errors)


def boosting_cost(shape: Shape, trees: int, depth: int) -> Cost:
    nodes = trees * min(2 ** (min(depth, 30) + 1), shape.rows)
    seconds = trees * (shape.rows * min(depth, 30) * (shape.columns + 8) * 6e-10 + 1e-4)
    return Cost(seconds, shape.rows * (6 * shape.columns + 24 * shape.outputs + 150) + nodes * 60)
