"""Ridge and lasso penalties, and the choice of their strength by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.data.splits import deal
from models.linear.hessian import FIRM, Penalty
from models.linear.likelihood import Likelihood
from models.linear.solver import minimize

FOLDS = 5
#: Later folds are skipped once this many rows outside the commonest class have been held out.
ENOUGH_HELD_OUT = 2000
#: The path ends here, in rows' worth of weight.
WEAKEST = 1e-4
#: The strength where there are too few rows to choose one.
FALLBACK = 1.0


def spreads(likelihood: Likelihood) -> Floats:
    """The unit in which each column is penalized: a number's standard deviation, or else 1."""
    design, shares = likelihood.design, likelihood.row_weights()[None] / likelihood.total
    variances = design.totals(shares, 2)[0] - design.totals(shares)[0] ** 2
    units = np.ones(design.width)
    units[design.dense] = np.sqrt(variances[design.dense].clip(1e-200))
    units[0] = 0
    return units


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """One kind of penalty on every kept term, at any strength."""

    kind: Literal["l1", "l2"]
    equations: int
    kept: Mask
    spreads: Floats
    row_weight: float

    def at(self, strength: float) -> Penalty:
        none = np.zeros(len(self.kept))
        if self.kind == "l1":
            return Penalty.of(self.equations, self.kept, none, strength * self.spreads)
        ridge, firm = strength * self.spreads**2, strength >= FIRM * self.row_weight
        return Penalty.of(self.equations, self.kept, ridge, none, firm=firm)

    def path(self, likelihood: Likelihood) -> Floats:
        """Falling strengths, from one that leaves little or nothing of any term."""
        if self.kind == "l2":
            strongest = likelihood.total * max(1, likelihood.design.numbers.shape[1] / 10)
        else:
            slopes = np.abs(likelihood.at(likelihood.null_coefficients()).gradient).max(axis=0)
            strongest = 1.001 * ((slopes * self.kept)[1:] / self.spreads[1:]).max(initial=0)
        weakest = WEAKEST * self.row_weight
        ratio = 10**0.5 if self.kind == "l2" else 2.0
        steps = int(np.log(max(strongest / weakest, 1)) / np.log(ratio))
        return max(strongest, weakest) * ratio ** -np.arange(steps + 1)


class Trial(NamedTuple):
    strength: float
    log_loss: float


def try_strengths(
    likelihood: Likelihood, shrinkage: Shrinkage, groups: Integers | None, seed: int
) -> list[Trial]:
    """Held-out log loss along the path, until two strengths running have gained nothing."""
    folds = list(_folds(likelihood, groups, seed))
    if not folds:
        return []
    points = [train.at(train.null_coefficients()) for train, _ in folds]
    trials: list[Trial] = []
    best, idle = np.inf, 0
    for strength in shrinkage.path(likelihood).tolist():
        loss = 0.0
        for fold, (train, test) in enumerate(folds):
            penalty = shrinkage.at(strength * train.total / likelihood.total)
            solution = minimize(train, penalty, points[fold], tolerance=1e-6)
            points[fold] = solution.point
            loss += test.at(solution.coefficients).loss
        loss /= sum(test.total for _, test in folds)
        trials.append(Trial(strength, loss))
        idle = 0 if best - loss > 1e-3 * (trials[0].log_loss - min(loss, best)) else idle + 1
        best = min(best, loss)
        if idle == 2:
            break
    return trials


def best_strength(trials: list[Trial]) -> float:
    return min(trials, key=lambda trial: trial.log_loss).strength if trials else FALLBACK


def _folds(
    likelihood: Likelihood, groups: Integers | None, seed: int
) -> Iterator[tuple[Likelihood, Likelihood]]:
    target = likelihood.target
    parts = deal(target, groups, [1] * FOLDS, seed)
    commonest, informative = np.bincount(target).argmax(), 0
    for fold in range(FOLDS):
        # A class whose rows are all in this fold stays in training, as it could not be learned.
        learned = np.bincount(target[parts != fold], minlength=likelihood.classes) > 0
        held = (parts == fold) & learned[target]
        if held.any() and informative < ENOUGH_HELD_OUT:
            informative += int(np.count_nonzero(target[held] != commonest))
            yield likelihood.take(np.flatnonzero(~held)), likelihood.take(np.flatnonzero(held))
