"""Draws a forest's probabilities towards the classes' shares, as far as unseen rows bear out."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from models.core.arrays import Floats
from models.family import Sample
from models.trees.out_of_bag import OutOfBag
from models.trees.scoring.scorer import TreeScorer

#: Even on noise some of the trees' answer stays, so that rows are ranked as the trees rank them.
_MOST = 0.95
#: A row that few trees missed has a noisier answer than the forest's: 10 of 100, where 37 is usual.
_FEWEST_VOTERS = 0.1


class Shrinkage(NamedTuple):
    """A probability becomes `(1 - amount) * p + amount * shares`."""

    amount: float
    shares: Floats

    @classmethod
    def learn(cls, bag: OutOfBag, sample: Sample, weights: Floats, trees: int) -> Self:
        """The amount with the least out-of-bag log loss, and at least the say of one more tree."""
        shares = np.bincount(sample.target, weights, sample.outputs) / weights.sum()
        rows = np.flatnonzero((bag.voters >= _FEWEST_VOTERS * trees) & (weights > 0))
        actual, weights = sample.target[rows], weights[rows]
        given = bag.predictions[rows, actual]
        gaps = shares[actual] - given

        def gain(amount: float) -> float:
            return float((weights * gaps / (given + amount * gaps)).sum())

        least = 1 / (trees + 1)
        if gain(least) <= 0:
            return cls(least, shares)
        return cls(_MOST if gain(_MOST) >= 0 else brentq(gain, least, _MOST, xtol=1e-4), shares)

    def apply(self, probabilities: Floats) -> Floats:
        return (1 - self.amount) * probabilities + self.amount * self.shares

    def built_into(self, scorer: TreeScorer) -> TreeScorer:
        """It takes no time when scoring, and contributions still add up."""
        divisor = scorer.divisor / (1 - self.amount)
        return replace(scorer, base=self.amount * self.shares, divisor=divisor)
