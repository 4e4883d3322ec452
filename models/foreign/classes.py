"""Puts a converted model's classes in the order of every other version's."""

from dataclasses import replace

import numpy as np

from models.base.model import Model
from models.base.scorer import Scorer
from models.core.arrays import Integers
from models.core.labels import sort_labels
from models.derived.derivation import DerivedScorer
from models.derived.gaps import GapScorer
from models.linear.scorer import LinearScorer
from models.trees.scoring.scorer import TreeScorer


def with_sorted_classes(model: Model) -> Model:
    """So that it can be compared with a version that was trained here, and take over from one."""
    classes = sort_labels(model.classes)
    if classes == model.classes:
        return model
    order = np.array([*map(model.classes.index, classes)])
    positive = None if model.positive is None else 1 - model.positive
    return Model(model.encoder, _reordered(model.scorer, order), classes, positive)


def _reordered(scorer: Scorer, order: Integers) -> Scorer:
    if isinstance(scorer, DerivedScorer | GapScorer):
        return replace(scorer, scorer=_reordered(scorer.scorer, order))
    if isinstance(scorer, LinearScorer):
        return replace(
            scorer,
            intercepts=scorer.intercepts[order],
            slopes=scorer.slopes[order],
            level_effects=scorer.level_effects.take(order, axis=1),
        )
    assert isinstance(scorer, TreeScorer)
    trees = scorer.trees
    if scorer.link == "logistic":
        return replace(scorer, trees=replace(trees, amounts=-trees.amounts), base=-scorer.base)
    outputs = np.argsort(order).astype(np.int32)[trees.outputs]
    leaves = np.repeat(np.arange(len(trees.leaf_starts) - 1), np.diff(trees.leaf_starts))
    entries = np.lexsort((outputs, leaves))
    trees = replace(trees, outputs=outputs[entries], amounts=trees.amounts[entries])
    return replace(scorer, trees=trees, base=scorer.base[order])
