"""Choosing the regularization of the classes' covariances by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.family import Cost, Sample, Shape
from models.gaussian.discriminant.cost import moments_cost
from models.gaussian.discriminant.covariance import TOLERANCE
from models.gaussian.discriminant.groups import Groups
from models.gaussian.discriminant.held_out_densities import MANY_TERMS, Densities
from models.gaussian.quadratic import FARTHEST
from models.gaussian.variances import degrees_of_freedom

#: In the order in which ties are settled: the nearer to plain LDA, the earlier.
LAMBDAS = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1, 0.0)
GAMMAS = (0.0, 0.01, 0.1, 0.3, 0.6, 1.0)
FOLDS = 5
#: About this many rows are scored. The rest are never held out, and are in every fold's fit.
HELD_OUT_ROWS = 4000
#: From so many classes times terms cubed, a fold takes seconds. Then only the first folds run:
#: two, or as many as hold this many rows.
COSTLY, _ENOUGH_ROWS = 2e8, 200
#: With many terms, no lambda is tried beyond one that loses by so many standard errors.
CLEAR_LOSS = 4.0
# Lower odds, or their squares, would be subnormal numbers, which are slow.
_LOWEST_SCORE = -200.0


@dataclass(frozen=True)
class Choice:
    """`trials` lists the pairs that could be scored."""

    blend: float
    gamma: float
    trials: list[dict[str, float]]

    def describe(self) -> dict[str, Any]:
        return {"lambda": self.blend, "gamma": self.gamma, "tuning": self.trials}


def cost(shape: Shape, lambdas: Sequence[float], gammas: Sequence[float]) -> Cost:
    """Of the choice, and of the fit."""
    folds = _folds_run(shape.rows, shape.outputs, shape.terms)
    trials = 0 if len(lambdas) == len(gammas) == 1 else folds * len(lambdas)
    fit = moments_cost(shape, covariances=shape.outputs, factorizations=1 + 2 * trials)
    held_out = min(shape.rows, HELD_OUT_ROWS) if trials else 0
    return Cost(fit.seconds, fit.memory + 40 * held_out * (shape.terms + 4 * shape.outputs))


def choose(groups: Groups, lambdas: Sequence[float], gammas: Sequence[float], seed: int) -> Choice:
    if len(lambdas) == len(gammas) == 1 or not len(groups.used):
        return Choice(lambdas[0], gammas[0], [])
    losses = _brier_scores(groups, lambdas, gammas, seed)
    # Rounding lets the order of the grid, not the last digits, settle a tie.
    i, j = divmod(int(losses.round(9).argmin()), len(gammas))
    trials = [
        {"lambda": lambdas[row], "gamma": gammas[column], "brier": float(losses[row, column])}
        for row, column in np.argwhere(np.isfinite(losses))
    ]
    return Choice(lambdas[i], gammas[j], trials)


def _brier_scores(
    groups: Groups, lambdas: Sequence[float], gammas: Sequence[float], seed: int
) -> Floats:
    """The held-out Brier score of each (lambda, gamma); infinite if singular or not tried.

    A fold's moments are those of all rows less its own, so no row is read twice.
    """
    measured = groups.measured
    rows, folds = _held_out(measured.sample, seed)
    is_run = folds < _folds_run(len(rows), len(groups.offsets), len(groups.used))
    held, folds = measured.sample.take(rows[is_run]), folds[is_run]
    matrix = measured.terms.matrix(held.features)[:, groups.used]
    points = np.clip((matrix - groups.centre) / groups.scales, -FARTHEST, FARTHEST)
    weights = held.row_weights()
    shares = weights * (measured.priors / np.maximum(held.class_totals(), 1e-300))[held.target]
    errors = np.zeros((len(lambdas), len(gammas), len(held)))
    for fold in np.unique(folds):
        inside = folds == fold
        scored, target = points[inside], held.target[inside]
        means, own, pooled, left = _without(groups, scored, target, weights[inside])
        if not left.any():
            continue
        truth = target == np.flatnonzero(left)[:, None]
        log_priors = np.log(measured.priors[left])
        densities = Densities(scored, pooled, gammas)
        by_class = [densities.of_class(means[k], own[k]) for k in np.flatnonzero(left)]
        for i, blend in enumerate(lambdas):
            scores = np.array([of_class(blend) for of_class in by_class])
            squares = _squared_errors(scores + log_priors[:, None, None], truth)
            errors[i][:, inside] = np.where(np.isnan(squares), np.inf, squares * shares[inside])
            if i and len(pooled) >= MANY_TERMS and _has_lost(errors[: i + 1]):
                lambdas, errors[i + 1 :] = lambdas[: i + 1], np.inf
                break
    return errors.sum(axis=2)


def _has_lost(errors: Floats) -> bool:
    """Whether the last lambda is clearly worse than an earlier one, each at its best gamma.

    `errors` has shape (n_lambdas, n_gammas, n_rows).
    """
    losses = errors.sum(axis=2)
    if not np.isfinite(losses.min(axis=1)).all():
        return False
    best = errors[np.arange(len(errors)), losses.argmin(axis=1)]
    excess = best[-1] - best[losses.min(axis=1).argmin()]
    return bool(excess.sum() > CLEAR_LOSS * np.linalg.norm(excess))


def _folds_run(rows: int, classes: int, terms: int) -> int:
    if classes * terms**3 < COSTLY or rows <= _ENOUGH_ROWS:
        return FOLDS
    return max(math.ceil(FOLDS * _ENOUGH_ROWS / rows), 2)


def _squared_errors(scores: Floats, truth: Mask) -> Floats:
    """Each gamma's error on each row, from `scores` of shape (n_classes, n_gammas, n_rows).

    Classes run down the first axis, along which NumPy reduces far faster.
    """
    odds = np.exp(np.maximum(scores - scores.max(axis=0), _LOWEST_SCORE))
    return np.square(odds / odds.sum(axis=0) - truth[:, None]).sum(axis=0)


def _held_out(sample: Sample, seed: int) -> tuple[Integers, Integers]:
    """Rows to score, drawn evenly from the classes in whole groups, and the fold of each."""
    if sample.groups is None:
        return _deal(sample.target, np.bincount(sample.target), seed)
    group_classes = np.full(sample.groups.max() + 1, -1)
    group_classes[sample.groups] = sample.target
    groups, folds = _deal(group_classes, np.bincount(sample.target), seed)
    group_folds = np.full(len(group_classes), -1)
    group_folds[groups] = folds
    row_folds = group_folds[sample.groups]
    rows = np.flatnonzero(row_folds >= 0)
    return rows, row_folds[rows]


def _deal(classes: Integers, sizes: Integers, seed: int) -> tuple[Integers, Integers]:
    """Draw about as many of each class, in random order, and deal them round the folds."""
    random, wanted = np.random.default_rng(seed), HELD_OUT_ROWS / len(sizes)
    rates = np.minimum(wanted / sizes, 1)
    # Drawing at the highest rate and thinning spares a random number for every row.
    drawn = random.choice(len(classes), round(rates.max() * len(classes)), replace=False)
    drawn = drawn[classes[drawn] >= 0]
    drawn = drawn[random.random(len(drawn)) * rates.max() < rates[classes[drawn]]]
    dealt = drawn[np.argsort(classes[drawn], kind="stable")]
    order = np.argsort(dealt)
    return dealt[order], order % FOLDS


def _without(
    groups: Groups, points: Floats, target: Integers, weights: Floats
) -> tuple[Floats, Floats, Floats, Mask]:
    """Means, class covariances and the pooled one without these rows, and the classes left."""
    moments, classes = groups.moments, len(groups.offsets)
    rows = moments.rows - np.bincount(target, minlength=classes)
    sizes = moments.sizes - np.bincount(target, weights, classes)
    left = (rows > 0) & (sizes > 0)
    means, scatters = groups.offsets.copy(), groups.class_scatters()
    for k in np.flatnonzero(left):
        deviations, row_weights = points[target == k] - means[k], weights[target == k]
        shift = row_weights @ deviations / sizes[k]
        means[k] -= shift
        scatters[k] -= (deviations.T * row_weights) @ deviations + sizes[k] * np.outer(shift, shift)
    freedoms = np.where(left, degrees_of_freedom(sizes, rows), 0)
    scatters[freedoms <= 0] = 0
    pooled = scatters.sum(axis=0) / (freedoms.sum() or 1)
    # A term that varied only in these rows keeps its overall variance.
    flat = np.flatnonzero(pooled.diagonal() < TOLERANCE)
    pooled[flat, flat] = 1
    own = np.stack([s / f if f > 0 else pooled for s, f in zip(scatters, freedoms, strict=True)])
    return means, own, pooled, left
