"""A single tree as rules that a person can read: one for each leaf."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.core.arrays import Array, Integers
from models.core.dates import spell_date
from models.data.table import Column
from models.family import Sample
from models.trees.nodes import COLUMN_SHIFT, MISSING_AVERAGED, MISSING_RIGHT, Trees
from models.trees.scoring.tracing import Branches

MAX_RULES, MAX_DRAWN_LEAVES = 500, 16


@dataclass
class _Condition:
    """What the splits on a path leave of one column."""

    column: Column
    levels: Array
    above: float = -math.inf
    at_most: float = math.inf
    missing: bool = True

    def narrow(self, split: Integers, goes_right: bool) -> None:
        if self.column.kind == "category":
            codes = np.unpackbits(split[1:].astype("<i8").view(np.uint8), bitorder="little")
            self.levels &= codes[1 : 1 + len(self.levels)] == goes_right
            missing_right = bool(codes[0])
        else:
            threshold = float(split.view(np.float64)[1])
            if goes_right:
                self.above = max(self.above, threshold)
            else:
                self.at_most = min(self.at_most, threshold)
            missing_right = bool(split[0] & MISSING_RIGHT)
        self.missing &= missing_right == goes_right and not split[0] & MISSING_AVERAGED

    def __str__(self) -> str:
        name = self.column.name
        is_category = self.column.kind == "category"
        if not (self.levels.any() if is_category else self.above < self.at_most):
            return f"{name} is missing"
        test = self._level_test() if is_category else self._range_test()
        return f"({test} or is missing)" if self.missing else test

    def _level_test(self) -> str:
        name, levels = self.column.name, [self.column.levels[i] for i in self.levels.nonzero()[0]]
        return f"{name} = {levels[0]}" if len(levels) == 1 else f"{name} in {{{', '.join(levels)}}}"

    def _spell(self, bound: float) -> str:
        return (
            spell_date(bound) if self.column.is_date and math.isfinite(bound) else f"{bound:.15g}"
        )

    def _range_test(self) -> str:
        name, above, at_most = self.column.name, self._spell(self.above), self._spell(self.at_most)
        if self.at_most == math.inf:
            return f"{name} is not missing" if self.above == -math.inf else f"{name} > {above}"
        return (
            f"{name} <= {at_most}" if self.above == -math.inf else f"{above} < {name} <= {at_most}"
        )


def describe_tree(tree: Trees, leaves: Array, sample: Sample) -> dict[str, Any]:
    """A grown tree's size, and the rules of its largest leaves from left to right."""
    rows = np.bincount(leaves[leaves >= 0], minlength=len(tree.covers))
    shown = np.sort(np.argsort(-rows, kind="stable")[:MAX_RULES])
    rights, ends = Branches.of(tree).rights, np.flatnonzero(tree.nodes < 0)
    rules, columns = [], sample.features.columns
    for leaf in shown:
        conditions = list(_conditions(tree, rights, int(ends[leaf]), columns).values())
        outcome = _outcome(tree, leaf, sample.classes)
        answer = outcome["label"] if sample.classes else f"{outcome['value']:.6g}"
        text = f"if {' and '.join(conditions)} then {answer}" if conditions else f"always {answer}"
        rules.append({"text": text, "conditions": conditions, "rows": int(rows[leaf]), **outcome})

    def diagram(node: int) -> dict[str, Any]:
        if tree.nodes[node] < 0:
            leaf = int(np.searchsorted(ends, node))
            return {"rows": int(rows[leaf]), **_outcome(tree, leaf, sample.classes)}
        position = int(tree.splits[tree.nodes[node]][0]) >> COLUMN_SHIFT
        branches = [
            {"condition": _conditions(tree, rights, child, columns)[position], **diagram(child)}
            for child in (node + 1, int(rights[node]))
        ]
        return {"rows": sum(branch["rows"] for branch in branches), "branches": branches}

    return {
        "leaves": len(rows),
        "rules": rules,
        "rules_left_out": len(rows) - len(rules),
        "diagram": diagram(0) if len(rows) <= MAX_DRAWN_LEAVES else None,
    }


def _conditions(
    tree: Trees, rights: Array, end: int, columns: tuple[Column, ...]
) -> dict[int, str]:
    """By each column's position, what the path to the node `end` asks of it."""
    found: dict[int, _Condition] = {}
    node = 0
    while node != end:
        split, goes_right = tree.splits[tree.nodes[node]], bool(end >= rights[node])
        position = int(split[0]) >> COLUMN_SHIFT
        if position not in found:
            column = columns[position]
            found[position] = _Condition(column, np.ones(len(column.levels), bool))
        found[position].narrow(split, goes_right)
        node = int(rights[node]) if goes_right else node + 1
    return {position: str(condition) for position, condition in found.items()}


def _outcome(tree: Trees, leaf: int, classes: tuple[str, ...]) -> dict[str, Any]:
    entries = slice(tree.leaf_starts[leaf], tree.leaf_starts[leaf + 1])
    values = np.zeros(len(classes) or 1)
    values[tree.outputs[entries]] = tree.amounts[entries]
    if not classes:
        return {"value": float(values[0])}
    probabilities = dict(zip(classes, values.tolist(), strict=True))
    return {"label": classes[values.argmax()], "probabilities": probabilities}
