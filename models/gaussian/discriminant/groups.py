"""What every discriminant analysis estimates first: the classes' means and a usable covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from models.class_options import Priors, class_priors
from models.core.arrays import Floats, Integers
from models.core.notice import Notice, listing
from models.family import Sample
from models.gaussian.discriminant.covariance import (
    TOLERANCE,
    estimate_shrinkage,
    independent_terms,
    shrink,
    whitener,
)
from models.gaussian.discriminant.low_rank import LowRank
from models.gaussian.discriminant.moments import Moments, class_moments
from models.gaussian.variances import borrowed_share, pooled_variances
from models.linear.terms import Terms

Shrinkage = float | Literal["auto"] | None


@dataclass(frozen=True, eq=False)
class Measured:
    """A sample's moments over every term. `sample` has only the `present` classes."""

    sample: Sample
    outputs: int
    present: Integers
    priors: Floats
    terms: Terms
    moments: Moments

    @property
    def varying(self) -> Integers:
        return np.flatnonzero(self.moments.varies)

    def names(self, terms: Integers) -> list[str]:
        return [self.terms.names[term] for term in terms]

    def for_every_class(self, values: Floats, absent: float = 0) -> Floats:
        """Widen an array that has a row for each present class."""
        widened = np.full((self.outputs, *values.shape[1:]), absent, np.float64)
        widened[self.present] = values
        return widened


@dataclass(frozen=True, eq=False)
class Groups:
    """The classes over the `used` terms.

    Covariances are in units of `scales`, the pooled standard deviations, so that nothing depends
    on a column's units. `pooled` is `correlation` after `shrinkage`, and can be inverted.
    With more terms than rows, `low_rank` is the same in far fewer numbers.
    """

    measured: Measured
    used: Integers
    moments: Moments
    scales: Floats
    shrinkage: float
    notices: Sequence[Notice]
    low_rank: LowRank | None = None

    @cached_property
    def correlation(self) -> Floats:
        return _correlation(self.moments, self.scales)

    @cached_property
    def pooled(self) -> Floats:
        return shrink(self.correlation, self.shrinkage)

    @cached_property
    def whitener(self) -> Floats | LowRank:
        return self.low_rank.inverse_root() if self.low_rank else whitener(self.pooled)

    @cached_property
    def centre(self) -> Floats:
        return self.measured.priors @ self.moments.means

    @cached_property
    def offsets(self) -> Floats:
        """Each class's mean, from the centre and in units of `scales`."""
        return (self.moments.means - self.centre) / self.scales

    @cached_property
    def names(self) -> list[str]:
        return self.measured.names(self.used)

    def class_scatters(self) -> Floats:
        assert self.moments.scatters is not None
        return self.moments.scatters / np.outer(self.scales, self.scales)


def measure(sample: Sample, priors: Priors, max_scatter_cells: float = np.inf) -> Measured:
    """Each class's own scatter is kept if they all fit in `max_scatter_cells` numbers."""
    outputs, shares = sample.outputs, class_priors(priors, sample)
    present = np.flatnonzero(shares)
    if len(present) < outputs:
        classes = tuple(sample.classes[k] for k in present)
        target = np.searchsorted(present, sample.target)
        sample = replace(sample, target=target, classes=classes, positive=None)
    terms = Terms.learn(sample.features, sample.weights)
    moments = class_moments(terms, sample, by_class=outputs * len(terms) ** 2 <= max_scatter_cells)
    return Measured(sample, outputs, present, shares[present], terms, moments)


def form_groups(measured: Measured, candidates: Integers, shrinkage: Shrinkage = None) -> Groups:
    """Drop candidates that repeat others. If that leaves a singular matrix, shrink instead."""
    moments = measured.moments.select(candidates)
    variances = pooled_variances(moments.within_squares, moments.total_squares, moments.freedom)
    scales, amount = np.sqrt(variances), shrinkage if isinstance(shrinkage, float | int) else 0.0
    if low_rank := _wide_correlation(moments, scales):
        notices = _term_notices(measured, candidates, candidates)
        if amount <= TOLERANCE:
            squares = low_rank.values @ low_rank.values
            amount = estimate_shrinkage(len(scales), float(squares), moments.freedom)
            cause = f"there are only {len(moments.spread)} rows"
            notices += [] if shrinkage == "auto" else [_pooled_notice(len(scales), cause, amount)]
        low_rank = low_rank.shrunk(float(amount))
        return Groups(measured, candidates, moments, scales, amount, notices, low_rank)
    correlation = _correlation(moments, scales)
    kept = np.flatnonzero(independent_terms(moments.total))
    # With more terms than rows, the later terms look redundant although they are not.
    too_wide = len(kept) < len(candidates) and len(kept) >= moments.rows.sum() - 1
    singular = too_wide or not independent_terms(correlation[np.ix_(kept, kept)]).all()
    if singular:
        kept = np.arange(len(candidates))
    correlation, used = correlation[np.ix_(kept, kept)], candidates[kept]

    notices = _term_notices(measured, candidates, used)
    forced = singular and shrinkage != "auto" and not _can_invert(shrink(correlation, amount))
    if forced or shrinkage == "auto":
        amount = estimate_shrinkage(len(used), float(np.square(correlation).sum()), moments.freedom)
    if forced:
        dependent = listing(measured.names(used[~independent_terms(correlation)]))
        cause = f"within the classes, the other terms determine {dependent}"
        notices.append(_pooled_notice(len(used), cause, amount))
    return Groups(measured, used, moments.select(kept), scales[kept], amount, notices)


