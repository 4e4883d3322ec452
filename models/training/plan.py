"""A training request as pure tasks: one fit for each split, and the final fit or its shards.

A task's result depends only on the rows, the request and its own index, so the model and its
report are the same however the tasks are shared among threads and workers.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from models.base.model import Model
from models.core.arrays import Integers
from models.core.notice import Notice
from models.core.stored import Stored
from models.data.encoder import Encoder
from models.data.splits import Split
from models.family import Context, Sample, ShardedFamily
from models.reports.contribution_shares import contribution_shares, rows_to_explain
from models.reports.drift import Baseline
from models.reports.held_out import HeldOut
from models.reports.thresholds import DEFAULT_THRESHOLD
from models.training import checks, pooling
from models.training.cost import Work, fits_at_once, shape_of
from models.training.effects import describe_effects
from models.training.evaluation import Evaluation
from models.training.example import typical_row
from models.training.importance import (
    WIDE_FROM,
    Shuffled,
    importances,
    scorings_for,
    shuffle_columns,
)
from models.training.inner_cv import sole_class
from models.training.pooling import Tested
from models.training.recipe import Recipe, Trained
from models.training.resampling import arrange, group_copies
from models.training.rows import LabelledRows
from models.training.runner import FitTask, Progress, one_blas_thread, run_tasks
from models.training.selection import Selected
from models.training.stand_in import shuffle_on_stand_in
from models.training.time_order import time_folds, with_time_order
from models.training.unseen_ids import id_folds, measure_unseen, unseen_notice

#: Keeps the seeds of folds apart from those of an ensemble's members.
_FOLD_BRANCH = 2**32 - 2
#: Columns are shuffled in at most so many folds. More folds than that must have so many rows each.
_SHUFFLED_FOLDS, _ROWS_TO_SHUFFLE = 5, 20


@dataclass(frozen=True, eq=False)
class Final(Stored, tag="final_fit"):
    """The model to publish. `tested` holds its held-out predictions, if the report wants them."""

    model: Model
    threshold: float
    summary: dict[str, Any]
    notices: tuple[Notice, ...]
    tested: tuple[Tested, ...]
    shuffled: Shuffled | None = None


@dataclass(frozen=True, eq=False)
class PlanPart(Stored, tag="plan_part"):
    """What one worker did. Part i of n holds every n-th fold, and the final fit or a shard."""

    folds: tuple[Tested, ...]
    final: Any


@dataclass(frozen=True, eq=False)
class Outcome:
    model: Model
    threshold: float
    summary: dict[str, Any]
    held_out: HeldOut | None
    baseline: Baseline
    example: dict[str, Any]
    notices: list[Notice]
    evaluation: Evaluation


class Plan:
    """`test` holds the rows of the test set, for the method `dataset`.

    `ids` are columns whose values repeat across the splits. Further folds keep each one's apart,
    and a last one tests a model that reads a date on the latest rows. Fits that tune a model run at
    once only as far as `memory`, in bytes, allows.
    """

    def __init__(
        self,
        rows: LabelledRows,
        recipe: Recipe,
        evaluation: Evaluation,
        seed: int = 0,
        test: LabelledRows | None = None,
        ids: Mapping[str, Integers] | None = None,
        memory: int = sys.maxsize,
    ) -> None:
        self._resampling = arrange(rows, evaluation, recipe.family, seed)
        self._rows = self._resampling.rows
        self._method = self._resampling.evaluation.method
        self._recipe = recipe
        self._asked = evaluation
        self._seed = seed
        self._test = test
        self._room = max(int(memory // Work(recipe, evaluation, shape_of(rows)).cost.memory), 1)
        is_split = self._method not in ("none", "dataset")
        tuned = recipe.family.cross_validates()
        self._id_folds = id_folds(self._rows, ids, seed, tuned=tuned) if ids and is_split else []
        is_shuffled = self._method in ("cross_validation", "out_of_bag")
        self._time_folds = time_folds(self._rows) if is_shuffled else []
        self._extra_splits = [fold.split for fold in self._id_folds]
        self._extra_splits += [fold.split for fold in self._time_folds]
        self._refits = self._resampling.refits + len(self._extra_splits)

    def run(self, threads: int = 1, progress: Progress | None = None) -> Outcome:
        return self.finish([self.run_part(0, 1, threads, progress)], threads)

    def run_part(
        self, index: int, count: int, threads: int = 1, progress: Progress | None = None
    ) -> PlanPart:
        folds = range(index, self._refits, count)
        steps = self._refits
        at_once = fits_at_once(self._recipe.family, shape_of(self._rows), threads)
        if self._resampling.by_family:  # Its final fit is most of the work, and needs every thread.
            at_once = 1
        with one_blas_thread():
            final = self._final_task(index, count)
            lead = self._lead_fit(threads) if folds else None
            if final and lead:
                final = FitTask(final.step, partial(self._conclude, lead))
            tasks = [
                FitTask(f"fold {f + 1} of {steps}", partial(self._fold, f, lead)) for f in folds
            ]
            results = run_tasks([*tasks, *filter(None, [final])], at_once, threads, progress)
        return PlanPart(tuple(results[: len(folds)]), results[-1] if final else None)

    def finish(self, parts: Sequence[PlanPart], threads: int = 1) -> Outcome:
        count = len(parts)
        folds = [parts[f % count].folds[f // count] for f in range(self._refits)]
        in_time = folds.pop() if self._time_folds else None
        folds, by_id = folds[: self._resampling.refits], folds[self._resampling.refits :]
        with one_blas_thread():
            finals = [part.final for part in parts if part.final is not None]
            final = self._merge(finals, threads) if self._shards(count) > 1 else finals[0]
            held_out = self._measure(final, folds)
        unseen = measure_unseen(self._rows, self._id_folds, by_id)
        if held_out is not None and unseen:
            held_out = replace(held_out, extras=held_out.extras | {"unseen_ids": unseen})
        table = self._final_rows().table
        predictions = None if held_out is None else held_out.predictions
        baseline = Baseline.learn(table, predictions, final.model)
        notices = [*self._notices(final, held_out, baseline), *map(unseen_notice, unseen)]
        if held_out is not None and in_time is not None:
            tested = (final.tested or folds, self._rows, self._time_folds[0], in_time)
            held_out, worse = with_time_order(held_out, *tested)
            notices = worse + notices
        return Outcome(
            final.model,
            final.threshold,
            final.summary | self._explain(final, folds),
            held_out,
            baseline,
            typical_row(table),
            notices,
            self._resampling.evaluation,
        )

    def _shards(self, count: int) -> int:
        family = self._recipe.family
        return min(count, family.members()) if isinstance(family, ShardedFamily) else 1

    def _final_task(self, index: int, count: int) -> FitTask | None:
        shards = self._shards(count)
        if shards > 1:
            shard = FitTask("final fit", partial(self._shard, index, shards))
            return shard if index < shards else None
        # It goes to the part that the next fold would have gone to.
        is_mine = index == self._refits % count
        return FitTask("final fit", self._final) if is_mine else None

    def _final_context(self, context: Context) -> Context:
        reports = self._method == "out_of_bag" or self._resampling.by_family
        return replace(context, seed=self._seed, out_of_bag=reports, room=self._room)

    def _final_rows(self) -> LabelledRows:
        if self._method == "holdout":
            return self._rows.take(self._resampling.split(0).train)
        return self._rows

    def _final(self, context: Context) -> Final:
        trained = self._recipe.fit(self._final_rows(), self._final_context(context))
        return self._conclude(trained, context)

    def _lead_fit(self, threads: int) -> Trained | None:
        """The final fit, ahead of the folds, for a solver that converges sooner from there."""
        if not self._recipe.family.starts_warm:
            return None
        return self._recipe.fit(self._final_rows(), self._final_context(Context(threads=threads)))

    @cached_property
    def _encoded(self) -> tuple[Encoder, Sample]:
        return self._recipe.encode(self._final_rows())

    def _shard(self, index: int, shards: int, context: Context) -> Any:
        family, (_, sample) = self._recipe.family, self._encoded
        assert isinstance(family, ShardedFamily)
        members = range(*(family.members() * edge // shards for edge in (index, index + 1)))
        context = self._recipe.prepare(sample, self._final_context(context))
        return family.learn_shard(sample, context, members)

    def _merge(self, shards: Sequence[Any], threads: int) -> Final:
        family, (encoder, sample) = self._recipe.family, self._encoded
        assert isinstance(family, ShardedFamily)
        context = self._final_context(Context(threads=threads))
        fitted = family.merge(sample, self._recipe.prepare(sample, context), shards)
        return self._conclude(self._recipe.complete(encoder, sample, fitted, context), context)

    def _conclude(self, trained: Trained, context: Context) -> Final:
        fitted = trained.fitted
        tested: tuple[Tested, ...] = ()
        if self._method == "out_of_bag" and fitted.out_of_bag is not None:
            tested = (self._recipe.adjust_out_of_bag(self._rows, fitted.out_of_bag, self._seed),)
        elif isinstance(fitted, Selected):
            tested = self._recipe.adjust_folds(fitted, self._rows.positive)
        threshold = trained.adjustment.threshold
        summary = trained.summarize()
        likeliest = [line["column"] for line in summary.get("importances", ())]
        shuffled = self._shuffle_final(trained, likeliest, context.threads)
        return Final(trained.model, threshold, summary, trained.notices, tested, shuffled)

    @cached_property
    def _shuffled_folds(self) -> int:
        folds = self._resampling.refits
        are_large = folds <= _SHUFFLED_FOLDS or len(self._rows) >= _ROWS_TO_SHUFFLE * folds
        if not are_large or self._method == "leave_one_out":
            return 0
        # Each fold of a wide table first screens the columns, which costs more than shuffling.
        return min(folds, 2 if len(self._rows.table.columns) >= WIDE_FROM else _SHUFFLED_FOLDS)

    def _shuffle_final(
        self, trained: Trained, likeliest: list[str], threads: int
    ) -> Shuffled | None:
        """Measure the columns here, unless the folds do."""
        if self._method == "none" or self._shuffled_folds:
            return None
        if self._test is not None:
            rows, unseen = self._test, np.arange(len(self._test))
        elif self._method == "holdout":
            rows, unseen = self._rows, self._resampling.split(0).test
        else:
            context = Context(self._seed, threads).branch(_FOLD_BRANCH)
            return shuffle_on_stand_in(self._recipe, trained, self._rows, context, likeliest)
        scorings = scorings_for(self._rows.table)
        return shuffle_columns(trained.model.predict, rows, unseen, scorings, self._seed)

    def _explain(self, final: Final, folds: Sequence[Tested]) -> dict[str, Any]:
        measured = list(filter(None, [final.shuffled, *(fold.shuffled for fold in folds)]))
        if not measured:
            return {} if "importances" in final.summary else self._training_importances(final.model)
        ranked = importances(self._rows.table, measured)
        names = [line["column"] for line in ranked if line["rise"]]
        return {
            "importances": ranked,
            "importance_measure": "held_out",
            **describe_effects(final.model, self._rows, names, self._seed),
        }

    def _training_importances(self, model: Model) -> dict[str, Any]:
        """For a family with no measure of its own."""
        rows = self._rows
        few = rows_to_explain(len(rows), len(rows.table.columns), len(rows.classes) or 1)
        sample = rows.take(few).encoded(model.encoder)
        return {"importances": contribution_shares(model.scorer, sample)}

    def _split(self, index: int) -> Split:
        extra = index - self._resampling.refits
        return self._resampling.split(index) if extra < 0 else self._extra_splits[extra]

    def _fold(self, index: int, lead: Trained | None, context: Context) -> Tested:
        train, test = self._split(index)
        if not len(test):
            return Tested(test, np.empty((0, len(self._rows.classes) or 1)), DEFAULT_THRESHOLD)
        rows = self._rows.take(train)
        if (certain := sole_class(rows)) is not None:
            return Tested(test, np.tile(certain, (len(test), 1)), DEFAULT_THRESHOLD)
        if self._method == "bootstrap" and rows.groups is None:
            rows = replace(rows, groups=train)
        seed = Context(self._seed).branch(_FOLD_BRANCH, index).seed
        start = None if lead is None else lead.fitted
        own = Context(seed, context.threads, is_fold=True, room=self._room, start=start)
        trained = self._recipe.fit(rows, own, overwrite=True)
        model, threshold = trained.model, trained.adjustment.threshold
        del rows, trained  # The test rows take their place.
        shuffled = None
        if index < self._shuffled_folds:
            scorings = scorings_for(self._rows.table) // self._shuffled_folds
            shuffled = shuffle_columns(model.predict, self._rows, test, scorings, seed)
        return Tested(test, model.predict(self._rows.table.take(test)), threshold, shuffled)

    def _measure(self, final: Final, folds: list[Tested]) -> HeldOut | None:
        rows = self._rows
        if self._method == "none":
            return None
        if self._test is not None:
            rows = group_copies(self._test, self._asked).rows
            folds = [Tested(np.arange(len(rows)), final.model.predict(rows.table), final.threshold)]
        elif self._method == "holdout":
            test = self._resampling.split(0).test
            folds = [Tested(test, final.model.predict(rows.table.take(test)), final.threshold)]
        elif final.tested:
            folds = list(final.tested)
        return pooling.pool(self._method, rows, folds, self._recipe.learns_threshold, self._seed)

    def _notices(self, final: Final, held_out: HeldOut | None, baseline: Baseline) -> list[Notice]:
        notices = checks.giveaways(self._rows)
        if self._test is not None:
            notices += checks.shared_rows(baseline.fingerprints, self._test, final.model.encoder)
        if held_out is not None and self._method in ("out_of_bag", "bootstrap"):
            notices += checks.never_left_out(len(self._rows) - len(held_out), self._method)
        return [*notices, *self._resampling.notices, *final.notices]
