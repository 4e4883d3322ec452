"""Everything that is learned from rows: encoder, family, calibration and threshold.

A fold and the final fit run this same code, so nothing learned can reach a fold's test rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from models.base.calibration import Bounded, Calibration, Calibrator, learn_calibrator
from models.base.model import Model
from models.core.arrays import Floats
from models.core.notice import Notice
from models.data.encoder import Encoder
from models.data.splits import deal
from models.family import BootstrapFamily, Context, Family, Fitted, Sample
from models.reports.thresholds import DEFAULT_THRESHOLD, Rule, Threshold, choose_threshold
from models.training.candidate_scores import log_loss
from models.training.checks import pooled_levels
from models.training.inner_cv import OutOfFold, bag_suffices, cross_predict, rows_out_of_bag
from models.training.pooling import Tested
from models.training.rows import LabelledRows, pick
from models.training.selection import Judged, Selected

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
    bounds: Bounded | None = None

    @property
    def steps(self) -> list[Calibrator]:
        return [step for step in (self.calibrator, self.bounds) if step is not None]

    def apply(self, probabilities: Floats) -> Floats:
        for step in self.steps:
            probabilities = step.apply(probabilities)
        return probabilities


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
    monotone: Mapping[str, int] = field(default_factory=dict)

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
        return encoder, replace(rows.encoded(encoder, overwrite=overwrite), monotone=self.monotone)

    def prepare(self, sample: Sample, context: Context) -> Context:
        """Ask for out-of-bag predictions where they would save inner folds."""
        wanted = self.needs_inner_cv and bag_suffices(self.family, sample.groups)
        return replace(context, out_of_bag=context.out_of_bag or wanted)

    def complete(
        self, encoder: Encoder, sample: Sample, fitted: Fitted, context: Context
    ) -> Trained:
        """Add the calibration and the threshold to a fitted family."""
        if isinstance(fitted, Selected):
            oof = fitted.judged.oof
            adjustment = self._adjust_choice(fitted.judged, fitted.floor, sample.positive)
        else:
            oof = self._out_of_fold(sample, fitted, context) if self.needs_inner_cv else None
            adjustment = self._adjust(oof, sample.positive)
        model = Model(encoder, fitted.scorer, sample.classes, sample.positive)
        notices = tuple(fitted.notices)
        leader = fitted.judged.leader if isinstance(fitted, Selected) else self.family
        if leader.pools_levels():
            notices += tuple(pooled_levels(encoder))
        for step in adjustment.steps:
            model = model.calibrated(step)
        if self.needs_inner_cv and not _has_two_classes(oof):
            message = "There are too few rows to learn a calibration or a threshold rule from."
            notices += (Notice("not_adjusted", message),)
        return Trained(model, fitted, adjustment, notices)

    def adjust_folds(self, fitted: Selected, positive: int | None) -> tuple[Tested, ...]:
        """Each fold's served predictions and threshold, learned from trials that never saw it."""
        tested = []
        for rows, predictions, inner in fitted.folds:
            adjustment = self._adjust_choice(inner, fitted.floor, positive)
            tested.append(Tested(rows, adjustment.apply(predictions), adjustment.threshold))
        return tuple(tested)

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
        if fitted.out_of_bag is not None and bag_suffices(self.family, sample.groups):
            tested = rows_out_of_bag(fitted.out_of_bag)
            return OutOfFold.of(sample, tested, fitted.out_of_bag[tested])
        return cross_predict(self.family, sample, context)

    def _adjust_choice(self, judged: Judged, floor: float, positive: int | None) -> Adjustment:
        """An unrequested calibration must not undo a shift that was asked for."""
        shifts = any(option.shifts for option in judged.leader.class_options().values())
        recipe = (
            replace(self, calibration="none") if shifts and self.calibration == "auto" else self
        )
        return recipe._adjust(judged.oof, positive, Bounded(floor) if floor else None)

    def _calibrator(self, oof: OutOfFold | None) -> Calibrator | None:
        if self.calibration == "none" or oof is None or not _has_two_classes(oof):
            return None
        if len(oof) > _CALIBRATION_ROWS:
            shuffled = np.random.default_rng(0).permutation(len(oof))
            oof = oof.take(shuffled[:_CALIBRATION_ROWS])
        curve = "sigmoid" if self.calibration == "auto" else self.calibration
        calibrator = learn_calibrator(curve, oof.predictions, oof.actual, oof.weights)
        return calibrator if self.calibration != "auto" or _helps(calibrator, oof) else None

    def _adjust(
        self, oof: OutOfFold | None, positive: int | None, bounds: Bounded | None = None
    ) -> Adjustment:
        """A rule sees the probabilities as they are served, so its threshold can be reached."""
        plain = Adjustment(self._calibrator(oof), DEFAULT_THRESHOLD, bounds)
        if not isinstance(self.threshold, Rule):
            return replace(plain, threshold=self.threshold)
        if oof is None or not _has_two_classes(oof):
            return plain
        scores = np.ascontiguousarray(plain.apply(oof.predictions)[:, positive])
        chosen = choose_threshold(self.threshold, oof.actual == positive, scores, oof.weights)
        return replace(plain, threshold=chosen)


def _has_two_classes(oof: OutOfFold | None) -> bool:
    if oof is None or not len(oof) or oof.predictions.shape[1] == 1:
        return False
    return bool(oof.actual.min() < oof.actual.max())


def _helps(calibrator: Calibrator, oof: OutOfFold) -> bool:
    """Whether the log loss falls by more than fitting the curve to these rows would explain."""
    before = log_loss(oof)
    after = log_loss(replace(oof, predictions=calibrator.apply(oof.predictions)))
    parameters = oof.predictions.shape[1]
    return before - after > _WORTHWHILE_GAIN * before + 2 * parameters / len(oof)
