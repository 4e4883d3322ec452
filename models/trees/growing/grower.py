"""Growing one tree at a time on binned rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from models.core.arrays import Array, Floats
from models.core.errors import BadInput
from models.family import Cost, Shape
from models.trees.growing.bins import Bins
from models.trees.growing.tree_kernel import grow_tree
from models.trees.growing.workspace import Limits, make_output, make_scratch
from models.trees.nodes import Trees


class Grown(NamedTuple):
    """One tree, whose leaves hold class shares or a mean.

    `gains` is each feature column's fall in impurity. `leaves`, if asked for, is each row's place
    in the tree's table of leaves, or -1 for a row with no weight.
    """

    tree: Trees
    gains: Floats
    leaves: Array


class Grower:
    """CART on bins: Gini impurity for `classes` classes, or squared error if that is 0.

    It keeps its working memory from tree to tree, so give each thread its own. Each split tries
    `max_features` random columns, each in a random layer; `None` tries every layer of every column.
    """

    def __init__(
        self,
        bins: Bins,
        classes: int,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_features: int | None = None,
    ) -> None:
        rows, width = bins.by_row.shape
        columns = int(bins.sources.max(initial=-1)) + 1
        choice_starts = np.arange(width + 1)
        if max_features is not None:
            choice_starts = np.searchsorted(bins.sources, np.arange(columns + 1))
        self._bins = bins
        self._limits = Limits(
            classes,
            int(rows if max_depth is None else max_depth),
            int(min_samples_leaf),
            int(width if max_features is None else min(max_features, columns)),
        )
        self._scratch = make_scratch(rows, choice_starts, classes)
        # Working out the types of so many arrays would take a tenth of a small tree's time.
        compiled: Any = grow_tree.compiled
        self._grow_unchecked = compiled.get_overload(compiled.signatures[0])
        self._out = make_output(rows, columns, bins.levels.max(initial=0))

    def grow(
        self, targets: Array, weights: Floats, seed: int = 0, *, find_leaves: bool = False
    ) -> Grown:
        """Grow on the rows that weigh more than 0. Weights should be of the order of 1 or 1 / n.

        `targets` holds class positions or values; pass float64 to spare a conversion each time.
        """
        rows, out = len(self._bins.by_row), self._out
        if not len(targets) == len(weights) == rows:
            raise ValueError(f"Expected a target and a weight for each of {rows} rows.")
        if find_leaves:
            out = out._replace(leaves=np.full(rows, -1, np.int32))
        out.gains.fill(0)
        floats = np.ascontiguousarray(targets, float), np.ascontiguousarray(weights, float)
        leaves = self._grow_unchecked(self._bins, *floats, self._limits, seed, self._scratch, out)
        if not leaves:
            raise BadInput("invalid_weights", "Every row's weight is zero; some must be above it.")
        entries = out.leaf_starts[leaves]
        tree = Trees(
            np.array([0, 2 * leaves - 1]),
            out.nodes[: 2 * leaves - 1].copy(),
            out.covers[:leaves].copy(),
            out.splits[: leaves - 1].copy(),
            out.leaf_starts[: leaves + 1].copy(),
            out.outputs[:entries].copy(),
            out.amounts[:entries].copy(),
        )
        return Grown(tree, out.gains.copy(), out.leaves)


def growing_cost(
    shape: Shape, trees: int, tried: int, max_depth: int | None, min_samples_leaf: int = 1
) -> Cost:
    """For trees on bootstrap samples that try `tried` columns at each split."""
    depth = min(max_depth or math.inf, 1.5 * math.log2(shape.rows + 1))
    steps = shape.rows * depth * (tried + 2) * min(shape.outputs, 16) ** 0.5
    nodes = min(shape.rows / min_samples_leaf / 2, 2 ** (depth + 1))
    row_bytes = 2 * shape.columns + 8 * shape.outputs + 120
    return Cost(seconds=trees * steps * 1e-9, memory=shape.rows * row_bytes + trees * nodes * 12)
