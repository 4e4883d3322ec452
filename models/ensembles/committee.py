"""Several scorers that answer together, by averaging or by a count of votes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numba
import numpy as np
from pydantic import Field
from scipy.special import expit

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.errors import BadInput
from models.core.jit import kernel, reads, writes
from models.core.stored import require
from models.data.table import Features
from models.family import ClassOption, Sample
from models.trees.scoring.scorer import count_votes

Vote = Annotated[
    Literal["soft", "hard"],
    Field(description="`soft` averages the members' probabilities; `hard` counts their votes."),
    ClassOption("A regression averages its members."),
]


@dataclass(frozen=True, eq=False)
class Committee(Scorer, tag="committee"):
    """`shares` are the members' weights, and add up to 1."""

    members: tuple[Scorer, ...]
    shares: Floats
    hard: bool

    def predict(self, features: Features) -> Floats:
        total: Any = None
        for member, share in self._weighted_members:
            answers = self.answer(member, features)
            total = np.zeros(answers.shape) if total is None else total
            _add_share.compiled(total, answers, share)
        # Rounding must not tip an even split to one side of a threshold of one half.
        return total.round(14) if self.hard else total

    @cached_property
    def _weighted_members(self) -> list[tuple[Scorer, float]]:
        return list(zip(self.members, self.shares.tolist(), strict=True))

    def answer(self, member: Scorer, features: Features) -> Floats:
        predicted = member.predict(features)
        return ballots(predicted) if self.hard else predicted

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        rows = np.arange(len(features))
        base = np.zeros(len(features))
        contributions = np.zeros((len(features), len(features.names)))
        votes = np.zeros((len(features), len(classes) or 1))
        for member, share in self._weighted_members:
            predicted = member.predict(features)
            votes += ballots(predicted)
            answers = (ballots(predicted) if self.hard else predicted)[rows, explained]
            parts = member.explain(features, explained, classes)
            member_base, member_contributions = _as_parts_of(answers, parts)
            base += share * member_base
            contributions += share * member_contributions
        if not classes:
            return Explanation("value", base, contributions)
        return Explanation("probability", base, contributions, lambda: count_votes(votes, classes))

    def check(self, features: Features, outputs: int) -> None:
        require(self.shares.shape == (len(self.members),), "its members and weights differ")
        require(self.members, "it has no members")
        for member in self.members:
            member.check(features, outputs)


def require_vote_suits(vote: Vote, sample: Sample) -> None:
    if vote == "hard" and not sample.classes:
        raise BadInput("invalid_option", "A regression averages its members. Leave out `vote`.")


def ballots(probabilities: Floats) -> Floats:
    """One vote a row for the likeliest class, split evenly where classes tie."""
    is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
    return is_likeliest / is_likeliest.sum(axis=1, keepdims=True)


@kernel((writes(np.float64, 2), reads(np.float64, 2), numba.float64), serving=True)
def _add_share(total: Floats, answers: Floats, share: float) -> None:
    """For one row, NumPy's arithmetic would take as long as the member did."""
    for row in range(len(total)):
        for output in range(total.shape[1]):
            total[row, output] += share * answers[row, output]


def _as_parts_of(answers: Floats, parts: Explanation) -> tuple[Floats, Floats]:
    """Restate a member's base and contributions so that they add up to its answers."""
    base, contributions = parts.base, parts.contributions
    if parts.scale == "log_odds":
        # Past this, a probability is 0 or 1 anyway, and a sum cannot overflow.
        contributions = np.nan_to_num(contributions).clip(-1e6, 1e6)
        moved, start = contributions.sum(axis=1), expit(base)
        slope = np.divide(
            expit(base + moved) - start, moved, out=start * (1 - start), where=abs(moved) > 1e-8
        )
        base, contributions = start, contributions * slope[:, None]
    # A hard vote rounds the probability; the columns share that step by their sizes.
    sizes = abs(contributions).sum(axis=1)
    gap = answers - base - contributions.sum(axis=1)
    stretch = np.divide(gap, sizes, out=np.zeros_like(gap), where=sizes > 0)
    return np.where(sizes > 0, base, answers), contributions + abs(contributions) * stretch[:, None]
