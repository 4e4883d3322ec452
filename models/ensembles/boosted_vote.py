"""AdaBoost's vote, for learners of any family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from models.base.calibration import Calibrator
from models.base.scorer import Scorer
from models.core.arrays import Floats
from models.ensembles.boosting import curve_rows
from models.ensembles.committee import Committee
from models.family import Sample
from models.reports.error_curve import curve_sizes, error_curve, error_of


@dataclass(frozen=True, eq=False)
class VoteOdds(Calibrator, tag="vote_odds"):
    """Turns shares of a vote, whose weights add up to `total`, into the softmax of their sums."""

    total: float
    base: Floats

    def apply(self, probabilities: Floats) -> Floats:
        return softmax(self.total * probabilities + self.base, axis=1)

    def describe(self) -> dict[str, Any]:
        return {"method": "softmax"}

    def suits(self, outputs: int) -> bool:
        return self.base.shape == (outputs,)


def weighted_vote(scorers: Sequence[Scorer], weights: Sequence[float]) -> Committee:
    """A lone learner that only guesses has a weight of 0."""
    shares = np.array(weights) / sum(weights) if sum(weights) else np.ones(1)
    return Committee(tuple(scorers), shares, hard=True)


def vote_curve(vote: Committee, sample: Sample) -> dict[str, Any]:
    """The error on the training rows as the learners join."""
    thinned = curve_rows(sample)
    totals, voters = np.zeros((len(thinned), sample.outputs)), np.ones(len(thinned))
    errors: dict[int, float | None] = dict.fromkeys(curve_sizes(len(vote.members)))
    for size, (member, share) in enumerate(zip(vote.members, vote.shares, strict=True), 1):
        totals += share * vote.answer(member, thinned.features)
        if size in errors:
            errors[size] = error_of(totals, voters, thinned)
    return error_curve("training", sample, errors)
