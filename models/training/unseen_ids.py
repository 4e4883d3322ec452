"""How a model does on ids that it never saw, where its own report tests it on known ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from models.core.arrays import Integers
from models.core.notice import Notice
from models.data.duplicates import join_groups
from models.data.splits import Split, count_units, deal
from models.reports.held_out import HeldOut
from models.reports.report import build_report
from models.training.evaluation import DEFAULT_FOLDS
from models.training.pooling import Tested, pool
from models.training.rows import LabelledRows, strata

#: Folds stop once they have tested about this many rows, or fewer if each must tune its model anew.
_ENOUGH_ROWS, _ENOUGH_IF_TUNED = 10_000, 2_000
#: Those that no threshold changes, so that they hold for every version made from this one.
_METRICS = ("auc", "auc_ci", "log_loss", "brier", "rmse", "mae", "r2")


class IdFold(NamedTuple):
    column: str
    groups: Integers
    split: Split


def id_folds(
    rows: LabelledRows, ids: Mapping[str, Integers], seed: int, *, tuned: bool
) -> list[IdFold]:
    """For each column of `ids`, splits that keep an id's rows, and any copies, on one side."""
    enough = _ENOUGH_IF_TUNED if tuned else _ENOUGH_ROWS
    wanted = math.ceil(enough * DEFAULT_FOLDS / len(rows))
    folds = []
    for column, own in ids.items():
        groups = join_groups(own, rows.groups)
        assert groups is not None
        if count_units(len(rows), groups) >= DEFAULT_FOLDS:
            parts = deal(strata(rows), groups, [1] * DEFAULT_FOLDS, seed)
            splits = (Split.holding_out(parts == part) for part in _evenest(parts, wanted))
            folds += [IdFold(column, groups, split) for split in splits]
    return folds


def _evenest(parts: Integers, count: int) -> Integers:
    """The parts nearest an even share, since one large id can leave little to learn from."""
    numbers, sizes = np.unique(parts, return_counts=True)
    order = np.argsort(abs(sizes - len(parts) / DEFAULT_FOLDS), kind="stable")
    return np.sort(numbers[order[:count]])


def measure_unseen(
    rows: LabelledRows, folds: Sequence[IdFold], fits: Sequence[Tested]
) -> list[dict[str, Any]]:
    """The report's `unseen_ids`, from one of the `fits` for each of the `folds`."""
    figures = []
    for column, groups in {fold.column: fold.groups for fold in folds}.items():
        own = [fit for fold, fit in zip(folds, fits, strict=True) if fold.column == column]
        by_id = replace(rows, groups=groups, times=None, subgroups=None)
        held_out = pool("cross_validation", by_id, own, False, 0)
        figures.append({"column": column, **brief_report(held_out)})
    return figures


def brief_report(held_out: HeldOut) -> dict[str, Any]:
    report = build_report(held_out, None)
    metrics = {name: value for name, value in report["metrics"].items() if name in _METRICS}
    return {"rows": report["rows"], "metrics": metrics}


def headline(metrics: dict[str, Any]) -> str:
    name = "auc" if "auc" in metrics else "rmse"
    value = "undefined" if metrics[name] is None else f"{metrics[name]:.3g}"
    return f"the {name.upper()} is {value}"


def unseen_notice(figure: dict[str, Any]) -> Notice:
    column = figure["column"]
    message = (
        f"The values of `{column}` repeat, so the report tests ids that training saw too. "
        f"In shuffled splits that keep each id on one side, {headline(figure['metrics'])}. "
        "If the model will score new ids, make this column `evaluation.group`."
    )
    return Notice("repeated_ids", message, column)
