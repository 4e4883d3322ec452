"""Reads the JSON that XGBoost's `save_model` writes."""

import json
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from scipy.special import logit

from models.core.notice import Notice
from models.foreign.source import (
    TO_FLOAT32,
    Feature,
    Forest,
    Hints,
    Label,
    Limits,
    Source,
    Tree,
    by_code,
    coded,
    codes_notice,
    expect,
    unsupported,
)
from models.trees.scoring.scorer import Link

_REGRESSIONS = ("squarederror", "absoluteerror", "pseudohubererror", "quantileerror")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    **dict.fromkeys((f"reg:{loss}" for loss in _REGRESSIONS), "identity"),
}
#: Earlier releases cut the names of levels short where one goes beyond ASCII.
_KEEPS_LEVELS_WHOLE = [3, 4, 1]
#: No set holds this code, and it is not missing.
_UNKNOWN_CODE = -1.0


class _Tree(Struct):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    default_left: list[int | bool]
    sum_hessian: list[float]
    loss_changes: list[float]
    tree_param: dict[str, str]
    split_type: list[int] = []
    categories: list[int] = []
    categories_nodes: list[int] = []
    categories_sizes: list[int] = []


class _Levels(Struct):
    """Whole numbers; or with `offsets`, the signed bytes of names."""

    values: list[int]
    offsets: list[int] = []


class _Categories(Struct):
    enc: list[_Levels] = []


class _Trees(Struct):
    trees: list[_Tree]
    tree_info: list[int]
    gbtree_model_param: dict[str, str]
    cats: _Categories | None = None


class _Learner(Struct):
    gradient_booster: dict[str, Any]
    learner_model_param: dict[str, str]
    objective: dict[str, Any]
    attributes: dict[str, str] = {}
    feature_names: list[str] = []
    feature_types: list[str] = []


class _File(Struct):
    learner: _Learner
    version: list[int]


