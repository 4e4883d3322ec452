"""Reads the datasets that a settled request names into labelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.datasets import targets
from app.datasets.joining import join
from app.datasets.loading import load_order, load_table
from app.datasets.subgroups import load_subgroups
from app.datasets.tables import DatasetRow
from app.datasets.weights import counts_notice, holds_counts, is_cross_table, require_whole
from app.reading.names import find_name
from app.training.columns import one_class
from app.training.options import refuse_two_class_options, settle_positive
from app.training.repeated_ids import settle_ids
from app.training.schemas import TrainingRequest
from models.core.arrays import Integers
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.counts import expand
from models.data.table import Kind, Table
from models.training.rows import LabelledRows

_CELLS_AT_A_TIME = 2**15


@dataclass(frozen=True)
class Loaded:
    """`request` has the defaults that took the rows to settle. `ids` repeat, but are no group."""

    dataset: DatasetRow
    request: TrainingRequest
    rows: LabelledRows
    test: LabelledRows | None
    ids: dict[str, Integers]
    notices: list[Notice]


def load(runtime: Runtime, asked: TrainingRequest, id_candidates: Mapping[str, bool]) -> Loaded:
    test_id = asked.evaluation.dataset
    with runtime.transaction() as db:
        dataset = join([datasets.get(db, dataset_id) for dataset_id in asked.dataset_ids])
        test_set = None if test_id is None else datasets.get(db, test_id)
    found = settle_ids(runtime, dataset, asked, id_candidates)
    request = _settle_weights(runtime, dataset, found.request)
    rows, notices = _read(runtime, request, dataset)
    notices += found.notices
    if request.weights and request.weights_are == "counts" and asked.weights_are == "auto":
        total = len(rows) if rows.weights is None else rows.weights.sum()
        notices.append(counts_notice(request.weights, total))
    if request.task == "classification":
        rows, guesses = _with_positive(_with_present_classes(rows, request.target), request)
        notices += guesses
    kept = slice(None) if rows.origins is None else rows.origins
    ids = {name: groups[kept] for name, groups in found.ungrouped.items()}
    training = Loaded(dataset, request, rows, None, ids, notices)
    if test_set is None:
        return training
    test, test_notices = _read(runtime, request, test_set, training)
    notices += test_notices + _shared_groups(runtime, request.evaluation.group, dataset, test_set)
    return replace(training, test=replace(test, positive=rows.positive))


def _settle_weights(
    runtime: Runtime, dataset: DatasetRow, request: TrainingRequest
) -> TrainingRequest:
    if request.weights is None or request.weights_are == "counts":
        return request
    table = (runtime, dataset, request.target, request.weights)
    if request.weights_are == "auto" and holds_counts(*table):
        return request.model_copy(update={"weights_are": "counts"})
    evaluation = request.evaluation
    if evaluation.duplicates == "auto" and is_cross_table(*table):
        # A model that saw only a cell's other classes would get the cell exactly wrong.
        evaluation = evaluation.model_copy(update={"duplicates": "together"})
    return request.model_copy(update={"weights_are": "sampling", "evaluation": evaluation})


def _with_positive(
    rows: LabelledRows, request: TrainingRequest
) -> tuple[LabelledRows, list[Notice]]:
    if len(rows.classes) != 2:
        refuse_two_class_options(request, f"`{request.target}` has {len(rows.classes)}")
        return rows, []
    counts = np.bincount(rows.target, rows.weights if rows.counted else None).tolist()
    positive, guessed = settle_positive(request, rows.classes, counts)
    notices = [targets.guess_notice(request.target, rows.classes[positive])] * guessed
    return replace(rows, positive=positive), notices


def _shared_groups(
    runtime: Runtime, group: str | None, dataset: DatasetRow, test_set: DatasetRow
) -> list[Notice]:
    if group is None or not _has_column(test_set, group):
        return []
    trained, tested = (
        set(load_table(runtime, source, {group: "category"}, dataset.reading).columns[0].levels)
        for source in (dataset, test_set)
    )
    shared = len(trained & tested)
    message = (
        f"{shared:,} of the test set's {len(tested):,} values of `{group}` are also in the "
        "training set, so the report may flatter the model. Take their rows out of one of the two."
    )
    return [Notice("test_groups_in_training", message, group)] if shared else []


def _read(
    runtime: Runtime, request: TrainingRequest, dataset: DatasetRow, training: Loaded | None = None
) -> tuple[LabelledRows, list[Notice]]:
    """A test set takes the `training` set's classes, and is read as a request would be."""
    kinds = {name: request.types[name] for name in request.features or ()}
    others = _other_columns(request, dataset)
    reading = None if training is None else training.dataset.reading
    whole = load_table(runtime, dataset, kinds | others, reading)
    columns = {name: whole.select([at]) for at, name in enumerate(others, len(kinds))}
    weights = columns.get(request.weights) if request.weights else None
    classes = () if training is None else training.rows.classes
    labels = targets.read_labels(columns[request.target], weights, classes)
    if not labels.classes and (np.abs(labels.target) > targets.LARGEST).any():
        detail = f"`{request.target}` has values beyond {targets.LARGEST:g}. Rescale it."
        raise BadInput("invalid_column", detail)
    rows = LabelledRows(whole.select([]), labels.target, labels.classes, weights=labels.weights)
    if request.evaluation.group in columns:
        rows = replace(rows, groups=columns[request.evaluation.group].groups(0))
    if request.evaluation.time is not None:
        rows = replace(rows, times=load_order(runtime, dataset, request.evaluation.time))
    if training is not None or request.evaluation.dataset is None:
        rows = replace(rows, subgroups=load_subgroups(runtime, dataset, request.by, request.types))
    usable, notices = _usable(labels, request.target, "test rows" if training else "rows")
    if len(usable) < len(rows):
        rows = rows.take(usable)
    groups = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    rows = replace(rows, table=_compact(whole, usable, len(kinds)), groups=groups)
    if request.weights and request.weights_are == "counts" and rows.weights is not None:
        require_whole(rows.weights, request.weights)
        repeated, counts = expand(rows.weights, len(kinds))
        rows = replace(rows.take(repeated), weights=counts, counted=counts is not None)
    return rows, notices


