"""Predictions for held-out rows from inside one fit, to learn a calibration or a threshold on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.data.splits import Split, count_units, deal
from models.family import BootstrapFamily, Context, Family, Sample
from models.training.rows import LabelledRows, pick, strata

#: Out-of-bag needs about this many members to have missed a row, for all but a few rows.
_ENOUGH_MEMBERS = 10
_FEW_ROWS = 0.05
#: Inner folds stop once they have predicted this many rows, and this many of each class.
_ENOUGH_ROWS = 10_000
_ENOUGH_OF_A_CLASS = 500
_SMALL_SAMPLE = 1_000
#: Keeps the seeds of inner fits apart from those of an ensemble's members.
INNER_BRANCH = 2**32 - 1


@dataclass(frozen=True, eq=False)
class OutOfFold:
    actual: Array
    predictions: Floats
    weights: Floats | None

    @classmethod
    def of(cls, labelled: LabelledRows | Sample, rows: Integers, predictions: Floats) -> Self:
        return cls(labelled.target[rows], predictions, pick(labelled.weights, rows))

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.actual[rows], self.predictions[rows], pick(self.weights, rows))


def bag_suffices(family: Family, groups: Integers | None) -> bool:
    """Whether the family gives out-of-bag predictions, and groups leave it enough of them."""
    if not isinstance(family, BootstrapFamily):
        return False
    if groups is None:
        return True
    # A member misses all of a group of s rows with a probability near exp(-s).
    sizes = np.bincount(groups)
    starved = (sizes > 1) & (family.members() * np.exp(-sizes) < _ENOUGH_MEMBERS)
    return bool(sizes[starved].sum() <= _FEW_ROWS * len(groups))


def rows_out_of_bag(predictions: Floats) -> Integers:
    return np.flatnonzero(~np.isnan(predictions[:, 0]))


def sole_class(labelled: LabelledRows | Sample) -> Floats | None:
    """The only possible prediction, if a split has left the rows with a single class."""
    if not labelled.classes or labelled.target.min() < labelled.target.max():
        return None
    return (np.arange(len(labelled.classes)) == labelled.target[0]).astype(np.float64)


def fit_and_predict(family: Family, train: Sample, test: Sample, context: Context) -> Floats:
    if (certain := sole_class(train)) is not None:
        return np.tile(certain, (len(test), 1))
    return family.learn(train, context).scorer.predict(test.features)


def inner_folds(sample: Sample, folds: int, context: Context) -> list[Split]:
    """Stratified folds that keep groups whole; none if the rows cannot be split."""
    folds = min(folds, count_units(len(sample), sample.groups))
    if folds < 2:
        return []
    parts = deal(strata(sample), sample.groups, [1] * folds, context.branch(INNER_BRANCH).seed)
    return [Split.holding_out(parts == fold) for fold in range(folds)]


def cross_predict(family: Family, sample: Sample, context: Context) -> OutOfFold | None:
    tested, predictions = np.empty(0, np.int64), []
    folds = inner_folds(sample, 5 if len(sample) < _SMALL_SAMPLE else 3, context)
    for fold, (train, test) in enumerate(folds):
        inner = context.branch(INNER_BRANCH, fold)
        predictions.append(fit_and_predict(family, sample.take(train), sample.take(test), inner))
        tested = np.concatenate([tested, test])
        rarest = np.bincount(sample.target[tested], minlength=sample.outputs).min()
        if len(tested) >= _ENOUGH_ROWS and rarest >= _ENOUGH_OF_A_CLASS:
            break
    return OutOfFold.of(sample, tested, np.concatenate(predictions)) if folds else None
