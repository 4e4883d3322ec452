"""Resolves an evaluation's defaults against the rows, and lays out its splits."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from models.core.arrays import Integers
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data import splits
from models.data.agreement import agreement
from models.data.duplicates import Copies, find_copies, join_groups
from models.data.splits import Split
from models.family import Context, Family
from models.training.evaluation import Evaluation
from models.training.inner_cv import bag_suffices
from models.training.rows import LabelledRows, strata
from models.training.trials import deal_folds

_AUC_RUNS_LOW = Notice(
    "auc_runs_low",
    "Many rows have equal features. Among them, leaving out a row lowers its own class's score, so "
    "this method makes the AUC too low. `cross_validation` does so far less.",
)
_BAG_REPLACED = Notice(
    "out_of_bag_replaced",
    "Used `cross_validation`. Every row's label goes into the scores of a text or of many levels, "
    "so `out_of_bag` would flatter the model.",
)


@dataclass(frozen=True, eq=False)
class Resampling:
    """`evaluation` has every default filled in, and `rows.groups` includes the copies.

    `parts` gives each row's fold; for a holdout, 1 if it is held out; in time order, its period.
    With `by_family`, the final fit tests the folds itself.
    """

    rows: LabelledRows
    evaluation: Evaluation
    seed: int
    notices: tuple[Notice, ...] = ()
    parts: Integers | None = None
    by_family: bool = False

    @property
    def refits(self) -> int:
        """How many models are fitted only to be measured."""
        if self.by_family:
            return 0
        units = 0 if self.parts is None else int(self.parts.max()) + (self.rows.times is None)
        return self.evaluation.refits(units)

    def split(self, index: int) -> Split:
        rows = self.rows
        if self.parts is None:
            return splits.resample(len(rows), rows.groups, Context(self.seed).branch(index).seed)
        if rows.times is None:
            held = 1 if self.evaluation.method == "holdout" else index
            return Split.holding_out(self.parts == held)
        train, test = np.flatnonzero(self.parts <= index), np.flatnonzero(self.parts == index + 1)
        if rows.groups is not None:
            # A later copy cannot join its original without moving the future into the past.
            test = test[~np.isin(rows.groups[test], rows.groups[train])]
        return Split(train, test)


def arrange(rows: LabelledRows, evaluation: Evaluation, family: Family, seed: int) -> Resampling:
    rows, duplicates, notices, coarse = group_copies(rows, evaluation)
    unseen = family.bag_is_unseen(rows.table.columns)
    if evaluation.method == "out_of_bag" and not unseen:
        evaluation = evaluation.model_copy(update={"method": "cross_validation"})
        notices.append(_BAG_REPLACED)
    has_bag = unseen and bag_suffices(family, rows.groups)
    evaluation = evaluation.with_defaults(has_bag and not coarse)
    method = evaluation.method
    if coarse and method in ("leave_one_out", "out_of_bag"):
        notices.append(_AUC_RUNS_LOW)
    settled: dict[str, Any] = {"duplicates": duplicates}
    parts = None
    if method not in ("none", "dataset"):
        _require_two_units(rows)
    if family.cross_validates() and evaluation.suits_own_folds and rows.times is None:
        parts = deal_folds(rows, seed)
    by_family = parts is not None
    if (folds := evaluation.folds) and not by_family:
        parts = _folds(rows, folds, seed)
        # Periods are cut by the number asked for, so only that number gives the same ones again.
        settled["folds"] = int(parts.max()) + 1 if rows.times is None else folds
        notices += _fewer_folds(int(parts.max()) + (rows.times is None), folds)
    elif fraction := evaluation.fraction:
        parts = _cut(rows, [1 - fraction, fraction], seed)
    elif method == "leave_one_out":
        parts = np.arange(len(rows)) if rows.groups is None else rows.groups
    if method not in ("none", "dataset"):
        notices += _lone_classes(rows)
    evaluation = evaluation.model_copy(update=settled)
    return Resampling(rows, evaluation, seed, tuple(notices), parts, by_family)


class Grouped(NamedTuple):
    rows: LabelledRows
    duplicates: str
    notices: list[Notice]
    coarse: bool


def group_copies(rows: LabelledRows, evaluation: Evaluation) -> Grouped:
    if evaluation.duplicates == "together":
        copies = find_copies(rows.table, even_if_natural=True)
    else:
        within = partial(agreement, rows.target, has_classes=bool(rows.classes))
        copies = find_copies(rows.table, agreement=within)
    apart = evaluation.duplicates == "apart" or (copies.natural and copies.groups is None)
    notices = _copy_notices(copies, apart) if evaluation.method not in ("none", "dataset") else []
    groups = rows.groups if apart else join_groups(rows.groups, copies.groups)
    coarse = copies.coarse and bool(rows.classes)
    # Only `auto` groups some repeats, yet splits others.
    settled = "apart" if apart else "auto" if copies.natural or copies.spared else "together"
    return Grouped(replace(rows, groups=groups, clusters=rows.groups), settled, notices, coarse)


def _copy_notices(copies: Copies, apart: bool) -> list[Notice]:
    if not copies.repeats:
        return []
    found = f"{copies.repeats:,} of the rows repeat the features or the text of another row."
    if apart:
        advice = "`duplicates` is `apart`, so copies meet across splits and the report may flatter."
        return [Notice("duplicates_apart", f"{found} {advice}")]
    effect = (
        "No row was tested on a model that saw its copy. If they are distinct cases, set "
        "`evaluation.duplicates` to `apart`."
    )
    return [Notice("duplicate_rows", f"{found} {effect}")]


def _require_two_units(rows: LabelledRows) -> None:
    if splits.count_units(len(rows), rows.groups) < 2:
        raise BadInput(
            "cannot_split",
            "All rows are in one group, so none can be held out. Use a `group` column with more "
            "values, set `evaluation.duplicates` to `apart`, or use the method `none`.",
        )


def _folds(rows: LabelledRows, asked: int, seed: int) -> Integers:
    if rows.times is not None:
        return _cut(rows, [1] * (asked + 1), seed)
    # A class of one row cannot be measured with any number of folds, so it does not lower it.
    sizes = np.bincount(strata(rows))
    smallest = int(sizes[sizes > 1].min(initial=asked))
    return _cut(rows, [1] * min(smallest, splits.count_units(len(rows), rows.groups)), seed)


def _cut(rows: LabelledRows, shares: list[float], seed: int) -> Integers:
    if rows.times is None:
        parts = splits.deal(strata(rows), rows.groups, shares, seed)
        mend = "Use more rows or groups, or the method `cross_validation`."
    else:
        parts = splits.periods(rows.times, shares)
        mend = "The `time` column needs at least two different values."
    if parts.min() == parts.max():
        raise BadInput("cannot_split", f"The split leaves one side with no rows. {mend}")
    return parts


def _fewer_folds(used: int, asked: int) -> list[Notice]:
    message = f"Used {used} folds rather than {asked}: a class, or the groups or times, ran short."
    return [Notice("fewer_folds", message)] if used < asked else []


def _lone_classes(rows: LabelledRows) -> list[Notice]:
    lone = [rows.classes[position] for position in rows.lone_classes()]
    message = (
        f"The classes {lone[:10]} have one row, or one group of rows, each. A model that has not "
        "seen it does not know its class, so the report leaves them out of the AUC, the losses and "
        "every mean over classes. If a label is mistyped, mend it."
    )
    return [Notice("class_too_small", message)] if lone else []
