"""Puts a foreign forest on our scorer, with each feature's steps folded into its splits.

A split then tests the column itself, so it costs no more to score, and explanations credit it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Floats, Integers, Mask
from models.data.table import Column
from models.derived.derivation import Derivation
from models.derived.gaps import GapScorer
from models.foreign.columns import Category, Columns
from models.foreign.nodes import Nodes
from models.foreign.source import Feature, Forest, unsupported
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MAX_SET_WORDS, MISSING_RIGHT
from models.trees.scoring.scorer import TreeScorer

#: A split's set has a bit for a missing cell, and one for each of this many codes.
MAX_CODES = 64 * MAX_SET_WORDS - 1
_MAX_FLOAT = np.finfo(np.float64).max


@dataclass
class _Layout:
    """The columns that the trees read: numbers as they are, then each category's codes."""

    columns: list[Column] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    gaps: dict[int, tuple[float, float, float]] = field(default_factory=dict)
    levels: list[tuple[int, Floats]] = field(default_factory=list)

    def keep(self, position: int, name: str) -> int:
        self.kept.append(position)
        self.columns.append(Column(name))
        return len(self.columns) - 1

    def recode(self, position: int, name: str, codes: Integers) -> int:
        self.levels.append((position, codes.astype(np.float64)[:, None]))
        self.columns.append(Column(name, "category", tuple(map(str, range(codes.max() + 1)))))
        return len(self.columns) - 1

    def wrap(self, scorer: Scorer, inputs: int) -> Scorer:
        if self.gaps:
            rules = np.full((3, len(self.columns)), np.nan)
            rules[:, list(self.gaps)] = np.transpose(list(self.gaps.values()))
            scorer = GapScorer(rules[0], rules[1], rules[2], scorer)
        if self.kept == list(range(inputs)) and not self.levels:
            return scorer
        derivation = Derivation(tuple(self.columns), tuple(self.kept), levels=tuple(self.levels))
        return derivation.wrap(scorer)


def fold_forest(
    forest: Forest, nodes: Nodes, features: Sequence[Feature], columns: Columns
) -> Scorer:
    splits, layout = np.zeros((len(nodes.features), 1 + MAX_SET_WORDS), np.int64), _Layout()
    sizes = np.bincount(nodes.features, minlength=len(features))
    by_feature = np.split(np.argsort(nodes.features, kind="stable"), np.cumsum(sizes))
    tested: dict[int, list[tuple[Feature, Integers]]] = {at: [] for at in columns.categories}
    placed: dict[tuple[int, object], int] = {}
    for feature, position, own in zip(
        features, columns.positions.tolist(), by_feature, strict=False
    ):
        if position in tested:
            tested[position].append((feature, own))
            continue
        if any(nodes.sets[split] is not None for split in own):
            raise unsupported(f"it splits the number `{feature.column}` as a category")
        gap = _gap(feature)
        if (position, gap) not in placed:
            placed[position, gap] = layout.keep(position, feature.column)
            layout.gaps |= {placed[position, gap]: gap} if gap else {}
        thresholds, missing_left = _fold_numbers(feature, nodes, own, has_gap=gap is not None)
        splits[own, 0] = placed[position, gap] << COLUMN_SHIFT | ~missing_left * MISSING_RIGHT
        splits[own, 1] = thresholds.view(np.int64)
    for position, category in columns.categories.items():
        sides = _level_sides(category, tested[position], nodes, columns)
        for codes, members in _share_codes(list(sides.values()), len(category.levels) + 2):
            columns.count_tests(category, 20)
            head = layout.recode(position, category.name, codes) << COLUMN_SHIFT | IS_CATEGORY
            for goes_right, alike in members:
                bits = np.zeros(1 + MAX_CODES, bool)
                bits[1 + codes[goes_right]] = True
                splits[alike] = head, *np.packbits(bits, bitorder="little").view("<i8")
    words = 1 + np.flatnonzero(splits[:, 1:].any(axis=0)).max(initial=0)
    trees = nodes.trees(np.ascontiguousarray(splits[:, : 1 + words]))
    scorer = TreeScorer(trees, np.array(forest.base, np.float64), forest.link, forest.divisor)
    return layout.wrap(scorer, len(columns.encoder.inputs))


