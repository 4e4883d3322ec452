"""A single decision tree."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from models.class_options import ClassWeight, weigh_classes
from models.data.encoder import MAX_LEVELS
from models.derived.derivation import derive
from models.family import Context, Cost, Fitted, Sample, Shape, Versatile
from models.trees.bootstrap import relative_weights
from models.trees.growing.bins import bin_features
from models.trees.growing.grower import Grower, growing_cost
from models.trees.growing.midpoints import centre_thresholds
from models.trees.importance import importance_table
from models.trees.nodes import Trees
from models.trees.options import MaxDepth, MinSamplesLeaf
from models.trees.pruning import prune
from models.trees.rules import describe_tree
from models.trees.scoring.scorer import TreeScorer

#: One tree can afford finer bins: numbers are coded in as many layers as fit in this many cells.
FINE_CELLS = 1_000_000
_REGRESSION_LEAF = 5


@dataclass(kw_only=True, repr=False, eq=False)
class Tree(Versatile):
    """One CART tree, split by Gini impurity or squared error, and shown as rules."""

    name: ClassVar[str] = "tree"
    is_unsteady: ClassVar[bool] = True
    complexity: ClassVar[int] = 50

    max_depth: MaxDepth = None
    min_samples_leaf: Annotated[
        MinSamplesLeaf | None,
        Field(description="The fewest rows in a leaf. With neither limit, the tree is pruned."),
    ] = None
    class_weight: ClassWeight = None

    def learn(self, sample: Sample, context: Context) -> Fitted:
        # Sets of levels are easier to read than their scores, so only pooled levels get those.
        derivation, derived = derive(sample, context, plain_levels=MAX_LEVELS - 1)
        features = derived.features
        weights = relative_weights(weigh_classes(self.class_weight, sample), len(sample))
        numbers = len(sample) * sum(column.kind == "number" for column in features.columns)
        is_pruned = self.max_depth is None and self.min_samples_leaf is None
        grower = Grower(
            bin_features(features, context.threads, layers=FINE_CELLS // (numbers or 1)),
            len(sample.classes),
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf or (_least_leaf(sample) if is_pruned else 1),
        )
        seed = context.branch(0).seed
        grown = grower.grow(sample.target, weights, seed, find_leaves=True)
        if is_pruned:
            grown = prune(grown, derived, weights)
        tree = centre_thresholds(grown, features.values)

        def summarize() -> dict[str, Any]:
            gains = derivation.by_source(grown.gains[None], sample.features)
            importances = importance_table(gains, sample.features)
            return {**describe_tree(tree, grown.leaves, derived), "importances": importances}

        scorer = TreeScorer(Trees.join([tree]), np.zeros(sample.outputs), voters=True)
        return Fitted(derivation.wrap(scorer), summarize)

    def cost(self, shape: Shape) -> Cost:
        layers = min(math.ceil(shape.rows / 254), FINE_CELLS // (shape.rows * shape.columns or 1))
        tried = shape.columns * max(layers, 1)
        return growing_cost(shape, 2, tried, self.max_depth, self.min_samples_leaf or 1)


def _least_leaf(sample: Sample) -> int:
    """Squared error would first split off a few extreme rows, where pruning cannot undo it."""
    if sample.classes or sample.counted:
        return 1
    return min(max(math.isqrt(len(sample)) // 2, 1), _REGRESSION_LEAF)
