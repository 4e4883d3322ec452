"""Chooses among families by trying them, and blends some where that is better."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import Field

from models.base.calibration import Calibration
from models.core.errors import BadInput
from models.core.notice import Notice
from models.ensembles.link import Link
from models.ensembles.tree_sum import Binned, Staged
from models.families.additive import Additive
from models.families.gradient_boosting import GradientBoosting, usual_leaves, usual_rate
from models.families.lda import LDA
from models.families.logistic import Logistic
from models.families.naive_bayes import NaiveBayes
from models.families.qda import QDA
from models.families.random_forest import RandomForest
from models.families.rda import RDA
from models.families.tree import Tree
from models.family import Context, Cost, Family, Fitted, Sample, Shape
from models.training import leaderboard
from models.training.candidate_scores import Metric
from models.training.cross_tested import CrossTested, Tuned, after_trials, setting_of
from models.training.selection import Choice, Judged, Selected
from models.training.trials import Trial

Effort = Literal["quick", "normal", "thorough"]

#: Up to so many rows, ten trials are run and not five. With many classes, a row counts for more.
_EVERY_PAIR_ROWS: dict[Effort, int] = {"quick": 0, "normal": 1_500, "thorough": 20_000}
#: With over two classes and fewer rows than this for each, the loss still falls fast with the rows.
_AMPLE_ROWS_A_CLASS = 1_000
#: A simple family is tried if one fit takes at most this share of the time of a booster's.
_SIMPLE_SHARE: dict[Effort, float] = {"quick": 0.1, "normal": 0.3, "thorough": 3}
#: With fewer rows than this for each term and class, QDA cannot estimate its covariances.
_ROWS_FOR_QDA = 5
#: With more classes, the solvers of `logistic` and `additive` take longer than a booster.
_FEW_CLASSES = 5
#: With many rows, the shallow booster and then the rough one add little to the fine one.
_FEWER_BOOSTERS_FROM_ROWS = (20_000, 100_000)


@dataclass(kw_only=True, repr=False, eq=False)
class Auto(CrossTested):
    """Tunes several algorithms and blends some, but keeps a simple one that ties with the best."""

    name: ClassVar[str] = "auto"
    complexity: ClassVar[int] = 100
    default_calibration: ClassVar[Calibration] = "auto"

    candidates: Annotated[
        Annotated[list[Family], Field(min_length=1, max_length=50)] | None,
        Field(description="The algorithms to try. Default: those that suit the data and `effort`."),
    ] = None
    metric: Annotated[
        Metric, Field(description="What to choose by. A regression is always chosen by `rmse`.")
    ] = "log_loss"
    effort: Annotated[
        Effort, Field(description="How much to try. It bounds the work, and not the seconds.")
    ] = "normal"

    def reads_text(self) -> bool:
        return self.candidates is None or any(c.reads_text() for c in self.candidates)

    def reads_dates(self) -> bool:
        return self.candidates is None or any(c.reads_dates() for c in self.candidates)

    def keeps_monotone(self) -> bool:
        return self.candidates is None or any(c.keeps_monotone() for c in self.candidates)

    def regresses(self) -> bool:
        return self.candidates is None or all(c.regresses() for c in self.candidates)

    def with_defaults(self) -> Self:
        if self.candidates is None:
            return self
        return replace(self, candidates=[c.with_defaults() for c in self.candidates])

    def suited_to(self, shape: Shape, *, only_text: bool = False) -> Self:
        regression = shape.outputs == 1
        if self.metric == "rmse" and not regression:
            raise BadInput(
                "invalid_option",
                "`rmse` is for a regression. For classes, use `log_loss`, `auc` or `accuracy`.",
            )
        candidates = self.candidates or _usual_candidates(shape, self.effort, only_text)
        return replace(self, candidates=candidates, metric="rmse" if regression else self.metric)

    def count_estimators(self) -> int:
        return max((candidate.count_estimators() for candidate in self.nested()), default=1)

    def cost(self, shape: Shape) -> Cost:
        candidates = self.candidates or _usual_candidates(shape, self.effort, only_text=False)
        fits = [_one_fit(candidate, shape) for candidate in candidates]
        scores = 64 * shape.rows * (shape.outputs - 1 or 1) * len(fits)
        whole = Cost(sum(fit.seconds for fit in fits), max(fit.memory for fit in fits) + scores)
        return self.cost_with_trials(whole, shape)

    def tries_every_pair(self, rows: int, outputs: int) -> bool:
        return rows * max(outputs / _FEW_CLASSES, 1) <= _EVERY_PAIR_ROWS[self.effort]

    def regrows_folds(self, rows: int, outputs: int) -> bool:
        return self.effort != "quick" and outputs > 2 and rows < _AMPLE_ROWS_A_CLASS * outputs

    def contenders(self, sample: Sample) -> Sequence[Family]:
        candidates = self._suited(sample).candidates or []
        candidates = [c for c in candidates if c.keeps_monotone() or not sample.monotone]
        usable = [c for c in candidates if c.reads_text() or sample.features.columns]
        return sorted(usable or candidates, key=lambda candidate: candidate.complexity)

    def merge(
        self, sample: Sample, context: Context, shards: Sequence[Sequence[Trial]]
    ) -> Selected:
        trials = [trial for shard in shards for trial in shard]
        candidates, metric = self.contenders(sample), self._suited(sample).metric
        selection = self.select(sample, context, trials, metric)
        choice = Choice.first() if selection is None else selection.choice
        fitted, members = _fit_choice(choice, candidates, trials, sample, after_trials(context))
        failures = leaderboard.failures(trials)

        def summarize() -> dict[str, Any]:
            told = leaderboard.describe(choice, candidates, failures, metric, len(sample))
            return fitted.summarize() | told | leaderboard.describe_members(choice, members)

        notices = [
            Notice("candidate_failed", f"`{candidates[index].name}` was left out: {failure}")
            for index, failure in failures.items()
        ]
        return Selected(
            fitted.scorer,
            summarize,
            [*fitted.notices, *notices, *_unread_texts(candidates[choice.leader], sample)],
            judged=Judged(candidates[0], None) if selection is None else selection.judged(),
            refit=lambda *others: _fit_choice(choice, candidates, trials, *others)[0],
            folds=self.report_folds(selection, sample, context),
            floor=Link.of(sample).floor,
        )

    def _suited(self, sample: Sample) -> Self:
        columns = sample.features.columns
        terms = sum(len(column.levels) or 1 for column in columns)
        shape = Shape(len(sample), len(columns), terms, sample.outputs)
        return self.suited_to(shape, only_text=not columns)


def _fit_choice(
    choice: Choice,
    candidates: Sequence[Family],
    trials: Sequence[Trial],
    sample: Sample,
    context: Context,
) -> tuple[Fitted, list[leaderboard.Member]]:
    """The chosen model on all the rows, and each of its members."""
    leader, blend = candidates[choice.leader], choice.taken
    if not isinstance(leader, Staged):
        fitted = leader.learn(sample, context)
        return replace(fitted, summarize=dict), [leaderboard.Member(leader, fitted.summarize)]
    binned = Binned.of(sample, Link.of(sample), context)
    families = [
        cast(Tuned, candidates[index]).settled(binned, setting_of(trials, index))
        for index in blend.members
    ]
    whole, models = blend.grow(families, binned, context)
    members = [
        leaderboard.Member(family, partial(binned.summarize, model))
        for family, model in zip(families, models, strict=True)
    ]
    summarize = partial(binned.summarize, whole) if choice.is_blend else dict
    return Fitted(binned.scorer(whole), summarize), members


def _usual_candidates(shape: Shape, effort: Effort, only_text: bool) -> list[Family]:
    able: list[Family] = [*_simple(shape, effort, only_text), *_boosters(shape, effort)]
    able += [Additive()] * (effort != "quick" or shape.outputs <= _FEW_CLASSES)
    able = [family for family in able if family.regresses() or shape.outputs > 1]
    able = [family for family in able if family.reads_text() or not only_text]
    return sorted(able, key=lambda family: family.complexity)


def _simple(shape: Shape, effort: Effort, only_text: bool) -> list[Family]:
    """They are worth a share of the time, since one that ties is easier to explain."""
    simple: list[Family] = [LDA(), NaiveBayes()]
    if effort != "quick":
        simple += [Tree()]
        simple += [Logistic()] * (shape.outputs <= _FEW_CLASSES or effort == "thorough")
    simple += [QDA()] * (shape.rows >= _ROWS_FOR_QDA * shape.terms * shape.outputs)
    simple += [RDA(), RandomForest()] * (effort == "thorough")
    allowed = _SIMPLE_SHARE[effort] * max(GradientBoosting().fit_cost(shape).seconds, 0.05)
    return [family for family in simple if only_text or family.cost(shape).seconds <= allowed]


def _boosters(shape: Shape, effort: Effort) -> list[GradientBoosting]:
    """Unlike boosters, since a blend gains from members that err differently."""
    rate, leaves = usual_rate(shape.rows), usual_leaves(shape.rows)
    if effort == "quick":
        return [GradientBoosting(learning_rate=min(3 * rate, 0.5), max_bins=32)]
    # With many classes a bin is dear to search, and more bins than a class has rows add nothing.
    bins = max(shape.rows // shape.outputs, 32) if shape.outputs > _FEW_CLASSES else 128
    if shape.columns > shape.rows:  # Then bins, and not rows, take the time.
        bins = min(bins, max(shape.rows // 4, 8))
    fine = GradientBoosting(
        max_leaves=max(leaves, 24),
        learning_rate=round(1.4 * rate, 3),
        min_samples_leaf=5,
        max_bins=min(bins, 128),
        subsample=0.9,
    )
    # With few bins, drawn anew for each tree, thresholds are as good as random.
    rough = replace(fine, max_leaves=max(leaves, 32), max_bins=4, min_samples_leaf=3)
    shallow = GradientBoosting(
        max_leaves=3, learning_rate=2 * rate, max_bins=min(bins, 32), subsample=0.6
    )
    if effort == "normal":
        return [shallow, rough, fine][bisect(_FEWER_BOOSTERS_FROM_ROWS, shape.rows) :]
    cautious = GradientBoosting(max_leaves=6, max_bins=16, l2=10, subsample=0.6)
    roughest = replace(rough, max_bins=2, min_samples_leaf=2, max_features=0.7)
    slow = replace(fine, max_leaves=2 * leaves, learning_rate=0.7 * rate, max_features=0.7)
    return [shallow, cautious, rough, roughest, fine, slow]


def _one_fit(family: Family, shape: Shape) -> Cost:
    return family.fit_cost(shape) if isinstance(family, Tuned) else family.cost(shape)


def _unread_texts(leader: Family, sample: Sample) -> list[Notice]:
    unread = () if leader.reads_text() else sample.features.texts
    message = f"`{leader.name}` won without reading text, so this column has no effect."
    return [Notice("text_unused", message, column.name) for column in unread]
