"""The scorer of every tree and ensemble of trees."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from scipy.special import logsumexp, softmax

from models.arrays import Floats, Integers
from models.scorer import Explanation, Scorer
from models.stored import require
from models.table import Features
from models.trees.nodes import Trees
from models.trees.threads import cut
from models.trees.tracing import Branches
from models.trees.walking import PackedTrees

Link = Literal["identity", "logistic", "softmax"]

#: About how many nodes are unpacked at a time where they need not be kept.
PASSING_NODES = 1_000_000
_CACHED_MEANS = 4


def pack_in_turn(trees: Trees, members: range) -> Iterator[tuple[range, PackedTrees]]:
    """Some of the trees, a few at a time, so that memory holds only those few unpacked."""
    for part in cut(members, max(1, PASSING_NODES * len(trees) // len(trees.nodes))):
        yield part, PackedTrees.pack(trees, part)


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
        values = features.values
        totals = np.zeros((len(values), len(self.base)))
        averaged = 0
        for packed in self._parts():
            averaged += packed.add_to(totals, values)
        if averaged:
            rows = np.isnan(totals[:, 0])
            totals[rows] = self._branches.trace(values[rows], len(self.base)).totals
        totals /= self.divisor
        if self._has_base:
            totals += self.base
        return totals

    def predict(self, features: Features) -> Floats:
        scores = self.scores(features)
        return scores if self.link == "identity" else softmax(self._by_class(scores), axis=1)

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """Each split moves the average of the rows that reach it; its column gets the credit."""
        scale: Literal["log_odds", "probability", "value"]
        scores, rows = self.scores(features), np.arange(len(features))
        if self.link == "identity":
            scale = "probability" if classes else "value"
            outputs = explained if classes else np.zeros_like(rows)
            slopes = np.zeros_like(scores)
            slopes[rows, outputs] = 1
            predictions = scores[rows, outputs]
        else:
            scale = "log_odds"
            predictions, slopes = _log_odds(self._by_class(scores), explained)
            slopes = slopes[:, -len(self.base) :]

        contributions = np.zeros((len(rows), len(features.names)))
        votes = np.zeros_like(scores)
        for output in np.flatnonzero(slopes.any(axis=0)):
            chosen = np.flatnonzero(slopes[:, output])
            means = self._means(int(output))
            trace = self._branches.trace(features.values[chosen], len(self.base), means)
            factors = slopes[chosen, output, None] / self.divisor
            contributions[chosen, : len(features.columns)] += trace.contributions * factors
            votes[chosen] = trace.votes
        details = [_vote_count(row, classes) for row in votes] if self.voters and classes else None
        return Explanation(scale, predictions - contributions.sum(axis=1), contributions, details)

    def check(self, features: Features, outputs: int) -> None:
        require(isinstance(self.trees, Trees), "it holds no trees")
        require(self.link in ("identity", "logistic", "softmax"), "its link is unknown")
        width = outputs - (self.link == "logistic")
        require(np.shape(self.base) == (width,), "its trees are for other classes")
        require(np.isfinite(self.base).all() and self.divisor > 0, "its base is not a number")
        self.trees.check(np.array([c.kind == "category" for c in features.columns], bool), width)
        _ = self._kept  # A model is checked when it is loaded to be served.

    def _parts(self) -> Iterable[PackedTrees]:
        """Unpacked trees are several times larger, and a training job scores its model once."""
        if "_kept" in vars(self) or "_has_base" in vars(self):
            return self._kept
        return (packed for _, packed in pack_in_turn(self.trees, range(len(self.trees))))

    def _by_class(self, scores: Floats) -> Floats:
        return np.hstack([np.zeros_like(scores), scores]) if self.link == "logistic" else scores

    @cached_property
    def _kept(self) -> tuple[PackedTrees]:
        return (PackedTrees.pack(self.trees, range(len(self.trees))),)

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


def _log_odds(scores: Floats, explained: Integers) -> tuple[Floats, Floats]:
    """The log-odds of each row's class against the rest, and their slope in each class's score."""
    rows = np.arange(len(scores))
    others = scores.copy()
    others[rows, explained] = -np.inf
    slopes = -softmax(others, axis=1)
    slopes[rows, explained] = 1
    return scores[rows, explained] - logsumexp(others, axis=1), slopes


def _vote_count(votes: Floats, classes: tuple[str, ...]) -> dict[str, Any]:
    """A tree that averages over an unknown cell divides its vote."""
    counts = [int(count) if count.is_integer() else count for count in votes.round(9).tolist()]
    return {"votes": dict(zip(classes, counts, strict=True))}
