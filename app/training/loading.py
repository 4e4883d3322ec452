"""Reads the datasets that a settled request names into labelled rows."""

from dataclasses import dataclass, replace

import numpy as np

from app.datasets import service as datasets
from app.datasets.loading import load_order, load_table
from app.datasets.tables import DatasetRow
from app.runtime import Runtime
from app.training import targets
from app.training.columns import one_class
from app.training.options import refuse_two_class_options, settle_positive
from app.training.schemas import TrainingRequest
from models.arrays import Floats, Integers, Mask
from models.errors import BadInput
from models.notice import Notice
from models.table import Kind, Table
from models.training.rows import Rows

#: Beyond this, squares and their sums overflow.
_LARGEST = 1e100
_CELLS_AT_A_TIME = 2**15


@dataclass(frozen=True)
class Loaded:
    dataset: DatasetRow
    rows: Rows
    test: Rows | None
    notices: list[Notice]


def load(runtime: Runtime, request: TrainingRequest) -> Loaded:
    test_id = request.evaluation.dataset
    with runtime.transaction() as db:
        dataset = datasets.get(db, request.dataset)
        test_set = None if test_id is None else datasets.get(db, test_id)
    rows, notices = _read(runtime, request, dataset, dataset, None)
    if request.task == "classification":
        rows = _with_present_classes(rows, request.target)
    if len(rows.classes) == 2:
        counts = np.bincount(rows.target).tolist()
        positive, guessed = settle_positive(request, rows.classes, counts)
        rows = replace(rows, positive=positive)
        notices += [targets.guess_notice(request.target, rows.classes[positive])] * guessed
    elif rows.classes:
        refuse_two_class_options(request, f"`{request.target}` has {len(rows.classes)}")
    if test_set is None:
        return Loaded(dataset, rows, None, notices)
    test, test_notices = _read(runtime, request, test_set, dataset, rows.classes)
    return Loaded(dataset, rows, replace(test, positive=rows.positive), notices + test_notices)


def _read(
    runtime: Runtime,
    request: TrainingRequest,
    dataset: DatasetRow,
    training: DatasetRow,
    classes: tuple[str, ...] | None,
) -> tuple[Rows, list[Notice]]:
    """A test set is given the training set's `classes`, and is read as a request would be."""
    is_test = classes is not None
    present = {column["name"] for column in dataset.columns}
    weights, group = request.weights, request.evaluation.group
    others: dict[str, Kind] = {
        request.target: "number" if request.task == "regression" else "category"
    }
    if weights in present:
        others[weights] = "number"
    if group in present:
        others[group] = "category"
    kinds = {name: request.types[name] for name in request.features or ()}
    whole = load_table(runtime, dataset, kinds | others, training.reading if is_test else None)
    columns = {name: whole.select([len(kinds) + place]) for place, name in enumerate(others)}
    table, target = _narrow(whole, len(kinds)), columns[request.target]
    if request.task == "regression":
        rows = Rows(table, _values(target), ())
        labelled = ~np.isnan(rows.target)
    else:
        positions = targets.class_positions(target, 0, classes)
        rows = Rows(table, positions, classes or target.columns[0].levels)
        labelled = positions != targets.UNLABELLED
    if weights in columns:
        rows = replace(rows, weights=_weights(columns[weights], labelled))
    if group in columns:
        rows = replace(rows, groups=_groups(columns[group]))
    if request.evaluation.time is not None:
        rows = replace(rows, times=load_order(runtime, dataset, request.evaluation.time))
    return _usable(rows, labelled, request.target, "test rows" if is_test else "rows")


def _narrow(table: Table, width: int) -> Table:
    """The first columns, moved up within the table's own memory so that no copy is held."""
    narrow = table.values.reshape(-1)[: len(table) * width].reshape(len(table), width)
    step = max(1, _CELLS_AT_A_TIME // width)
    for start in range(0, len(table), step):
        narrow[start : start + step] = table.values[start : start + step, :width].copy()
    return Table(table.columns[:width], narrow)


def _usable(rows: Rows, labelled: Mask, target: str, what: str) -> tuple[Rows, list[Notice]]:
    notices = targets.unlabelled_notice(target, int(np.count_nonzero(~labelled)), what)
    usable = labelled if rows.weights is None else labelled & (rows.weights > 0)
    if weightless := np.count_nonzero(labelled) - np.count_nonzero(usable):
        notices.append(Notice("zero_weight", f"Left out {weightless:,} {what} of weight 0."))
    if not usable.any():
        raise BadInput("no_rows", f"None of the {what} has a `{target}` and a weight above 0.")
    if not usable.all():
        rows = rows.take(np.flatnonzero(usable))
    if rows.groups is not None:
        rows = replace(rows, groups=np.unique(rows.groups, return_inverse=True)[1])
    return rows, notices


def _with_present_classes(rows: Rows, target: str) -> Rows:
    """Leaving out rows of weight 0 can leave out a whole class."""
    present = np.bincount(rows.target, minlength=len(rows.classes)) > 0
    if present.sum() < 2:
        raise one_class(target, int(present.sum()))
    if present.all():
        return rows
    classes = tuple(label for label, kept in zip(rows.classes, present, strict=True) if kept)
    return replace(rows, target=(np.cumsum(present) - 1)[rows.target], classes=classes)


def _values(table: Table) -> Floats:
    values = np.ascontiguousarray(table.values[:, 0])
    if (np.abs(values) > _LARGEST).any():
        name = table.columns[0].name
        raise BadInput("invalid_column", f"`{name}` has values beyond {_LARGEST:g}. Rescale it.")
    return values


def _weights(table: Table, labelled: Mask) -> Floats:
    weights, name = _values(table), table.columns[0].name
    if len(bad := np.flatnonzero(labelled & ~(weights >= 0))):
        raise BadInput(
            "invalid_weights",
            f"Expected a weight of 0 or more in every row of `{name}`, but {len(bad):,} are "
            f"negative or missing, the first in row {bad[0]} (counted from 0).",
            [{"message": "Negative or missing.", "row": int(r), "column": name} for r in bad[:20]],
        )
    return weights


def _groups(table: Table) -> Integers:
    """A row with no group is a group of its own."""
    groups = table.positions(0)
    alone = np.isnan(table.values[:, 0])
    groups[alone] += np.arange(np.count_nonzero(alone))
    return groups
