"""Gradient boosting on binned rows, some rounds at a time."""

from typing import Any

import numpy as np

from models.core.arrays import Floats, Integers
from models.trees.boosted.kernel import boost
from models.trees.boosted.workspace import (
    Grown,
    Rules,
    make_grown,
    make_nodes,
    make_rows,
    make_view,
)
from models.trees.growing.bins import Bins, count_codes
from models.trees.nodes import Trees


class Booster:
    """Learns from the first rows of `bins`, one for each of `target`, and predicts them all.

    `base` holds the starting scores: one for a `regression` or two classes, or else one a class.
    Only the `usable` columns are split on. One score rises or falls with each as `directions` say.
    """

    def __init__(
        self,
        bins: Bins,
        usable: Integers,
        directions: Integers,
        target: Floats,
        weights: Floats,
        base: Floats,
        regression: bool,
        rules: Rules,
        seed: int,
    ) -> None:
        codes = count_codes(bins)
        start = base if regression else np.exp(base)
        rows = make_rows(target, weights, np.tile(start, (len(bins.by_row), 1)))
        self.gains = np.zeros(len(codes))
        self._rows, self._regression, self._state = rows, regression, seed
        self._room = (rules.max_leaves, len(base), int(bins.levels.max(initial=0)), self.gains)
        self._given = (bins, rows, regression, rules)
        view = make_view(usable, codes, directions, rules)
        self._memory = (view, make_nodes(codes, len(base), rules))
        # Working out the types of so many arrays would take as long as a small tree does.
        compiled: Any = boost.compiled
        self._boost_unchecked = compiled.get_overload(compiled.signatures[0])

    def advance(self, rounds: int) -> Grown:
        grown = make_grown(rounds, *self._room)
        self._state = self._boost_unchecked(*self._given, self._state, *self._memory, grown)
        return grown

    def held_scores(self) -> Floats:
        """The scores so far of the rows that it does not learn from."""
        fitted = self._rows.fitted[len(self._rows.target) :]
        return fitted.copy() if self._regression else np.log(fitted)


def as_trees(grown: Grown, unit: float) -> Trees:
    """The trees, with each step multiplied by the `unit` that the target was divided by."""
    rounds, size, scores = len(grown.starts) - 1, grown.starts[-1], grown.steps.shape[1]
    leaves = (size + rounds) // 2
    return Trees(
        grown.starts,
        grown.nodes[:size],
        grown.covers[:leaves],
        grown.splits[: size - leaves],
        np.arange(leaves + 1) * scores,
        np.tile(np.arange(scores, dtype=np.int32), leaves),
        grown.steps[:leaves].ravel() * unit,
    )
