"""Rules that choose the probability from which a row is called positive."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from models.core.arrays import Floats, Integers, Mask
from models.data.splits import deal
from models.reports.held_out import HeldOut
from models.reports.ranking import Ranking, rank

DEFAULT_THRESHOLD = 0.5

_MAX_FOLDS = 10


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    #: Whether a wrong guess at the positive class would turn the rule against its user.
    needs_stated_positive: ClassVar[bool] = False

    rule: str

    def best(self, ranking: Ranking) -> int:
        """How many of the distinct scores to call positive."""
        raise NotImplementedError


class YoudenRule(Rule):
    """The greatest sensitivity plus specificity."""

    rule: Literal["youden"] = "youden"

    def best(self, ranking: Ranking) -> int:
        merit = ranking.tp[1:] * (ranking.negatives / ranking.positives) - ranking.fp[1:]
        return 1 + _first_best(merit / ranking.negatives)


class F1Rule(Rule):
    """The greatest F1."""

    rule: Literal["f1"] = "f1"

    def best(self, ranking: Ranking) -> int:
        return _first_best(2 * ranking.tp / (ranking.called + ranking.positives))


class CostRule(Rule):
    """The least total cost of the two kinds of mistake."""

    needs_stated_positive = True

    rule: Literal["cost"] = "cost"
    false_positive: float = Field(default=1, gt=0, le=1e12)
    false_negative: float = Field(default=1, gt=0, le=1e12)

    def best(self, ranking: Ranking) -> int:
        saved = self.false_negative * ranking.tp - self.false_positive * ranking.fp
        return _first_best(saved / (self.false_negative * ranking.positives))


class MinSensitivityRule(Rule):
    """The highest threshold that still finds this share of the positive rows."""

    needs_stated_positive = True

    rule: Literal["min_sensitivity"] = "min_sensitivity"
    value: float = Field(gt=0, le=1)

    def best(self, ranking: Ranking) -> int:
        return int(np.searchsorted(ranking.tp / ranking.positives, self.value))


def _tag(value: Any) -> str | None:
    if isinstance(value, dict):
        return rule if isinstance(rule := value.get("rule"), str) and rule != "number" else None
    return value.rule if isinstance(value, Rule) else "number"


_BY_TAG = Discriminator(
    _tag,
    custom_error_type="invalid_threshold",
    custom_error_message='Expected a number, or {"rule": ...} with one of '
    "youden, f1, cost and min_sensitivity",
)
_Rules = (
    Annotated[YoudenRule, Tag("youden")]
    | Annotated[F1Rule, Tag("f1")]
    | Annotated[CostRule, Tag("cost")]
    | Annotated[MinSensitivityRule, Tag("min_sensitivity")]
)
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]

Threshold = Annotated[Annotated[_Number, Field(ge=0, le=1), Tag("number")] | _Rules, _BY_TAG]
#: For scores that need not be probabilities.
ScoreThreshold = Annotated[Annotated[_Number, Tag("number")] | _Rules, _BY_TAG]


def choose_threshold(
    rule: float | Rule, is_positive: Mask, scores: Floats, weights: Floats | None = None
) -> float:
    """The rule's cut-off, midway between the scores on either side of it, as pROC puts it."""
    if not isinstance(rule, Rule):
        return float(rule)
    ranking = rank(is_positive, scores, weights)
    if not ranking.has_both:
        return DEFAULT_THRESHOLD
    called = rule.best(ranking)
    if called == len(ranking.scores):
        return float(ranking.scores[-1])
    below = ranking.scores[called]
    above = ranking.scores[called - 1] if called else max(1.0, below)
    return float(max(above / 2 + below / 2, np.nextafter(below, np.inf)))


def apply_rule(rule: float | Rule, held_out: HeldOut) -> tuple[float, HeldOut]:
    """The cut-off that all rows give, and the rows, each with one that was chosen without it."""
    if not isinstance(rule, Rule):
        return float(rule), replace(held_out, thresholds=None)
    is_positive = held_out.actual == held_out.positive
    scores = np.ascontiguousarray(held_out.predictions[:, held_out.positive])

    def choose(rows: Mask | slice) -> float:
        weights = None if held_out.weights is None else held_out.weights[rows]
        return choose_threshold(rule, is_positive[rows], scores[rows], weights)

    folds = _folds(held_out)
    by_fold = np.array([choose(folds != fold) for fold in range(int(folds.max()) + 1)])
    return choose(slice(None)), replace(held_out, thresholds=by_fold[folds])


def _folds(held_out: HeldOut) -> Integers:
    if held_out.folds is not None and np.ptp(held_out.folds) > 0:
        return held_out.folds.astype(np.int64) % _MAX_FOLDS
    groups = None if held_out.groups is None else held_out.groups.astype(np.int64)
    return deal(held_out.actual.astype(np.int64), groups, [1] * _MAX_FOLDS, seed=0)


def _first_best(merit: Floats) -> int:
    """Of thresholds that tie to within rounding, the highest."""
    return int(np.argmax(merit >= merit.max() - 1e-13))