def _last_where(holds: Callable[[Floats], Mask], count: int) -> Floats:
    """For `count` tests that hold up to some number, that number; or else minus infinity.

    It halves the range of float64s in their order, so the answer is exact to the last bit.
    """

    def number(ranks: Integers) -> Floats:
        return np.copysign(abs(ranks).view(np.float64), ranks)

    top = np.array(_MAX_FLOAT).view(np.int64)
    low, high = np.full(count, -top - 1), np.full(count, top + 1)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        passed = holds(number(middle))
        low, high = np.where(passed, middle, low), np.where(passed, high, middle)
    return number(low)


def _gap(feature: Feature) -> tuple[float, float, float] | None:
    """The fill, and then the lowest and highest cells that count as missing."""
    if feature.gap is None or feature.is_flag:
        return None
    limits = np.array([np.nextafter(feature.gap[0], -np.inf), feature.gap[1]])
    below, high = _last_where(lambda cells: feature.after_steps(cells) <= limits, 2)
    # An imputed cell becomes one that the steps take to the same number.
    filled = feature.as_read(np.array([np.nan]))
    fill = _last_where(lambda cells: feature.after_steps(cells) <= filled, 1)[0]
    return np.nan if np.isnan(filled[0]) else fill, np.nextafter(below, np.inf), high


def _fold_numbers(
    feature: Feature, nodes: Nodes, splits: Integers, *, has_gap: bool
) -> tuple[Floats, Mask]:
    """The greatest cell that goes left at each split, and whether a missing one does."""
    thresholds, missing_left = nodes.thresholds[splits], nodes.missing_left[splits]
    if not feature.steps or not len(splits):
        return thresholds, missing_left
    read = feature.after_steps if has_gap else feature.as_read

    def goes_left(cells: Floats) -> Mask:
        numbers = read(cells)
        return np.where(np.isnan(numbers), missing_left, numbers <= thresholds)

    folded = _last_where(goes_left, len(splits))
    return folded, missing_left if has_gap else goes_left(np.full(len(splits), np.nan))


#: Which slots go right, and the splits that send them so.
_Side = tuple[Mask, list[int]]


def _level_sides(
    category: Category, tested: list[tuple[Feature, Integers]], nodes: Nodes, columns: Columns
) -> dict[bytes, _Side]:
    """Each distinct way in which splits divide a category."""
    sides: dict[bytes, _Side] = {}
    for feature, splits in tested:
        alike: dict[tuple[tuple[int, ...] | float, bool], list[int]] = {}
        for split in splits.tolist():
            listed = nodes.sets[split]
            test = nodes.thresholds[split] if listed is None else listed
            alike.setdefault((test, nodes.missing_left[split]), []).append(split)
        columns.count_tests(category, len(alike))
        numbers = category.numbers(feature)
        for (test, missing_left), members in alike.items():
            goes_left = np.isin(numbers, test) if isinstance(test, tuple) else numbers <= test
            goes_right = category.by_slot(~np.where(np.isnan(numbers), missing_left, goes_left))
            sides.setdefault(np.packbits(goes_right).tobytes(), (goes_right, []))[1].extend(members)
    return sides


def _share_codes(sides: list[_Side], slots: int) -> Iterator[tuple[Integers, list[_Side]]]:
    """A code for each slot, and the splits that read it.

    Levels that no split tells apart share a code. If that still takes too many codes, the
    remaining splits read the category again, under other codes.
    """
    codes, members = np.zeros(slots, np.int64), list[_Side]()
    for side in sides:
        halves = 2 * codes + side[0]
        finer = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
        if finer.max() >= MAX_CODES:
            yield codes, members
            finer, members = side[0].astype(np.int64), []
        codes = finer
        members.append(side)
    yield codes, members
