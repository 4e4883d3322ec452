"""Reads the text that LightGBM's `save_model` writes."""

import json
import math
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from models.core.errors import BadInput
from models.foreign.source import (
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

Fields = dict[str, str]

#: LightGBM reads magnitudes up to this as zero.
_ZERO = float(np.float32(1e-35))
# The parts of a split's `decision_type`.
_IS_CATEGORY, _DEFAULT_LEFT, _MISSING_BITS = 1, 2, 12
_MISSING_IS_ZERO, _ZERO_IS_MISSING = 0, 4

_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
    "multiclass": "softmax",
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "identity"),
}


def read_lightgbm(text: str, hints: Hints, limits: Limits) -> Source:
    body, ended, tail = text.replace("\r\n", "\n").partition("\nend of trees")
    expect(ended, "it stops before the end of its trees")
    header, *blocks = map(_fields, body.split("\nTree="))
    names, outputs = header["feature_names"].split(" "), int(header["num_tree_per_iteration"])
    limits.check(len(names), outputs)
    expect(int(header["max_feature_idx"]) + 1 == len(names), "its features are miscounted")
    is_whole = len(header.get("tree_sizes", "").split() or blocks) == len(blocks)
    expect(blocks and is_whole and len(blocks) % outputs == 0, "some trees are absent")
    link, scale = _link(header.get("objective", "custom"))
    expect((link == "softmax") == (outputs > 1), "its classes do not suit its objective")
    blocks = blocks[: hints.iterations and hints.iterations * outputs]
    trees = [_tree(block, number % outputs) for number, block in enumerate(blocks)]
    divisor = len(trees) // outputs if "average_output" in header else 1
    forest = Forest(trees, [0.0] * outputs, link, scale=scale, divisor=divisor)

    names, infos = list(hints.named(names)), header["feature_infos"].split(" ")
    expect(len(infos) == len(names), "its features are miscounted")
    named = _named_levels(names, infos, tail, hints)
    gaps = _zero_is_missing(blocks, names)
    features, notices = [], []
    for position, (name, info) in enumerate(zip(names, infos, strict=True)):
        feature = Feature(name, gap=(-_ZERO, _ZERO) if position in gaps else None)
        if position in named:
            feature.table = coded(named[position])
        elif codes := _codes(info):
            feature.table = by_code(codes)
            notices.append(codes_notice(name))
        elif info != "none":
            low, high = map(float, info.strip("[]").split(":"))
            feature.span = (low, high) if math.isfinite(high - low) else feature.span
        features.append(feature)
    return Source("lightgbm", features, forest, notices=notices)


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _link(objective: str) -> tuple[Link, float]:
    name, *options = objective.split(" ")
    if name == "multiclassova":
        raise unsupported("the probabilities of the objective `multiclassova` do not add up to 1")
    if name not in _LINKS or "sqrt" in options:
        raise unsupported(f"its objective is `{objective[:60]}`, not one of {', '.join(_LINKS)}")
    slopes = [float(each.removeprefix("sigmoid:")) for each in options if "sigmoid:" in each]
    return _LINKS[name], slopes[0] if slopes else 1.0


def _whole(block: Fields, key: str) -> list[int]:
    return list(map(int, block.get(key, "").split()))


def _real(block: Fields, key: str) -> list[float]:
    return list(map(float, block.get(key, "").split()))


