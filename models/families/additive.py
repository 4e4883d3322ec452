"""A generalised additive model with a ridge penalty (Hastie and Tibshirani 1990)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field
from scipy.optimize import minimize

from models.core.arrays import Floats, Integers
from models.data.splits import scattered
from models.ensembles.curves import Steps
from models.ensembles.tree_sum import Binned, Stage, TreeSum
from models.family import Context, Cost, Shape
from models.training.cross_tested import Tuned
from models.trees.bootstrap import relative_weights

_STRENGTHS = 3000 * 3.0 ** -np.arange(12)
_USUAL_STRENGTH = 10.0
#: Each strength of a path starts from the last one's answer, so it needs less precision.
_ON_A_PATH, _ALONE = {"ftol": 1e-4, "maxiter": 40}, {"ftol": 1e-5, "maxiter": 200}
#: With more rows than this, the curves are learned from a share of them.
_MOST_ROWS = 100_000
#: With more classes, a text's score for a class moves that class alone. Else the coefficients
#: would grow with the square of the classes.
_FEW_CLASSES = 8


@dataclass(kw_only=True, repr=False, eq=False)
class Additive(Tuned):
    """A smooth curve for each number and an effect for each level, added up. No interactions."""

    name: ClassVar[str] = "additive"
    complexity: ClassVar[int] = 55
    patience: ClassVar[int] = 2

    strength: Annotated[
        Annotated[float, Field(ge=1e-6, le=1e12)] | None,
        Field(description="The ridge's weight. Default: chosen by cross-validation."),
    ] = None

    def is_settled(self) -> bool:
        return self.strength is not None

    def settled(self, binned: Binned, setting: float | None) -> Self:
        return replace(self, strength=self.strength or setting or _USUAL_STRENGTH)

    def stages(self, binned: Binned, seed: int) -> Iterator[Stage]:
        steps = Steps.learn(binned.bins, len(binned.sample))
        held, prior = binned.bins.by_row[len(binned.sample) :], binned.link.prior(binned.sample)
        design = steps.design(held)
        strengths = [self.strength] if self.strength else _STRENGTHS.tolist()
        for strength, effects in zip(strengths, _path(binned, steps, strengths), strict=True):
            yield Stage(strength, design @ effects + prior)

    def grow(self, binned: Binned, context: Context) -> TreeSum:
        steps = Steps.learn(binned.bins, len(binned.sample))
        effects = next(_path(binned, steps, [self.strength or _USUAL_STRENGTH]))
        return TreeSum(
            steps.as_trees(effects, binned.bins),
            binned.link.prior(binned.sample),
            steps.spreads(effects / binned.link.unit),
            lambda: {"strength": self.strength},
        )

    def fit_cost(self, shape: Shape) -> Cost:
        scores = 1 if shape.outputs == 2 else shape.outputs
        cells = min(shape.rows, _MOST_ROWS) * (shape.columns + 8)
        one_pass = 1e-4 + (cells + 500 * shape.columns) * (2 + scores) * 7e-10
        memory = 12 * shape.rows * shape.columns + 40 * shape.rows * scores
        return Cost(80 * one_pass, memory + 5000 * shape.columns * (8 + scores))


class _Objective:
    """The penalised loss, as a function of all the parts' coefficients end to end."""

    def __init__(self, binned: Binned, steps: Steps) -> None:
        sample, self._link = binned.sample, binned.link
        rows = scattered(len(sample), _MOST_ROWS)
        self._target, self._prior = sample.target[rows], self._link.prior(sample)
        self._weights = relative_weights(sample.weights, len(sample))[rows]
        self._shape = (steps.basis.shape[0], len(self._prior))
        parts = steps.parts(binned, rows, len(self._prior), _outputs(binned))
        edges = np.cumsum([0, *(part.size for part in parts)]).tolist()
        self._parts = list(zip(parts, starmap(slice, pairwise(edges)), strict=True))
        self.size = edges[-1]

    def minimum(self, start: Floats, strength: float, precision: dict[str, float]) -> Floats:
        """Rare classes and levels curve the loss less, so each coefficient has its own scale."""
        # Only half the way to equal curvatures, which are others at the answer.
        scales = (self._curvature(start) + strength) ** -0.25

        def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
            flat = scaled * scales
            losses, slopes = self._differentiate(flat)
            slopes *= self._weights[:, None] * self._link.unit
            pulls = np.concatenate([part.gradient(slopes) for part, _ in self._parts])
            loss = losses @ self._weights + strength / 2 * flat @ flat
            return float(loss), (pulls + strength * flat) * scales

        found = minimize(loss_and_gradient, start / scales, (), "L-BFGS-B", True, options=precision)
        return found.x * scales

    def effects(self, flat: Floats) -> Floats:
        effects = np.zeros(self._shape)
        for part, span in self._parts:
            effects[part.cells] = part.effects(flat[span]) * self._link.unit
        return effects

    def _differentiate(self, flat: Floats) -> tuple[Floats, Floats]:
        scores, rows = self._prior, len(self._target)
        for part, span in self._parts:
            moves = part.moves(flat[span] * self._link.unit).reshape(rows, -1)
            scores = np.add(moves, scores, out=moves)
        return self._link.differentiate(scores, self._target)

    def _curvature(self, flat: Floats) -> Floats:
        curves = self._weights[:, None]
        if self._link.name != "identity":
            misses = abs(self._differentiate(flat)[1])
            curves = curves * misses * (1 - misses)
        return np.concatenate([part.curvature(curves) for part, _ in self._parts])


def _path(binned: Binned, steps: Steps, strengths: Sequence[float]) -> Iterator[Floats]:
    """Each step's effect on each score, at each strength in turn."""
    objective = _Objective(binned, steps)
    precision = _ON_A_PATH if len(strengths) > 1 else _ALONE
    found = before = np.zeros(objective.size)
    for strength in strengths:
        # Started from the last answer itself, the solver gains so little that it stops at once.
        before, found = found, objective.minimum(2 * found - before, strength, precision)
        yield steps.ordered(objective.effects(found), binned.directions)


def _outputs(binned: Binned) -> Integers:
    """For each column, the only score that it moves, or -1 if it moves them all."""
    outputs = np.full(len(binned.bins.levels), -1)
    if binned.sample.outputs > _FEW_CLASSES:
        of_texts = binned.derivation.text_outputs()
        outputs[len(outputs) - len(of_texts) :] = of_texts
    return outputs
