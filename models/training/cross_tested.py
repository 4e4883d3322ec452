"""Families that tune themselves by trials, which also give their report (see `trials.py`)."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from models.ensembles.link import Link
from models.ensembles.tree_sum import Binned, Staged
from models.family import Context, Cost, Family, Fitted, Sample, Shape, ShardedFamily, Versatile
from models.training.candidate_scores import Metric
from models.training.selection import NestedFold, Selected, Selection
from models.training.trials import (
    FOLDS,
    Trial,
    best_setting,
    deal_folds,
    one_trial_suffices,
    pairs_of,
    room_for_fits,
    run_trial,
)

#: The share of the rows that a trial learns from, and of a job's time that trials take.
_TRIAL_ROWS, _TRIAL_TIME = 1 - 2 / FOLDS, 0.75
#: Five regrown folds take about so many whole fits, since each grows only what it chose.
_REGROWN_FITS = 2


class CrossTested(ShardedFamily):
    """Its shards are trials, and merging them makes the choice and the final fit."""

    @abstractmethod
    def contenders(self, sample: Sample) -> Sequence[Family]:
        """What the trials on `sample` fit, simplest first."""

    def tries_every_pair(self, rows: int, outputs: int) -> bool:
        """Whether so few `rows` for `outputs` call for ten trials, which steady the choice."""
        return rows <= 500

    def regrows_folds(self, rows: int, outputs: int) -> bool:
        """Whether trials on so few `rows` for `outputs` fall too short of the model to report."""
        return False

    def cross_validates(self) -> bool:
        return True

    def members(self) -> int:
        return FOLDS if self.cross_validates() else 1

    def learn_shard(self, sample: Sample, context: Context, members: range) -> list[Trial]:
        parts = deal_folds(sample, context.seed) if self.cross_validates() else None
        if parts is None:
            return []
        candidates = self.contenders(sample)
        pairs = pairs_of(members, self.tries_every_pair(len(sample), sample.outputs))
        if context.is_fold and one_trial_suffices(sample):
            pairs = pairs[:1]
        trials, run = [], partial(run_trial, candidates, sample, parts)
        for trial in context.side_by_side(run, pairs, room_for_fits(sample)):
            trials.append(trial)
            context.progress(_TRIAL_TIME * len(trials) / len(pairs))
        return trials

    def select(
        self, sample: Sample, context: Context, trials: Sequence[Trial], metric: Metric
    ) -> Selection | None:
        """What the `trials` on `sample` show by `metric`; nothing, if there were none."""
        parts = deal_folds(sample, context.seed) if trials else None
        if parts is None:
            return None
        return Selection(self.contenders(sample), metric, sample, parts, trials)

    def report_folds(
        self, selection: Selection | None, sample: Sample, context: Context
    ) -> list[NestedFold]:
        """The `selection`'s tests on the `sample`, if `context` asks for a report."""
        if selection is None or not context.out_of_bag:
            return []
        return selection.nested_folds(context, self.regrows_folds(len(sample), sample.outputs))

    def cost_with_trials(self, fit: Cost, shape: Shape) -> Cost:
        """What the trials add to a final `fit` on data of this `shape`."""
        trials = FOLDS * (1 + self.tries_every_pair(shape.rows, shape.outputs))
        fits = (
            1 + trials * _TRIAL_ROWS + _REGROWN_FITS * self.regrows_folds(shape.rows, shape.outputs)
        )
        copies = 8 * shape.rows * (2 * shape.columns + 3 * trials * shape.outputs)
        return Cost(fit.seconds * fits + 1e-3 * trials, fit.memory + copies)


class Tuned(Versatile, CrossTested, Staged):
    """A staged family, whose trials choose where to stop unless its options do."""

    @abstractmethod
    def fit_cost(self, shape: Shape) -> Cost:
        """What one run through its stages would take, on data of this `shape`."""

    def keeps_monotone(self) -> bool:
        return True

    def cross_validates(self) -> bool:
        return not self.is_settled()

    def contenders(self, sample: Sample) -> Sequence[Family]:
        return [self]

    def cost(self, shape: Shape) -> Cost:
        fit = self.fit_cost(shape)
        return self.cost_with_trials(fit, shape) if self.cross_validates() else fit

    def merge(self, sample: Sample, context: Context, shards: Sequence[Sequence[Trial]]) -> Fitted:
        trials = [trial for shard in shards for trial in shard]
        binned = Binned.of(sample, Link.of(sample), context)
        family = self.settled(binned, setting_of(trials, 0))
        model = family.grow(binned, after_trials(context) if trials else context)
        scorer = binned.scorer(model)
        selection = self.select(sample, context, trials, "log_loss" if sample.classes else "rmse")
        if selection is None:
            return Fitted(scorer, lambda: binned.summarize(model))
        return Selected(
            scorer,
            lambda: binned.summarize(model),
            judged=selection.judged(),
            refit=family.learn,
            folds=self.report_folds(selection, sample, context),
        )


def setting_of(trials: Sequence[Trial], candidate: int) -> float | None:
    attempts = [trial.attempts[candidate] for trial in trials]
    finished = [attempt for attempt in attempts if attempt.failure is None]
    return best_setting(finished) if finished else None


def after_trials(context: Context) -> Context:
    """The context of the final fit, whose progress goes on from that of the trials."""

    def progress(share: float) -> None:
        context.progress(_TRIAL_TIME + (1 - _TRIAL_TIME) * share)

    return replace(context, progress=progress, out_of_bag=False, start=None)
