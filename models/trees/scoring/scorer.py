"""The scorer of every tree and ensemble of trees."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Array, Floats, Integers
from models.core.stored import require
from models.data.table import Features
from models.linear.scorer import log_odds_contrast, softmax
from models.trees.nodes import Trees
from models.trees.scoring.shapley import Shapley
from models.trees.scoring.single_row import finish, score_row
from models.trees.scoring.symmetric import Symmetric
from models.trees.scoring.tracing import Branches, Sums
from models.trees.scoring.walker import Walker

Link = Literal["identity", "logistic", "softmax"]

#: Rows are scored in blocks whose cells stay in cache. Each block fetches every tree again, so
#: a large model takes the larger size.
_BLOCK_CELLS = (100_000, 250_000)
#: With many classes, each row has its own payoff for each leaf. So many are held at a time.
_PAYOFFS = 2**19
#: If one of so few rows must be traced, tracing the rest is quicker than unpacking the trees.
_TRACED_ROWS = 64
#: Fewer rows are quicker to walk down symmetric trees than to score as a tile.
_TILED_ROWS = 16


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
        """Shapley values. With many classes, those of their scores combine into log-odds."""
        values = features.values
        base, contrasts = self._contrasts(values, explained)
        if len(self._base) <= 2:
            contributions, averaged = self._shapley.split(values, self._payoffs, explained)
        else:
            contributions, averaged = self._split_among_many(values, contrasts)
        if np.count_nonzero(averaged):
            # Scoring averages over only a few splits of a path. Such cells answer for the rest.
            rows = averaged.any(axis=1)
            moves = self._sums(values[rows]) - self._shapley.means
            left = (moves * contrasts[rows]).sum(axis=1) - contributions[rows].sum(axis=1)
            contributions[rows] += averaged[rows] * (left / averaged[rows].sum(axis=1))[:, None]
        if features.texts:
            contributions = np.pad(contributions, ((0, 0), (0, len(features.texts))))
        return Explanation(
            "log_odds" if self.link != "identity" else "probability" if classes else "value",
            base,
            contributions,
            partial(self._votes, values, classes) if self.voters and classes else None,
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
        if len(values) >= _TILED_ROWS and walker.is_kept and self._symmetric:
            self._symmetric.add(cells, totals)
            totals /= self.divisor
        else:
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

    def _contrasts(self, values: Floats, explained: Integers) -> tuple[Floats, Floats]:
        """Each row's base, and the weight of each output in what is explained for it."""
        means = self._base + self._shapley.means
        if self._has_many_odds:
            return log_odds_contrast(means, self._sums(values) - self._shapley.means, explained)
        contrasts = self._class_contrasts.take(explained, axis=0)
        return contrasts.dot(means), contrasts

    def _split_among_many(self, values: Floats, contrasts: Floats) -> tuple[Floats, Array]:
        shapley = self._shapley
        contributions, averaged = np.empty(values.shape), np.empty(values.shape, np.uint8)
        step = max(_PAYOFFS // shapley.leaves.shape[0], 1)
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            payoffs = shapley.payoffs(contrasts[rows])
            found = shapley.split(values[rows], payoffs, np.arange(len(payoffs)))
            contributions[rows], averaged[rows] = found
        return contributions, averaged

    def _votes(self, values: Floats, classes: tuple[str, ...]) -> list[dict[str, Any]]:
        sums = Sums.zeros(len(values), len(self._base))
        self._branches.trace(values, sums)
        return count_votes(sums.votes, classes)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._trees, len(self._base))

    @cached_property
    def _symmetric(self) -> Symmetric | None:
        return Symmetric.of(self._trees, self._walker.tests)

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
    def _shapley(self) -> Shapley:
        return Shapley.of(self._trees, len(self._base), self.divisor)

    @cached_property
    def _class_contrasts(self) -> Floats:
        return 2 * np.eye(2) - 1 if self._has_two_odds else np.eye(len(self._base))

    @cached_property
    def _payoffs(self) -> Floats:
        return self._shapley.payoffs(self._class_contrasts)

    def __getstate__(self) -> dict[str, Any]:
        """What is derived stays out of a copy, such as scikit-learn's tools make."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


def count_votes(votes: Floats, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each row's `votes`. A member that averages over an unknown cell, or ties, divides its own."""
    return [
        {"votes": {c: int(n) if n.is_integer() else n for c, n in zip(classes, row, strict=True)}}
        for row in votes.round(9).tolist()
    ]
