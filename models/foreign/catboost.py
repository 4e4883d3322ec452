"""Reads the JSON that CatBoost's `save_model` writes."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from models.core.errors import BadInput
from models.foreign.source import (
    TO_FLOAT32,
    Feature,
    Forest,
    Hints,
    Label,
    Limits,
    Source,
    Tree,
    expect,
    unsupported,
)
from models.trees.scoring.scorer import Link

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("Logloss", "CrossEntropy"), "logistic"),
    "MultiClass": "softmax",
    **dict.fromkeys(("RMSE", "MAE", "Quantile", "Huber"), "identity"),
}
#: A hash is signed in a split, and unsigned beside its name.
_HASHES = 2**32
_UNKNOWN_HASH = -1.0


class _Column(Struct):
    flat_feature_index: int
    feature_index: int
    feature_id: str = ""
    nan_value_treatment: str = "AsIs"
    values: list[int] = []


class _Name(Struct):
    hash: int
    value: str


class _Columns(Struct):
    float_features: list[_Column] = []
    categorical_features: list[_Column] = []
    cat_features_hash: list[_Name] | None = None
    text_features: list[Any] = []
    embedding_features: list[Any] = []
    ctrs: list[Any] = []


class _Split(Struct):
    split_type: str
    float_feature_index: int = -1
    border: float = np.nan
    cat_feature_index: int = -1
    value: int = 0


class _Symmetric(Struct):
    leaf_values: list[float]
    leaf_weights: list[float] = []
    splits: list[_Split] | None = None


class _Node(Struct):
    split: _Split | None = None
    left: "_Node | None" = None
    right: "_Node | None" = None
    value: float | list[float] = []
    weight: float = 0.0


class _File(Struct):
    features_info: _Columns
    model_info: dict[str, Any]
    scale_and_bias: tuple[float, list[float] | float]
    oblivious_trees: list[_Symmetric] = []
    trees: list[_Node] = []


def read_catboost(document: dict[str, Any], hints: Hints, limits: Limits) -> Source:
    file = msgspec.convert(document, _File)
    columns, (scale, bias) = file.features_info, file.scale_and_bias
    base = bias if isinstance(bias, list) else [bias]
    limits.check(len(columns.float_features) + len(columns.categorical_features) or 1, len(base))
    if columns.text_features or columns.embedding_features:
        raise unsupported("it reads text or embeddings")
    if columns.ctrs:
        raise unsupported(
            "it has CTRs, CatBoost's counters for categories. Fit it with a `one_hot_max_size` "
            "of at least the most levels that a column has"
        )
    loss = str(file.model_info["params"]["loss_function"]["type"])
    if loss not in _LINKS:
        raise unsupported(f"its loss function is `{loss[:60]}`, not one of {', '.join(_LINKS)}")
    link = _LINKS[loss]
    expect((link == "softmax") == (len(base) > 1), "its classes do not suit its loss function")
    roots = file.trees or [_unfolded(tree, len(base)) for tree in file.oblivious_trees]
    splitter = _Splitter(columns)
    trees = [splitter.tree(root, len(base)) for root in roots[: hints.iterations]]
    forest = Forest(trees, base, link, width=len(base), scale=scale)
    features, levels = _features(columns, hints)
    classes = () if link == "identity" else _classes(file.model_info, forest.outputs)
    return Source("catboost", features, forest, classes, levels)


def _classes(info: dict[str, Any], count: int) -> Sequence[Label]:
    given = info.get("class_params", {})
    labels = msgspec.convert(given.get("class_names") or [], list[Label])
    order = msgspec.convert(given.get("class_to_label") or [], list[float])
    if max(len(labels), int(given.get("classes_count", 0))) > count:
        raise unsupported("some of its classes had no rows in training")
    return [labels[int(place)] for place in order] if labels and order else labels or order


def _features(columns: _Columns, hints: Hints) -> tuple[list[Feature], dict[str, Sequence[Label]]]:
    ordered = sorted(
        columns.float_features + columns.categorical_features, key=lambda c: c.flat_feature_index
    )
    places = [column.flat_feature_index for column in ordered]
    expect(places and places == list(range(len(places))), "its features are miscounted")
    names = hints.named([column.feature_id or str(column.flat_feature_index) for column in ordered])
    features = [Feature(name, steps=(TO_FLOAT32,)) for name in names]
    named = {each.hash % _HASHES: each.value for each in columns.cat_features_hash or ()}
    # The file does not say whose levels these are, unless a split tests them.
    every_level, levels = list(named.values()), {}
    for column in columns.categorical_features:
        name, tested = names[column.flat_feature_index], {v % _HASHES for v in column.values}
        if not tested <= named.keys():
            raise BadInput(
                "unsupported_model",
                f"The file has only hashes for the levels of `{name}`. Save it with the training "
                "rows as `pool`, or import it from Python with a sample that has every level.",
            )
        table = {named[code]: float(code) for code in sorted(tested)}
        # CatBoost takes no missing level, so its users write an empty one.
        missing = next((code for level, code in table.items() if not level.strip()), _UNKNOWN_HASH)
        features[column.flat_feature_index] = Feature(
            name, table, other=_UNKNOWN_HASH, unknown=_UNKNOWN_HASH, missing=missing
        )
        levels[name] = hints.levels.get(name, every_level)
    return features, levels


def _unfolded(tree: _Symmetric, width: int) -> _Node:
    """A symmetric tree's first split gives the lowest bit of a leaf's number."""
    splits, values = tree.splits or [], tree.leaf_values
    expect(len(values) == width << len(splits), "a tree's leaves are miscounted")
    weights = tree.leaf_weights or [1.0] * (len(values) // width)
    leaves = zip(range(0, len(values), width), weights, strict=True)
    nodes = [_Node(value=values[at : at + width], weight=weight) for at, weight in leaves]
    for split in splits:
        nodes = [_Node(split, *pair) for pair in zip(nodes[::2], nodes[1::2], strict=True)]
    return nodes[0]


class _Splitter:
    """CatBoost numbers its numbers and its categories apart."""

    def __init__(self, columns: _Columns) -> None:
        self._numbers = {column.feature_index: column for column in columns.float_features}
        self._categories = {c.feature_index: c for c in columns.categorical_features}

    def tree(self, root: _Node, width: int) -> Tree:
        tree, nodes = Tree([], [], [], [], [], [], []), [root]
        for number, node in enumerate(nodes):
            feature, threshold, missing_left, children = 0, 0.0, False, (-1, -1)
            if split := node.split:
                expect(node.left and node.right, "a split lacks a branch")
                children = (len(nodes), len(nodes) + 1)
                nodes += filter(None, (node.left, node.right))
                column = self._column(split)
                feature, threshold = column.flat_feature_index, float(np.float32(split.border))
                missing_left = column.nan_value_treatment != "AsTrue"
                if split.split_type == "OneHotFeature":  # The one level goes right.
                    expect(split.value in column.values, "a split tests a level that is not listed")
                    tree.sets[number], children = [split.value % _HASHES], children[::-1]
            values = node.value if isinstance(node.value, list) else [node.value]
            expect(split or len(values) == width, "a leaf has no value")
            tree.left.append(children[0])
            tree.right.append(children[1])
            tree.features.append(feature)
            tree.thresholds.append(threshold)
            tree.missing_left.append(missing_left)
            tree.values += [0.0] * width if split else values
            tree.covers.append(node.weight)
        return tree

    def _column(self, split: _Split) -> _Column:
        if split.split_type == "FloatFeature":
            return self._numbers[split.float_feature_index]
        if split.split_type == "OneHotFeature":
            return self._categories[split.cat_feature_index]
        raise unsupported(f"it has a split of the type `{split.split_type[:60]}`")
