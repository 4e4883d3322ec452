"""What an evaluation's rows really were, and how much each one counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.core.runtime import Runtime
from app.datasets import targets
from app.datasets.loading import load_table, load_target
from app.datasets.subgroups import load_subgroups
from app.datasets.tables import DatasetRow
from app.datasets.weights import counts_notice, holds_counts, require_whole
from app.evaluations.schemas import EvaluationIn
from app.registry.tables import VersionRow
from models.core.arrays import Array, Floats, Integers, Mask
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.counts import expand
from models.data.duplicates import find_copies
from models.data.table import Kind, Table
from models.reports.cautions import FEWEST_GROUPS
from models.reports.held_out import HeldOut, Subgroups


@dataclass(frozen=True, eq=False)
class Truth:
    """Arrays have an entry for every row of the dataset; only `usable` rows are evaluated.

    Weights that are `counted` stand for that many independent rows.
    """

    classes: tuple[str, ...]
    positive: int | None
    actual: Array
    usable: Mask
    weights: Floats | None
    counted: bool
    groups: Integers | None
    subgroups: Subgroups | None
    notices: list[Notice]

    def beside(self, predictions: Floats, rows: Mask) -> HeldOut:
        every_row = HeldOut(
            "dataset",
            self.classes,
            self.positive,
            self.actual,
            predictions,
            self.weights,
            self.groups,
            subgroups=self.subgroups,
        )
        chosen = every_row if rows.all() else every_row.take(np.flatnonzero(rows))
        if not self.counted or chosen.weights is None:
            return chosen
        repeated, counts = expand(chosen.weights, predictions.shape[1])
        return replace(chosen.take(repeated), weights=counts)


def read_truth(
    runtime: Runtime, dataset: DatasetRow, request: EvaluationIn, versions: Sequence[VersionRow]
) -> Truth | None:
    """`None` if no row has a label yet."""
    if request.target is None:
        return None
    if versions:
        first = versions[0]
        table = load_target(runtime, dataset, request.target, first.classes, first.reading)
    else:
        table = load_table(runtime, dataset, {request.target: "category"})
    if np.isnan(table.values).all():
        return None
    weights = load_table(runtime, dataset, {request.weights: "number"}) if request.weights else None
    known = versions[0].classes if versions else _two_classes(table)
    classes, actual, row_weights, labelled = labels = targets.read_labels(table, weights, known)
    if not labels.usable.any():
        raise BadInput("invalid_weights", f"Some weight in `{request.weights}` must be above 0.")
    counted = _are_counts(runtime, dataset, request)
    positive, notices = None, targets.unlabelled_notice(request.target, labelled)
    if len(classes) == 2:
        copies = row_weights[labelled] if counted and row_weights is not None else None
        sizes = np.bincount(actual[labelled], copies, minlength=2).tolist()
        positive, guessed = _positive(request, versions, classes, sizes)
        notices += [targets.guess_notice(request.target, classes[positive])] if guessed else []
    if counted and request.weights and row_weights is not None:
        counts = row_weights[labels.usable]
        require_whole(counts, request.weights)
        notices += [counts_notice(request.weights, counts.sum())] * (request.weights_are == "auto")
    look_for_copies = bool(versions) and not counted
    groups = _groups(runtime, dataset, request.group, look_for_copies=look_for_copies)
    if request.group is not None and groups is not None:
        tested = groups[labels.usable]
        require_enough_groups(request.group, len(np.unique(tested)), len(tested))
    subgroups = load_subgroups(runtime, dataset, request.by, {})
    return Truth(
        classes, positive, actual, labels.usable, row_weights, counted, groups, subgroups, notices
    )


def _are_counts(runtime: Runtime, dataset: DatasetRow, request: EvaluationIn) -> bool:
    if request.weights and request.target and request.weights_are == "auto":
        return holds_counts(runtime, dataset, request.target, request.weights)
    return request.weights_are == "counts"


def require_enough_groups(column: str, groups: int, rows: int) -> None:
    if groups < min(FEWEST_GROUPS, rows):
        raise BadInput(
            "too_few_groups",
            f"Rows that share a `group` count once, and {column!r} leaves only {groups} to judge "
            f"by; intervals and tests need {FEWEST_GROUPS}. For each group's own figures, name "
            "the column in `by` instead.",
        )


def _two_classes(table: Table) -> tuple[str, ...]:
    column = table.columns[0]
    if len(column.levels) != 2:
        raise BadInput(
            "two_classes_needed",
            f"A column of scores needs a target with two classes, but {column.name!r} has "
            f"{len(column.levels):,}: {list(column.levels[:10])}.",
        )
    return column.levels


def _positive(
    request: EvaluationIn,
    versions: Sequence[VersionRow],
    classes: tuple[str, ...],
    sizes: Sequence[float],
) -> targets.Positive:
    asked = request.positive_class
    if asked is None and versions:
        asked = versions[0].positive_class
    chosen = targets.choose_positive(classes, sizes, asked)
    is_inherited_guess = request.positive_class is None and any(
        targets.was_guessed(version.notices) for version in versions[:1]
    )
    if chosen.guessed or is_inherited_guess:
        for candidate in request.candidates:
            targets.refuse_guess(candidate.threshold, classes)
    return chosen


def _groups(
    runtime: Runtime, dataset: DatasetRow, column: str | None, *, look_for_copies: bool
) -> Integers | None:
    """Rows that share the group column's value; else rows that are alike in every column."""
    if column is not None:
        return load_table(runtime, dataset, {column: "category"}).groups(0)
    kinds: dict[str, Kind] = {
        profile["name"]: "number" if profile["type"] == "number" else "category"
        for profile in dataset.columns
        if not profile["identifier"]
    }
    if not (look_for_copies and kinds):
        return None
    return find_copies(load_table(runtime, dataset, kinds)).groups