def _other_columns(request: TrainingRequest, dataset: DatasetRow) -> dict[str, Kind]:
    """The target, weights and groups. A test set need not have the last two."""
    optional: dict[str | None, Kind] = {
        request.weights: "number",
        request.evaluation.group: "category",
    }
    return {request.target: request.target_kind} | {
        n: kind for n, kind in optional.items() if n and _has_column(dataset, n)
    }


def _has_column(dataset: DatasetRow, name: str) -> bool:
    return find_name(name, [column["name"] for column in dataset.columns]) is not None


def _usable(labels: targets.Labels, target: str, what: str) -> tuple[Integers, list[Notice]]:
    notices = targets.unlabelled_notice(target, labels.labelled, what)
    usable = np.flatnonzero(labels.usable)
    if weightless := np.count_nonzero(labels.labelled) - len(usable):
        notices.append(Notice("zero_weight", f"Left out {weightless:,} {what} of weight 0."))
    if not len(usable):
        raise BadInput("no_rows", f"None of the {what} has a `{target}` and a weight above 0.")
    return usable, notices


def _compact(table: Table, rows: Integers, width: int) -> Table:
    """Some rows of the first columns, moved up within the table's own memory to save a copy."""
    compact = table.values.reshape(-1)[: len(rows) * width].reshape(len(rows), width)
    step = max(1, _CELLS_AT_A_TIME // width)
    for start in range(0, len(rows), step):
        compact[start : start + step] = table.take(rows[start : start + step]).values[:, :width]
    return Table(table.columns[:width], compact)


def _with_present_classes(rows: LabelledRows, target: str) -> LabelledRows:
    """Leaving out rows of weight 0 can leave out a whole class."""
    present = np.bincount(rows.target, minlength=len(rows.classes)) > 0
    if present.sum() < 2:
        raise one_class(target, int(present.sum()))
    if present.all():
        return rows
    classes = tuple(label for label, kept in zip(rows.classes, present, strict=True) if kept)
    return replace(rows, target=(np.cumsum(present) - 1)[rows.target], classes=classes)
