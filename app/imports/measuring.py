"""What a dataset, or the lack of one, gives an imported model: a report and a drift reference."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.core.runtime import Runtime
from app.datasets import targets
from app.datasets.loading import load_table, load_target
from app.datasets.tables import DatasetRow
from models.base.model import Model
from models.core.errors import BadInput
from models.core.labels import USUAL_MARKS
from models.core.notice import Notice
from models.data.duplicates import find_copies
from models.data.encoder import Input
from models.data.table import Table
from models.reports.drift import Baseline, NumberBins
from models.reports.held_out import HeldOut
from models.training.example import typical_row

#: The rows that it was fitted on are unknown, so no later dataset can be found to repeat them.
_NO_ROWS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Measured:
    baseline: Baseline
    example: dict[str, Any]
    reading: dict[str, Any]
    held_out: HeldOut | None = None
    notices: list[Notice] = field(default_factory=list)


def unmeasured(model: Model) -> Measured:
    baseline = Baseline(NumberBins.learn(np.zeros((1, 1)), []), (), (), _NO_ROWS)
    example = {known.name: _some_cell(known) for known in model.encoder.inputs}
    return Measured(baseline, example, reading_of(model))


def measure(
    runtime: Runtime,
    model: Model,
    dataset: DatasetRow,
    target: str,
    reading: dict[str, Any] | None = None,
) -> Measured:
    """`reading` is for a model that has its own way to read cells."""
    kinds = {known.name: known.kind for known in model.encoder.inputs}
    if reading is None:
        reading = reading_of(model, dataset.reading.get("missing", ()))
    table = model.encoder.with_gaps(load_table(runtime, dataset, kinds, reading))
    outcomes = load_target(runtime, dataset, target, model.classes, reading)
    labels = targets.read_labels(outcomes, None, model.classes)
    rows = np.flatnonzero(labels.labelled)
    if not len(rows):
        raise BadInput("no_labels", f"No row has a value in `{target}`.")
    predictions = model.predict(table)
    both = Table(table.columns + outcomes.columns, np.hstack([table.values, outcomes.values]))
    held_out = HeldOut(
        "dataset",
        model.classes,
        model.positive,
        labels.target[rows],
        predictions[rows],
        groups=find_copies(both.take(rows)).groups,
    )
    unchecked = Notice(
        "training_rows_unknown",
        "This model was fitted elsewhere. Its figures are too good if it saw any of these rows.",
    )
    notices = [unchecked, *targets.unlabelled_notice(target, labels.labelled)]
    # As in training, the rows with no label are no part of the reference for drift.
    baseline = Baseline.learn(table.take(rows), predictions[rows])
    baseline = replace(baseline, fingerprints=_NO_ROWS)
    return Measured(baseline, typical_row(table), reading, held_out, notices)


def reading_of(model: Model, marks: Iterable[str] = ()) -> dict[str, Any]:
    """How its cells are read. Every library takes true and false for the numbers 1 and 0.

    Of a dataset's `marks` of a missing cell, only the usual ones count, and none that is a level.
    Any other would change the model's answers.
    """
    inputs = model.encoder.inputs
    levels = {level for known in inputs for level in known.levels}
    flags = {known.name: {"is_flag": True} for known in inputs if known.kind == "number"}
    return {"missing": sorted(USUAL_MARKS.intersection(marks) - levels), "columns": flags}


def _some_cell(known: Input) -> str | float | None:
    if known.kind == "category":
        return known.levels[0] if known.levels else None
    return 0 if math.isnan(known.low) else known.low / 2 + known.high / 2
