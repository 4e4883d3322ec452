"""The scorer of every tree and ensemble of trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.stored import require
from models.data.table import Features
from models.linear.scorer import softmax, split_log_odds
from models.trees.nodes import Trees
from models.trees.scoring.single_row import finish, score_row
from models.trees.scoring.tracing import Branches, Means, Sums
from models.trees.scoring.walker import Walker

Link = Literal["identity", "logistic", "softmax"]

#: Rows are scored in blocks whose cells stay in cache. Each block fetches every tree again, so
#: a large model takes the larger size.
_BLOCK_CELLS = (100_000, 250_000)
_CACHED_MEANS = 4
#: If one of so few rows must be traced, tracing the rest is quicker than unpacking the trees.
_TRACED_ROWS = 64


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

    def predict(self, features: Features) -> Floats:
        values = features.values
        if len(values) == 1 and (quick := self._for_one_row):
            cells_shape, sums_shape, arguments = quick
            sums = np.zeros(sums_shape)
            if score_row.compiled(values, np.empty(cells_shape, np.uint32), sums, *arguments):
                return softmax(sums) if self._has_many_odds else sums
        sums = self._sums(values)
        finish(sums, self._base, self._has_two_odds)
        return softmax(sums) if self._has_many_odds else sums

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """Each split moves the average of the rows that reach it; its column gets the credit."""
        if self.link == "identity":
            base, contributions = np.empty(len(features)), np.empty(features.values.shape)
            votes = np.empty((len(features), len(self._base)))
            for output in np.unique(explained).tolist():
                rows = explained == output
                base[rows], contributions[rows], votes[rows] = self._split(
                    features.values[rows], output if classes else 0
                )
        else:
            base, contributions, votes = self._split_log_odds(features.values, explained)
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

    def _sums(self, values: Floats) -> Floats:
        """Each row's outputs without the base or the link."""
        totals, block = np.zeros((len(values), len(self._base))), self._block_rows
        if len(values) <= block:
            self._score_block(values, totals)
        else:
            for start in range(0, len(values), block):
                self._score_block(values[start : start + block], totals[start : start + block])
        return totals

    def _score_block(self, values: Floats, totals: Floats) -> None:
        walker = self._walker
        cells, averaged = walker.tests.encode(values)
        walker.count_scoring()
        if averaged and len(values) <= _TRACED_ROWS and not walker.is_kept:
            totals[:] = self._traced_totals(values) / self.divisor
            return
        walker.add_all(cells, totals, self.divisor)
        if averaged:
            rows = cells[:, -1] > 0
            totals[rows] = self._traced_totals(values[rows]) / self.divisor

    def _traced_totals(self, values: Floats) -> Floats:
        sums = Sums.zeros(len(values), len(self._base))
        if self._walker.is_kept:
            self._branches.trace(values, sums)
        else:
            for part in self._walker.parts(range(len(self.trees))):
                Branches.of(self._trees.take(part)).trace(values, sums)
        return sums.totals

    def _split(self, values: Floats, output: int) -> tuple[float, Floats, Floats]:
        """One output's training average, each column's move away from it, and the votes."""
        sums = Sums.zeros(len(values), len(self._base))
        return *self._credit(values, output, sums), sums.votes

    def _split_log_odds(self, values: Floats, explained: Integers) -> tuple[Floats, Floats, Floats]:
        outputs = len(self._base)
        averages, effects = np.empty(outputs), np.empty((outputs, *values.shape))
        unused, sums = Sums.zeros(len(values), outputs), Sums.zeros(len(values), outputs)
        for output in range(outputs):
            averages[output], effects[output] = self._credit(values, output, unused)
        if self.voters:
            self._branches.trace(values, sums)
        return *split_log_odds(averages, effects.transpose(1, 2, 0), explained), sums.votes

    def _credit(self, values: Floats, output: int, sums: Sums) -> tuple[float, Floats]:
        means = self._means(output)
        average = self._base[output] + means.of_trees() / self.divisor
        return average, self._branches.trace(values, sums, means) / self.divisor

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._trees, len(self._base))

    @cached_property
    def _block_rows(self) -> int:
        cells = int(np.clip(len(self.trees.nodes) // 4, *_BLOCK_CELLS))
        return max(64, cells // self._walker.tests.width)

    @cached_property
    def _trees(self) -> Trees:
        """Log-odds are scored as the second of two outputs, of which the first stays at 0."""
        return replace(self.trees, outputs=self.trees.outputs + (self.link == "logistic"))

    @cached_property
    def _base(self) -> Floats:
        return np.append([0.0] * (self.link == "logistic"), self.base)

    @cached_property
    def _has_two_odds(self) -> bool:
        return self.link != "identity" and len(self._base) == 2

    @cached_property
    def _has_many_odds(self) -> bool:
        return self.link != "identity" and not self._has_two_odds

    @cached_property
    def _for_one_row(self) -> tuple[tuple[int, int], tuple[int, int], tuple[Any, ...]] | None:
        """The shapes of a row's cells and sums, and the other arguments of `score_row`."""
        packed, tests = self._walker.keep(), self._walker.tests
        if packed[0].dtype != np.uint32:
            return None
        ending = (float(self.divisor), self._base, self._has_two_odds)
        arguments = (tests.layout, tests.thresholds, *self._walker.arrays(packed), *ending)
        return (1, tests.width), (1, len(self._base)), arguments

    @cached_property
    def _branches(self) -> Branches:
        return Branches.of(self._trees)

    @cached_property
    def _means(self) -> Callable[[int], Means]:
        """A boosted tree adds to only one output or a few, so the others pass it by."""
        branches, outputs = self._branches, len(self._base)
        every = [np.arange(len(self.trees))] * outputs
        members = every if self.link == "identity" else self._trees.by_output(outputs)
        return lru_cache(_CACHED_MEANS)(lambda output: branches.means(output, members[output]))

    def __getstate__(self) -> dict[str, Any]:
        """What is derived stays out of a copy, such as scikit-learn's tools make."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def _vote_count(votes: Floats, classes: tuple[str, ...]) -> dict[str, Any]:
    """A tree that averages over an unknown cell divides its vote."""
    counts = [int(count) if count.is_integer() else count for count in votes.round(9).tolist()]
    return {"votes": dict(zip(classes, counts, strict=True))}
