"""Chooses among families by trying them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from models.core.errors import BadInput
from models.core.notice import Notice
from models.families.adaboost import AdaBoost
from models.families.gradient_boosting import GradientBoosting
from models.families.lda import LDA
from models.families.logistic import Logistic
from models.families.naive_bayes import NaiveBayes
from models.families.qda import QDA
from models.families.random_forest import RandomForest
from models.families.rda import RDA
from models.families.tree import Tree
from models.family import BootstrapFamily, Context, Cost, Family, Sample, Shape
from models.training import selection
from models.training.candidate_scores import Metric
from models.training.selection import Entry, Race, Selected

USUAL_CANDIDATES = (Logistic, LDA, NaiveBayes, Tree, RandomForest, AdaBoost, GradientBoosting)
#: With fewer rows than this for each term and class, RDA takes the place of QDA.
_ROWS_FOR_QDA = 2
#: Past this estimate, RDA's own tuning would outlast all the other candidates together.
_RDA_SECONDS = 0.1
#: A usual candidate is left out if one fit would take more than this.
AFFORDABLE = Cost(seconds=120, memory=2**31)


@dataclass(kw_only=True, repr=False, eq=False)
class Auto(Family):
    """Tries several algorithms on the same rows, and keeps the simplest that ties with the best."""

    name: ClassVar[str] = "auto"
    complexity: ClassVar[int] = 100
    default_calibration = "auto"

    candidates: Annotated[
        Annotated[list[Family], Field(min_length=1, max_length=50)] | None,
        Field(description="The algorithms to try. Default: each family that suits the data."),
    ] = None
    metric: Annotated[
        Metric, Field(description="What to choose by. A regression is always chosen by `rmse`.")
    ] = "auc"

    def reads_text(self) -> bool:
        return self.candidates is None or any(c.reads_text() for c in self.candidates)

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
                "`rmse` is for a regression. For classes, use `auc`, `log_loss` or `accuracy`.",
            )
        candidates = self.candidates or _usual_candidates(shape, only_text)
        return replace(self, candidates=candidates, metric="rmse" if regression else self.metric)

    def count_estimators(self) -> int:
        return max((candidate.count_estimators() for candidate in self.nested()), default=1)

    def cost(self, shape: Shape) -> Cost:
        candidates = self.candidates or _usual_candidates(shape, only_text=False)
        by_folds = shape.rows < selection.HOLDOUT_FROM_ROWS
        trial = replace(shape, rows=min(shape.rows, selection.LAST_ROUND_ROWS))
        trials = sum(c.cost(trial).seconds for c in candidates) * (2 if by_folds else 1)
        fits = [candidate.cost(shape) for candidate in candidates]
        trial_copy = 8 * trial.rows * trial.columns
        return Cost(trials + max(f.seconds for f in fits), trial_copy + max(f.memory for f in fits))

    def learn(self, sample: Sample, context: Context) -> Selected:
        features = sample.features
        only_text = not features.columns
        terms = sum(len(column.levels) or 1 for column in features.columns)
        shape = Shape(len(sample), len(features.columns), terms, sample.outputs)
        suited = self.suited_to(shape, only_text=only_text)
        usable = [c for c in suited.candidates or () if c.reads_text() or not only_text]
        race = Race(sorted(usable, key=lambda c: c.complexity), suited.metric, sample, context)
        winner = race.run()
        # Out-of-bag predictions cost little, and spare a calibration its inner folds.
        by_bag = isinstance(winner.family, BootstrapFamily)
        fitted = winner.family.learn(sample, replace(context, out_of_bag=by_bag, start=None))

        def summarize() -> dict[str, Any]:
            race.try_the_rest()
            return {
                "metric": suited.metric,
                "selection": race.describe(),
                "leaderboard": [_line(entry) for entry in sorted(race.entries, key=_rank)],
                "winner": {"algorithm": winner.family.describe(), "summary": fitted.summarize()},
            }

        return Selected(
            fitted.scorer,
            summarize,
            [*fitted.notices, *_notices(race, winner, sample)],
            fitted.out_of_bag,
            winner=winner.family,
            trial=winner.scores[-1].held_out if winner.scores else None,
        )


def _usual_candidates(shape: Shape, only_text: bool) -> list[Family]:
    able: list[Family] = [family() for family in USUAL_CANDIDATES]
    if shape.rows >= _ROWS_FOR_QDA * shape.terms * shape.outputs:
        able.append(QDA())
    elif RDA().cost(shape).seconds <= _RDA_SECONDS:
        able.append(RDA())
    able.sort(key=lambda family: family.complexity)
    able = [family for family in able if family.regresses() or shape.outputs > 1]
    able = [family for family in able if family.reads_text() or not only_text]
    affordable = [
        family
        for family in able
        if (cost := family.cost(shape)).seconds <= AFFORDABLE.seconds
        and cost.memory <= AFFORDABLE.memory
    ]
    return affordable or [min(able, key=lambda family: family.cost(shape).seconds)]


def _rank(entry: Entry) -> tuple[int, float]:
    order = ("chosen", "finished", "dropped", "not_needed", "untried", "failed")
    return order.index(entry.status), entry.scores[-1].loss if entry.scores else 0


def _line(entry: Entry) -> dict[str, Any]:
    scored = entry.scores and entry.failure is None
    return {
        "name": entry.family.name,
        "status": entry.status,
        "score": entry.scores[-1].score if scored else None,
        "rows": len(entry.scores[-1].held_out) if scored else None,
        "algorithm": entry.family.describe(),
        "reason": None if entry.failure is None else entry.failure.detail,
    }


def _notices(race: Race, winner: Entry, sample: Sample) -> list[Notice]:
    failures = [
        Notice("candidate_failed", f"`{entry.family.name}` was left out: {entry.failure.detail}")
        for entry in race.entries
        if entry.failure is not None
    ]
    unread = () if winner.family.reads_text() else sample.features.texts
    message = f"`{winner.family.name}` won without reading text, so this column has no effect."
    return [*failures, *(Notice("text_unused", message, column.name) for column in unread)]
