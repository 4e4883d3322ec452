"""Rules for estimating variances, shared by discriminant analysis and naive Bayes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from models.core.arrays import Floats, Mask
from models.core.errors import BadInput
from models.family import Sample

#: The least share of the pooled covariance in the blend for a class whose own is singular.
LEAST_BORROWED = 0.1


def in_rows(sample: Sample) -> Sample:
    """The same, with weights that can be read as numbers of rows: counts, or else averaging 1."""
    if sample.weights is None:
        return sample
    if not sample.counted and not np.ptp(sample.weights):
        return replace(sample, weights=None)
    mean = float(sample.weights.mean())
    return replace(sample, weights=sample.weights / (min(1.0, mean) if sample.counted else mean))


def degrees_of_freedom(sizes: Floats, rows: Floats) -> Floats:
    """n - 1 for groups of total weight `sizes`. Where rows weigh under 1, one of them is the 1."""
    return sizes - np.minimum(1, sizes / np.maximum(rows, 1))


def pooled_variances(within: Floats, total: Floats, freedom: Floats | float) -> Floats:
    """Pool sums of squares. A term that is constant within each class gets one row's worth of
    its overall variance, so that it separates the classes firmly but finitely.
    """
    fallback = total / np.maximum(freedom + 1, 2) ** 2
    return np.where(within > 0, within / np.where(freedom > 0, freedom, 1), fallback)


def borrowed_share(terms: int, freedom: Floats | float) -> Floats:
    """How much a class with a singular covariance takes from the pooled one: all, for one row."""
    return np.maximum(LEAST_BORROWED, terms / (terms + np.asarray(freedom)))


def refuse_overflow(finite: Mask, names: Sequence[str]) -> None:
    if not finite.all():
        name = names[int(finite.argmin())]
        raise BadInput(
            "number_too_large",
            f"The variance of `{name}` is too large to compute. Expected numbers within about "
            "1e150 of each other; correct the extreme cells, or rescale or exclude the column.",
        )