def read_xgboost(document: dict[str, Any], hints: Hints, limits: Limits) -> Source:
    file = msgspec.convert(document, _File)
    learner, sizes = file.learner, file.learner.learner_model_param
    columns, outputs = int(sizes["num_feature"]), int(sizes["num_class"]) or 1
    limits.check(columns, outputs)
    link, booster = _link(learner), learner.gradient_booster
    expect((link == "softmax") == (outputs > 1), "its classes do not suit its objective")
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"its booster is `{str(booster['name'])[:60]}`, not `gbtree` or `dart`")
    model = msgspec.convert(booster.get("gbtree", booster)["model"], _Trees)
    count = len(model.trees)
    expect(int(model.gbtree_model_param["num_trees"]) == count, "some trees are absent")
    weights = msgspec.convert(booster.get("weight_drop") or [1.0] * count, list[float])
    trees = [_tree(*each) for each in zip(model.trees, model.tree_info, weights, strict=True)]
    each_round = outputs * int(model.gbtree_model_param.get("num_parallel_tree", "1"))
    expect(each_round > 0, "its trees are miscounted")
    rounds, notices = _rounds(learner, hints, count // each_round)
    forest = Forest(trees[: rounds * each_round], _base(sizes["base_score"], link, outputs), link)

    own = learner.feature_names or [f"f{position}" for position in range(columns)]
    expect(len(own) == columns, "its features are miscounted")
    gap = None if hints.missing is None else (float(np.float32(hints.missing)),) * 2
    features = [Feature(name, steps=(TO_FLOAT32,), gap=gap) for name in hints.named(own)]
    stored = model.cats.enc if model.cats else []
    for position, codes in _category_codes(learner, trees).items():
        feature = features[position]
        given = hints.levels.get(feature.column)
        levels = _levels(stored[position], given, feature, file.version) if stored else given
        feature.table = coded(levels) if levels else by_code(codes)
        feature.unknown = _UNKNOWN_CODE
        notices += [] if levels else [codes_notice(feature.column)]
    return Source("xgboost", features, forest, notices=notices)


def _link(learner: _Learner) -> Link:
    name = str(learner.objective["name"])
    if name not in _LINKS:
        raise unsupported(f"its objective is `{name[:60]}`, not one of {', '.join(_LINKS)}")
    if int(learner.learner_model_param.get("num_target", "1")) > 1:
        raise unsupported("it has several targets (`num_target`)")
    return _LINKS[name]


def _base(written: str, link: Link, outputs: int) -> list[float]:
    """`base_score` is a probability for two classes, and otherwise one margin or one a class."""
    scores = _float32(msgspec.convert(json.loads(f"[{written.strip('[]')}]"), list[float]))
    return np.broadcast_to(logit(scores) if link == "logistic" else scores, outputs).tolist()


def _rounds(learner: _Learner, hints: Hints, stored: int) -> tuple[int, list[Notice]]:
    """After early stopping, the file still has every tree."""
    best = int(learner.attributes.get("best_iteration", stored - 1)) + 1
    expect(best > 0, "it has no trees")
    if hints.iterations or best >= stored:
        return hints.iterations or stored, []
    message = (
        f"Kept the best {best:,} of {stored:,} iterations, as XGBClassifier does. "
        f"For the answers of a Booster, which uses them all, set `iterations` to {stored}."
    )
    return best, [Notice("best_iteration", message)]


def _float32(numbers: Sequence[float]) -> Any:
    return np.array(numbers, np.float32).astype(np.float64)


def _tree(given: _Tree, output: int, weight: float) -> Tree:
    if int(given.tree_param.get("size_leaf_vector", "1")) > 1:
        raise unsupported("its leaves are vectors (`multi_output_tree`)")
    conditions = _float32(given.split_conditions)
    tree = Tree(
        given.left_children,
        given.right_children,
        given.split_indices,
        np.nextafter(conditions, -math.inf).tolist(),  # XGBoost's comparison is strict.
        list(map(bool, given.default_left)),
        (conditions * weight).tolist(),
        given.sum_hessian,
        given.loss_changes,
        output=output,
    )
    ends = list(accumulate(given.categories_sizes, initial=0))
    is_divided = ends == sorted(ends) and ends[-1] == len(given.categories)
    # A node that was pruned to a leaf may keep its type.
    marked = {n for n, kind in enumerate(given.split_type) if kind and tree.left[n] >= 0}
    expect(is_divided and marked <= set(given.categories_nodes), "a split has no set of levels")
    for node, (start, end) in zip(given.categories_nodes, pairwise(ends), strict=True):
        if node in marked and node not in tree.sets:  # XGBoost lists the levels that go right.
            tree.sets[node] = given.categories[start:end]
            tree.left[node], tree.right[node] = tree.right[node], tree.left[node]
            tree.missing_left[node] = not tree.missing_left[node]
    return tree


def _category_codes(learner: _Learner, trees: Sequence[Tree]) -> dict[int, set[int]]:
    """For each category, the codes that its splits list."""
    codes: dict[int, set[int]] = {
        position: {0} for position, kind in enumerate(learner.feature_types) if kind == "c"
    }
    for tree in trees:
        for node, listed in tree.sets.items():
            codes.setdefault(tree.features[node], set()).update(listed)
    return codes


def _levels(
    stored: _Levels, given: Sequence[Label] | None, feature: Feature, version: list[int]
) -> Sequence[Label] | None:
    if not stored.offsets:
        return stored.values or given
    content = bytes(value & 0xFF for value in stored.values)
    is_divided = stored.offsets == sorted(stored.offsets) and stored.offsets[0] == 0
    expect(is_divided and stored.offsets[-1] == len(content), "the names of its levels overlap")
    if content.isascii() or version >= _KEEPS_LEVELS_WHOLE:
        return [content[start:end].decode() for start, end in pairwise(stored.offsets)]
    names = list(map(str, given or ()))
    ends = list(accumulate(map(len, names), initial=0))
    if ends != stored.offsets or not "".join(names).encode().startswith(content):
        raise unsupported(
            f"this release of XGBoost corrupts levels beyond ASCII, as those of `{feature.column}`"
            " are. Import it from Python, with a sample that has the categories of training"
        )
    return names
