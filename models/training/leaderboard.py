"""What a choice among candidates was, and why: as tables, and in words."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from models.family import Family
from models.training.candidate_scores import CandidateScore, Metric
from models.training.selection import Choice
from models.training.trials import Trial

_STATUSES = ("chosen", "blended", "finished", "untried", "failed")
_METRICS = {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy", "rmse": "RMSE"}
_APART = " These scores served only to choose. The report measures its own, which can differ."


class Member(NamedTuple):
    """One part of the final model, with the options that it was fitted with."""

    family: Family
    summarize: Callable[[], dict[str, Any]]


def failures(trials: Sequence[Trial]) -> dict[int, str]:
    """For each candidate that some trial could not fit, the reason."""
    return {
        index: attempt.failure
        for trial in trials
        for index, attempt in enumerate(trial.attempts)
        if attempt.failure
    }


def describe(
    choice: Choice,
    candidates: Sequence[Family],
    failed: Mapping[int, str],
    metric: Metric,
    rows: int,
) -> dict[str, Any]:
    weights = dict(zip(choice.taken.members.tolist(), choice.taken.weights.tolist(), strict=True))

    def status(index: int) -> str:
        if index in weights:
            return "chosen" if index == choice.leader else "blended"
        return "failed" if index in failed else "finished" if choice.singles else "untried"

    def rank(index: int) -> tuple[int, float]:
        score = choice.singles.get(index)
        return _STATUSES.index(status(index)), score.loss if score else 0

    def line(index: int) -> dict[str, Any]:
        score = choice.singles.get(index)
        return {
            "name": candidates[index].name,
            "status": status(index),
            "score": score.score if score else None,
            "weight": weights.get(index),
            "rows": rows if score else None,
            "algorithm": candidates[index].describe(),
            "reason": failed.get(index),
        }

    return {
        "metric": metric,
        "choice": _in_words(choice, candidates, _METRICS[metric]) + _APART * bool(choice.singles),
        "selection": {"method": "cross_validation", "rows": rows if choice.singles else 0},
        "leaderboard": [line(index) for index in sorted(range(len(candidates)), key=rank)],
        "blend_score": choice.blend_score.score if choice.blend_score else None,
    }


def describe_members(choice: Choice, members: Sequence[Member]) -> dict[str, Any]:
    """The `winner` of a blend is the member that has most weight."""
    weights = choice.taken.weights
    told = [{"algorithm": each.family.describe(), "summary": each.summarize()} for each in members]
    blended = [
        {"name": member.family.name, "weight": weight, **tables}
        for member, weight, tables in zip(members, weights.tolist(), told, strict=True)
    ]
    return {"winner": told[weights.argmax()]} | ({"members": blended} if choice.is_blend else {})


def _in_words(choice: Choice, candidates: Sequence[Family], metric: str) -> str:
    name, singles = _name(candidates[choice.leader]), choice.singles
    if not singles:
        return f"Chose {name}, the simplest candidate: the rows are too few to compare any."
    best = min(singles, key=lambda index: singles[index].loss)
    rival, rival_score = _name(candidates[best]), singles[best]
    if choice.blend_score and choice.is_blend and len(choice.taken.members) == 1:
        return (
            f"Chose {name}, rescaled by {choice.taken.weights[0]:.2f} to fit held-out rows. Its "
            f"held-out {metric} is {_figure(choice.blend_score)}, and no blend does better."
        )
    if choice.blend_score and choice.is_blend:
        return (
            f"Chose a blend of {_shares(choice, candidates)}. Its held-out {metric} is "
            f"{_figure(choice.blend_score)}, and no single model ties with that: the best, "
            f"{rival}, has {_figure(rival_score)}."
        )
    own = singles[choice.leader]
    if choice.blend_score and choice.blend_score.loss < rival_score.loss:
        rival, rival_score = "a blend", choice.blend_score
    if own.loss <= rival_score.loss:
        among = f"the best of {len(singles)} candidates" if len(singles) > 1 else "the only one"
        return f"Chose {name}. Its held-out {metric} of {_figure(own)} is {among}."
    return (
        f"Chose {name}, the simplest model that ties with the best. Its held-out {metric} is "
        f"{_figure(own)}, against {_figure(rival_score)} for {rival}: too small a gap to matter."
    )


def _shares(choice: Choice, candidates: Sequence[Family]) -> str:
    """Such as "2 variants of `gradient_boosting` (70%) and `additive` (30%)"."""
    names = [_name(candidates[index]) for index in choice.taken.members]
    shares = choice.taken.weights / (choice.taken.weights.sum() or 1)
    parts = []
    for name, count in Counter(names).most_common():
        share = sum(share for other, share in zip(names, shares, strict=True) if other == name)
        parts.append(f"{count} variants of " * (count > 1) + f"{name} ({share:.0%})")
    return " and ".join(parts)


def _name(family: Family) -> str:
    return f"`{family.name}`"


def _figure(found: CandidateScore) -> str:
    """An RMSE may be in the thousands, where an exponent reads badly."""
    return f"{found.score:,.0f}" if 1e3 <= found.score < 1e12 else f"{found.score:.4g}"
