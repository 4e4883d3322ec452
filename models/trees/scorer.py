"""The scorer of every tree and ensemble of trees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from models.arrays import Floats, Integers
from models.linear.scorer import softmax, split_log_odds
from models.scorer import Explanation, Scorer
from models.stored import require
from models.table import Features
from models.trees.nodes import Trees
from models.trees.tracing import Branches
from models.trees.walking import Walker

Link = Literal["identity", "logistic", "softmax"]

#: Rows are scored in blocks whose cells stay in cache. Each block fetches every tree again, so
#: a large model takes the larger size.
_BLOCK_CELLS = (100_000, 250_000)
_CACHED_MEANS = 4
_EITHER_CLASS = np.array([-1.0, 1.0])


@dataclass(frozen=True, eq=False)
class TreeScorer(Scorer, tag="tree_scorer"):
    """`link(base + sum of the trees' leaves / divisor)`. A tree's own weight is in its leaves.

    `base` has an entry for each output. With the logistic link there is one: the log-odds of the
    second class. If the trees are `voters`, explanations count the trees that favour each class.
    """

    trees: Trees
    base: Floats
    link: Link = "identity"
    divisor: float = 1.0
    voters: bool = False

    def scores(self, features: Features) -> Floats:
        """Each row's outputs before the link."""
        values, block = features.values, self._block_rows
        totals = np.zeros((len(values), len(self.base)))
        if len(values) <= block:
            self._score_block(values, totals)
        else:
            for start in range(0, len(values), block):
                self._score_block(values[start : start + block], totals[start : start + block])
        if self._has_base:
            totals += self.base
        return totals

    def predict(self, features: Features) -> Floats:
        scores = self.scores(features)
        if self.link == "identity":
            return scores
        return expit(scores * _EITHER_CLASS) if self.link == "logistic" else softmax(scores)

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """Each split moves the average of the rows that reach it; its column gets the credit."""
        if self.link == "identity":
            base, contributions = np.empty(len(features)), np.empty(features.values.shape)
            votes = np.empty((len(features), len(self.base)))
            for output in np.unique(explained).tolist():
                rows = explained == output
                base[rows], contributions[rows], votes[rows] = self._split(
                    features.values[rows], output if classes else 0
                )
        else:
            parts = [self._split(features.values, output) for output in range(len(self.base))]
            averages, effects, (votes, *_) = zip(*parts, strict=True)
            if self.link == "logistic":
                averages, effects = (0.0, *averages), (np.zeros_like(effects[0]), *effects)
            base, contributions = split_log_odds(np.array(averages), np.dstack(effects), explained)
        return Explanation(
            "log_odds" if self.link != "identity" else "probability" if classes else "value",
            base,
            np.pad(contributions, ((0, 0), (0, len(features.texts)))),
            [_vote_count(row, classes) for row in votes] if self.voters and classes else None,
        )

    def check(self, features: Features, outputs: int) -> None:
        require(isinstance(self.trees, Trees), "it holds no trees")
        require(self.link in ("identity", "logistic", "softmax"), "its link is unknown")
        width = outputs - (self.link == "logistic")
        require(np.shape(self.base) == (width,), "its trees are for other classes")
        require(np.isfinite(self.base).all() and self.divisor > 0, "its base is not a number")
        self.trees.check(np.array([c.kind == "category" for c in features.columns], bool), width)
        self._walker.keep()  # A model is checked when it is loaded to be served.

    def _score_block(self, values: Floats, totals: Floats) -> None:
        walker = self._walker
        cells, averaged = walker.tests.encode(values)
        walker.add_all(cells, totals, self.divisor)
        if averaged:
            rows = cells[:, -1] > 0
            totals[rows] = self._traced_totals(values[rows]) / self.divisor

    def _traced_totals(self, values: Floats) -> Floats:
        totals = np.zeros((len(values), len(self.base)))
        if self._walker.is_kept:
            self._branches.trace(values, totals)
        else:
            for part in self._walker.parts(range(len(self.trees))):
                Branches.of(self.trees.take(part)).trace(values, totals)
        return totals

    def _split(self, values: Floats, output: int) -> tuple[float, Floats, Floats]:
        """One output's training average, each column's move away from it, and the votes."""
        means = self._means(output)
        trace = self._branches.trace(values, np.zeros((len(values), len(self.base))), means)
        average = self.base[output] + means[self.trees.starts[:-1]].sum() / self.divisor
        return average, trace.contributions / self.divisor, trace.votes

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.trees, len(self.base))

    @cached_property
    def _block_rows(self) -> int:
        cells = int(np.clip(len(self.trees.nodes) // 4, *_BLOCK_CELLS))
        return max(64, cells // self._walker.tests.width)

    @cached_property
    def _has_base(self) -> bool:
        return bool(self.base.any())

    @cached_property
    def _branches(self) -> Branches:
        return Branches.of(self.trees)

    @cached_property
    def _means(self) -> Callable[[int], Floats]:
        return lru_cache(_CACHED_MEANS)(self._branches.means)

    def __getstate__(self) -> dict[str, Any]:
        """What is derived stays out of a copy, such as scikit-learn's tools make."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def _vote_count(votes: Floats, classes: tuple[str, ...]) -> dict[str, Any]:
    """A tree that averages over an unknown cell divides its vote."""
    counts = [int(count) if count.is_integer() else count for count in votes.round(9).tolist()]
    return {"votes": dict(zip(classes, counts, strict=True))}
