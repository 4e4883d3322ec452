"""Everything that is learned from rows: encoder, family, calibration and threshold.

A fold and the final fit run this same code, so nothing learned can reach a fold's test rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from models.base.calibration import Calibration, Calibrator, learn_calibrator
from models.base.model import Model
from models.core.arrays import Floats
from models.core.notice import Notice
from models.data.encoder import Encoder
from models.data.splits import deal
from models.family import BootstrapFamily, Context, Family, Fitted, Sample
from models.reports.thresholds import DEFAULT_THRESHOLD, Rule, Threshold, choose_threshold
from models.training.candidate_scores import log_loss
from models.training.inner_cv import OutOfFold, bag_suffices, cross_predict, rows_out_of_bag
from models.training.pooling import Tested
from models.training.rows import LabelledRows, pick
from models.training.selection import Selected

_CROSS_FITS = 5
#: More rows than this do not improve a calibration curve.
_CALIBRATION_ROWS = 200_000
#: The share of the log loss that an unrequested calibration must save.
_WORTHWHILE_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What turns a family's probabilities into the served ones, and those into labels."""

    calibrator: Calibrator | None
    threshold: float

    def apply(self, probabilities: Floats) -> Floats:
        return probabilities if self.calibrator is None else self.calibrator.apply(probabilities)


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    fitted: Fitted
    adjustment: Adjustment
    notices: tuple[Notice, ...]

    def summarize(self) -> dict[str, Any]:
        calibrator = self.adjustment.calibrator
        calibration = {} if calibrator is None else {"calibration": calibrator.describe()}
        return self.fitted.summarize() | calibration


@dataclass(frozen=True)
class Recipe:
    """With `calibration="auto"`, the winner of a selection is calibrated where that helps."""

    family: Family
    calibration: Calibration = "none"
    threshold: Threshold = DEFAULT_THRESHOLD

    @property
    def learns_threshold(self) -> bool:
        return isinstance(self.threshold, Rule)

    @property
    def needs_inner_cv(self) -> bool:
        return self.learns_threshold or self.calibration in ("sigmoid", "isotonic")

    def fit(self, rows: LabelledRows, context: Context, *, overwrite: bool = False) -> Trained:
        encoder, sample = self.encode(rows, overwrite=overwrite)
        fitted = self.family.learn(sample, self.prepare(sample, context))
        return self.complete(encoder, sample, fitted, context)

    def encode(self, rows: LabelledRows, *, overwrite: bool = False) -> tuple[Encoder, Sample]:
        """With `overwrite`, the rows are a copy that encoding may change."""
        if isinstance(self.family, BootstrapFamily) and not self.needs_inner_cv:
            # It makes no inner splits, and time blocks would leave no row for its error curve.
            rows = replace(rows, times=None)
        encoder = Encoder.learn(rows.table)
        return encoder, rows.encoded(encoder, overwrite=overwrite)

    def prepare(self, sample: Sample, context: Context) -> Context:
        """Ask for out-of-bag predictions where they would save inner folds."""
        wanted = self.needs_inner_cv and bag_suffices(self.family, sample.groups)
        return replace(context, out_of_bag=context.out_of_bag or wanted)

    def complete(
        self, encoder: Encoder, sample: Sample, fitted: Fitted, context: Context
    ) -> Trained:
        """Add the calibration and the threshold to a fitted family."""
        recipe = self
        if self.calibration == "auto" and not self._may_gain(sample, fitted):
            recipe = replace(self, calibration="none")
        oof = recipe._out_of_fold(sample, fitted, context)
        adjustment = recipe._adjust(oof, sample.positive)
        model = Model(encoder, fitted.scorer, sample.classes, sample.positive)
        notices = tuple(fitted.notices)
        if adjustment.calibrator is not None:
            model = model.calibrated(adjustment.calibrator)
        if self.needs_inner_cv and not _has_two_classes(oof):
            message = "There are too few rows to learn a calibration or a threshold rule from."
            notices += (Notice("not_adjusted", message),)
        return Trained(model, fitted, adjustment, notices)

    def adjust_out_of_bag(self, rows: LabelledRows, predictions: Floats, seed: int) -> Tested:
        """Each row's calibrated prediction and threshold, learned from the other rows."""
        tested = rows_out_of_bag(predictions)
        oof = OutOfFold.of(rows, tested, predictions[tested])
        if not self.needs_inner_cv or not len(tested):
            return Tested(tested, oof.predictions, DEFAULT_THRESHOLD)
        parts = deal(oof.actual, pick(rows.groups, tested), [1] * _CROSS_FITS, seed)
        adjusted, thresholds = np.empty_like(oof.predictions), np.empty(len(tested))
        for part in range(_CROSS_FITS):
            held = parts == part
            adjustment = self._adjust(oof.take(np.flatnonzero(~held)), rows.positive)
            adjusted[held] = adjustment.apply(oof.predictions[held])
            thresholds[held] = adjustment.threshold
        return Tested(tested, adjusted, thresholds)

    def _out_of_fold(self, sample: Sample, fitted: Fitted, context: Context) -> OutOfFold | None:
        family = fitted.winner if isinstance(fitted, Selected) else self.family
        if self.calibration == "none" and not self.learns_threshold:
            return None
        if fitted.out_of_bag is not None and bag_suffices(family, sample.groups):
            tested = rows_out_of_bag(fitted.out_of_bag)
            return OutOfFold.of(sample, tested, fitted.out_of_bag[tested])
        return cross_predict(family, sample, context)

    def _may_gain(self, sample: Sample, fitted: Fitted) -> bool:
        """The winner's trial tells whether inner folds for a calibration are worth their time."""
        if not sample.classes or not isinstance(fitted, Selected):
            return False
        if any(option.shifts for option in fitted.winner.class_options().values()):
            return False
        return self._calibrator(fitted.trial) is not None

    def _calibrator(self, oof: OutOfFold | None) -> Calibrator | None:
        if self.calibration == "none" or oof is None or not _has_two_classes(oof):
            return None
        if len(oof) > _CALIBRATION_ROWS:
            shuffled = np.random.default_rng(0).permutation(len(oof))
            oof = oof.take(shuffled[:_CALIBRATION_ROWS])
        curve = "sigmoid" if self.calibration == "auto" else self.calibration
        calibrator = learn_calibrator(curve, oof.predictions, oof.actual, oof.weights)
        return calibrator if self.calibration != "auto" or _helps(calibrator, oof) else None

    def _adjust(self, oof: OutOfFold | None, positive: int | None) -> Adjustment:
        calibrator = self._calibrator(oof)
        if not isinstance(self.threshold, Rule):
            return Adjustment(calibrator, self.threshold)
        plain = Adjustment(calibrator, DEFAULT_THRESHOLD)
        if oof is None or not _has_two_classes(oof):
            return plain
        scores = np.ascontiguousarray(plain.apply(oof.predictions)[:, positive])
        chosen = choose_threshold(self.threshold, oof.actual == positive, scores, oof.weights)
        return Adjustment(calibrator, chosen)


def _has_two_classes(oof: OutOfFold | None) -> bool:
    return oof is not None and len(oof) > 0 and oof.actual.min() < oof.actual.max()


def _helps(calibrator: Calibrator, oof: OutOfFold) -> bool:
    """Whether the log loss falls by more than fitting the curve to these rows would explain."""
    before = log_loss(oof)
    after = log_loss(replace(oof, predictions=calibrator.apply(oof.predictions)))
    parameters = oof.predictions.shape[1]
    return before - after > _WORTHWHILE_GAIN * before + 2 * parameters / len(oof)