def _correlation(moments: Moments, scales: Floats) -> Floats:
    correlation = moments.within / np.outer(scales, scales) / (moments.freedom or 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _wide_correlation(moments: Moments, scales: Floats) -> LowRank | None:
    """`_correlation` of more terms than rows, unless dropping copies of terms could mend it."""
    if not moments.is_wide or len(scales) <= len(moments.spread):
        return None
    flat = np.flatnonzero(moments.within_squares <= 0)
    root = moments.spread / scales / np.sqrt(moments.freedom or 1)
    correlation = LowRank.of(np.vstack([root, flat[:, None] == np.arange(len(scales))]))
    # It stays singular if the classes' means differ in a direction in which no class varies.
    axes, gaps = correlation.axes[correlation.values > TOLERANCE], moments.gaps / scales
    beyond = np.square(gaps - gaps @ axes.T @ axes).sum()
    return (
        correlation if beyond > TOLERANCE * np.square(gaps).sum() or not moments.freedom else None
    )


@dataclass(frozen=True, eq=False)
class ClassCovariances:
    """`borrowed` is the pooled covariance's share in each class's own that was singular, because
    of the `dependent` terms.
    """

    matrices: Floats
    borrowed: dict[str, float]
    dependent: list[str]

    def notices(self, remedy: str | None = None) -> list[Notice]:
        if not self.borrowed:
            return []
        share = max(self.borrowed.values())
        remedy = remedy or f"It was shrunk towards the pooled covariance, by up to {share:.3g}"
        return [_class_notice([*self.borrowed], self.dependent, remedy)]


def class_covariances(groups: Groups, blend: float, gamma: float) -> ClassCovariances:
    """Each class's covariance, blended with the pooled one and then shrunk by `gamma`.

    One that is still singular borrows from the pooled covariance.
    """
    covariances, labels = groups.class_scatters(), groups.measured.sample.classes
    shares, dependent = {}, np.zeros(len(groups.used), np.bool_)
    for k, freedom in enumerate(groups.moments.freedoms):
        own = covariances[k] / freedom if freedom else groups.correlation
        covariances[k] = shrink((1 - blend) * own + blend * groups.correlation, gamma)
        independent = independent_terms(covariances[k]) & bool(freedom or blend)
        if not independent.all():
            share = float(borrowed_share(len(own), freedom)) if blend < 1 else 1.0
            covariances[k] = (1 - share) * covariances[k] + share * groups.pooled
            shares[labels[k]] = share
            dependent |= ~independent
    return ClassCovariances(covariances, shares, groups.measured.names(groups.used[dependent]))


def _can_invert(covariance: Floats) -> bool:
    return bool(independent_terms(covariance).all())


def _term_notices(measured: Measured, candidates: Integers, used: Integers) -> list[Notice]:
    moments = measured.moments
    findings = (
        ("constant_terms", np.flatnonzero(~moments.varies), "Left out as constant"),
        (
            "collinear_terms",
            np.setdiff1d(candidates, used),
            "Left out as copies or linear combinations of earlier terms",
        ),
        (
            "separation",
            used[moments.within_squares[used] <= 0],
            "Constant within each class, so given a small variance in place of 0",
        ),
    )
    return [
        Notice(code, f"{finding}: {listing(measured.names(terms))}.")
        for code, terms, finding in findings
        if len(terms)
    ]


def _pooled_notice(terms: int, cause: str, amount: float) -> Notice:
    return Notice(
        "covariance_shrunk",
        f"The pooled covariance of {terms} terms is singular: {cause}. "
        f"It was shrunk by {amount:.3g} to its diagonal.",
    )


def _class_notice(labels: list[str], names: list[str], remedy: str) -> Notice:
    return Notice(
        "class_covariance_shrunk",
        f"The covariance is singular in the class {listing(labels)}. These terms are constant "
        f"there, or follow from others: {listing(names)}. {remedy}.",
    )
