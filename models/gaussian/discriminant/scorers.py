"""Scoring and explaining a row by its distance from each class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.spatial import distance

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Array, Floats, Integers
from models.core.stored import Stored, require
from models.data.table import Features
from models.gaussian.discriminant.covariance import whiteners_of
from models.gaussian.discriminant.groups import Groups
from models.gaussian.discriminant.low_rank import LowRank
from models.gaussian.discriminant.moments import LEAST_CHUNK_ROWS, term_chunks
from models.gaussian.discriminant.projection import MAX_AXES, fisher_axes
from models.gaussian.quadratic import (
    FARTHEST,
    quadratic_scores,
    require_fit,
    sparse_quadratic_scores,
)
from models.linear.scorer import LinearScorer, softmax, split_log_odds
from models.linear.terms import Terms

#: With so many more terms than twice the columns, it pays to skip the levels that a row lacks.
SPARE_TERMS = 30


@dataclass(frozen=True, eq=False)
class Gaussians(Stored, tag="gaussians"):
    """A normal distribution for each class, over the `used` terms.

    `whiteners` (one in all, or one a class) and Fisher's `axes` apply to deviations in units of
    `scales`. A class that training did not see has a log prior of minus infinity. With more terms
    than rows, the one whitener is `low_rank` instead.
    """

    terms: Terms
    used: Integers
    centre: Floats
    scales: Floats
    log_priors: Floats
    means: Floats
    whiteners: Floats
    axes: Floats
    low_rank: LowRank | None = None

    @classmethod
    def of(cls, groups: Groups, covariances: Floats | None) -> Self:
        measured, low_rank = groups.measured, None
        if covariances is not None:
            whiteners = measured.for_every_class(whiteners_of(covariances))
        elif isinstance(groups.whitener, LowRank):
            whiteners, low_rank = np.zeros((0, *2 * groups.used.shape)), groups.whitener
        else:
            whiteners = groups.whitener[None]
        return cls(
            measured.terms,
            groups.used,
            groups.centre,
            groups.scales,
            measured.for_every_class(np.log(measured.priors), absent=-np.inf),
            measured.for_every_class(groups.moments.means),
            whiteners,
            np.ascontiguousarray(fisher_axes(groups)[0][:, :MAX_AXES]),
            low_rank,
        )

    def deviations(self, matrix: Floats, origin: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((matrix[:, self.used] - origin) / self.scales, -FARTHEST, FARTHEST)

    def details(
        self, matrix: Floats, scores: Floats, squares: Floats, classes: tuple[str, ...]
    ) -> list[dict[str, Any]]:
        """Each row's scores, its D² from each class and its place on Fisher's axes."""
        seen = np.flatnonzero(self.log_priors > -np.inf)
        labels = [classes[k] for k in seen]
        axes = [f"LD{axis + 1}" for axis in range(self.axes.shape[1])]
        places = self.deviations(matrix, self.centre) @ self.axes
        return [
            {
                "discriminant_scores": dict(zip(labels, score, strict=True)),
                "mahalanobis_d2": dict(zip(labels, square, strict=True)),
                "projection": dict(zip(axes, place, strict=True)),
            }
            for score, square, place in zip(
                scores[:, seen].tolist(), squares[:, seen].tolist(), places.tolist(), strict=True
            )
        ]

    def check(self, features: Features, outputs: int, covariances: int) -> None:
        self.terms.check(features)
        size, shaped = len(self.used), []
        if low_rank := self.low_rank:
            rank = low_rank.values.size
            shaped = [(low_rank.axes, (rank, size)), (low_rank.values, (rank,))]
            shaped.append((np.array([low_rank.rest], np.float64), (1,)))
        require_fit(
            self.used,
            len(self.terms),
            (self.centre, (size,)),
            (self.scales, (size,)),
            (np.exp(self.log_priors), (outputs,)),
            (self.means, (outputs, size)),
            (self.whiteners, (covariances, size, size)),
            (self.axes, (size, *self.axes.shape[-1:])),
            *shaped,
        )
        require((self.scales > 0).all(), "a term has no spread")


@dataclass(frozen=True, eq=False)
class PooledScorer(Scorer, tag="pooled_discriminant"):
    """With one covariance for all classes, the squares cancel and the scores are linear."""

    linear: LinearScorer
    gaussians: Gaussians

    @classmethod
    def of(cls, groups: Groups) -> Self:
        measured, terms = groups.measured, groups.measured.terms
        whitened = groups.offsets @ groups.whitener.T
        slopes = np.zeros((len(whitened), len(terms)))
        slopes[:, groups.used] = whitened @ groups.whitener / groups.scales
        # The scores of the average row, taken from the centre so that large means lose no digits.
        at_average = slopes[:, groups.used] @ (terms.means[groups.used] - groups.centre)
        at_average += np.log(measured.priors) - np.square(whitened).sum(axis=1) / 2
        intercepts = measured.for_every_class(at_average, absent=-np.inf)
        linear = LinearScorer.from_terms(terms, intercepts, measured.for_every_class(slopes))
        return cls(replace(linear, intercepts=intercepts), Gaussians.of(groups, None))

    def predict(self, features: Features) -> Floats:
        return self.linear.predict(features)

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        model = self.gaussians
        matrix, whitening = model.terms.matrix(features), (model.low_rank or model.whiteners[0]).T
        rows = model.deviations(matrix, model.centre) @ whitening
        means = (model.means - model.centre) / model.scales @ whitening
        squares = distance.cdist(rows, means, "sqeuclidean")
        # The textbook's discriminant functions are measured from 0, not from the centre.
        centre = model.centre / model.scales @ whitening
        rows, means = rows + centre, means + centre
        scores = rows @ means.T - np.square(means).sum(axis=1) / 2 + model.log_priors
        parts = self.linear.explain(features, explained, classes)
        return replace(parts, describe=partial(model.details, matrix, scores, squares, classes))

    def check(self, features: Features, outputs: int) -> None:
        self.linear.check(features, outputs)
        self.gaussians.check(features, outputs, covariances=0 if self.gaussians.low_rank else 1)


@dataclass(frozen=True, eq=False)
class QuadraticScorer(Scorer, tag="quadratic_discriminant"):
    """A class's score is its log prior, less half of its log determinant and of the row's D²."""

    gaussians: Gaussians

    def predict(self, features: Features) -> Floats:
        terms, (score, arrays) = self.gaussians.terms, self._kernel
        if len(features) <= LEAST_CHUNK_ROWS:
            return softmax(score(terms.matrix(features), *arrays))
        chunks = term_chunks(terms, features)
        return softmax(np.concatenate([score(matrix, *arrays) for _, matrix in chunks]))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """D² is the sum over terms of d * (inverse covariance @ d): each term takes its own."""
        model = self.gaussians
        matrix, columns = model.terms.matrix(features), model.terms.columns[model.used]
        effects = np.zeros((len(features), len(features.names), len(classes)))
        squares = np.empty((len(features), len(classes)))
        for k, whitener in enumerate(model.whiteners):
            deviations = model.deviations(matrix, model.means[k])
            whitened = deviations @ whitener.T
            squares[:, k] = np.square(whitened).sum(axis=1)
            np.add.at(effects[:, :, k].T, columns, (deviations * (whitened @ whitener)).T / -2)
        base, contributions = split_log_odds(self.constants, effects, explained)
        describe = partial(model.details, matrix, self.constants - squares / 2, squares, classes)
        return Explanation("log_odds", base, contributions, describe)

    def check(self, features: Features, outputs: int) -> None:
        self.gaussians.check(features, outputs, covariances=outputs)

    @cached_property
    def constants(self) -> Floats:
        model = self.gaussians
        with np.errstate(divide="ignore"):
            logs = np.log(model.whiteners.diagonal(axis1=1, axis2=2)) - np.log(model.scales)
        return model.log_priors + logs.sum(axis=1)

    @cached_property
    def _kernel(self) -> tuple[Callable[..., Floats], tuple[Array, ...]]:
        model = self.gaussians
        used, scales, terms = model.used, model.scales, model.terms
        if len(used) < 2 * len(terms.known) + SPARE_TERMS:
            arrays = model.means, model.whiteners, self.constants
            return quadratic_scores.compiled, (used, scales, *arrays)
        usual = np.where(terms.is_number, terms.fills, 0.0)[used]
        transposed = np.ascontiguousarray(np.tril(model.whiteners).transpose(0, 2, 1))
        at_usual = np.einsum("kj,kji->ki", (usual - model.means) / scales, transposed)
        arrays = at_usual, transposed, self.constants
        return sparse_quadratic_scores.compiled, (used, scales, usual, *arrays)