def _tree(block: Fields, output: int) -> Tree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    if block.get("is_linear", "0") != "0":
        raise unsupported("it has linear trees (`linear_tree`)")
    values, kinds = _real(block, "leaf_value"), _whole(block, "decision_type")
    leaves, splits = len(values), len(kinds)
    expect(int(block["num_leaves"]) == leaves == splits + 1, "a tree's leaves are miscounted")
    thresholds = _real(block, "threshold")
    missing_left = [
        not kind & _IS_CATEGORY
        and (threshold >= 0 if kind & _MISSING_BITS == _MISSING_IS_ZERO else kind & _DEFAULT_LEFT)
        for kind, threshold in zip(kinds, thresholds, strict=True)
    ]

    def children(key: str) -> list[int]:
        given = _whole(block, key)
        expect(max(given, default=-1) < splits, "a node's child is out of range")
        return [child if child >= 0 else splits + ~child for child in given] + [-1] * leaves

    return Tree(
        children("left_child"),
        children("right_child"),
        _whole(block, "split_feature") + [0] * leaves,
        [*map(_clear_of_zero, thresholds)] + [0.0] * leaves,
        [*map(bool, missing_left)] + [False] * leaves,
        [0.0] * splits + values,
        [0.0] * splits + (_real(block, "leaf_count") or [1.0] * leaves),
        (_real(block, "split_gain") or [0.0] * splits) + [0.0] * leaves,
        _sets(block, {n: int(thresholds[n]) for n in range(splits) if kinds[n] & _IS_CATEGORY}),
        output,
    )


def _clear_of_zero(threshold: float) -> float:
    """The threshold that sends every number which is read as zero the way that zero goes."""
    if not -_ZERO <= threshold < _ZERO:
        return threshold
    return _ZERO if threshold >= 0 else math.nextafter(-_ZERO, -math.inf)


def _sets(block: Fields, numbers: dict[int, int]) -> dict[int, list[int]]:
    """The codes that go left at each node, given the number of its set of bits."""
    if not numbers:
        return {}
    starts, words = _whole(block, "cat_boundaries"), np.array(_whole(block, "cat_threshold"), "<u4")
    is_divided = starts == sorted(starts) and starts[0] == 0 and starts[-1] == len(words)
    is_shared_out = sorted(numbers.values()) == list(range(len(starts) - 1))
    expect(is_divided and is_shared_out, "a split's set of levels is out of range")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    return {
        node: np.flatnonzero(bits[32 * starts[number] : 32 * starts[number + 1]]).tolist()
        for node, number in numbers.items()
    }


def _zero_is_missing(blocks: Sequence[Fields], names: Sequence[str]) -> set[int]:
    rules = {
        (feature, kind & _MISSING_BITS == _ZERO_IS_MISSING)
        for block in blocks
        for feature, kind in zip(
            _whole(block, "split_feature"), _whole(block, "decision_type"), strict=True
        )
        if not kind & _IS_CATEGORY
    }
    gaps = {feature for feature, is_missing in rules if is_missing}
    for feature in gaps:
        if (feature, False) in rules:
            raise unsupported(f"only some trees have `zero_as_missing` for `{names[feature]}`")
    return gaps


def _codes(info: str) -> list[int]:
    """A category's entry in `feature_infos` lists its codes. A number's is a range."""
    return [] if info == "none" or info.startswith("[") else list(map(int, info.split(":")))


def _named_levels(
    names: Sequence[str], infos: Sequence[str], tail: str, hints: Hints
) -> dict[int, list[Label]]:
    """The file lists the levels of pandas's categories in order, but not whose they are.

    That is plain only if they are the very columns that were split as categories.
    """
    declared = re.search(r"^\[categorical_feature: ([0-9,]+)\]$", tail, re.MULTILINE)
    positions = {at for at, info in enumerate(infos) if _codes(info)}
    positions |= set(map(int, declared[1].split(","))) if declared else set()
    expect(not positions or "end of parameters" in tail, "it stops before its levels")
    listed = tail.partition("\npandas_categorical:")[2].strip() or "null"
    levels = msgspec.convert(json.loads(listed) or [], list[list[Label]])
    if not levels:
        return {}
    if hints.categories is not None:
        categories = set(hints.categories)
        positions = {at for at, name in enumerate(names) if name in categories}
    named = dict(zip(sorted(positions), levels, strict=False))
    fits = all(max(_codes(infos[at]), default=-1) < len(own) for at, own in named.items())
    if len(positions) != len(levels) or not fits:
        raise BadInput(
            "categories_required",
            f"The file lists the levels of {len(levels):,} pandas categories, but not which "
            "columns they are: an ordered category is split as a number. Name each such column, "
            "ordered or not, in `categories`.",
        )
    return named
