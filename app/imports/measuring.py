"""What a dataset, or the lack of one, gives an imported model: a report and a drift reference."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.core.runtime import Runtime
from app.datasets import targets
from app.datasets.loading import load_table
from app.datasets.tables import DatasetRow
from app.reading.cells import USUAL_MARKS
from models.base.model import Model
from models.core.errors import BadInput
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
    reading: dict[str, Any] = field(default_factory=dict)
    held_out: HeldOut | None = None
    notices: list[Notice] = field(default_factory=list)


def unmeasured(model: Model) -> Measured:
    baseline = Baseline(NumberBins.learn(np.zeros((1, 1)), []), (), (), _NO_ROWS)
    return Measured(baseline, {known.name: _some_cell(known) for known in model.encoder.inputs})


def measure(runtime: Runtime, model: Model, dataset: DatasetRow, target: str) -> Measured:
    kinds = {known.name: known.kind for known in model.encoder.inputs}
    reading = _reading(model, dataset)
    table = load_table(runtime, dataset, kinds, reading)
    outcomes = load_table(runtime, dataset, {target: "category" if model.classes else "number"})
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
    baseline = replace(Baseline.learn(table, predictions), fingerprints=_NO_ROWS)
    return Measured(baseline, typical_row(table), reading, held_out, notices)


def _reading(model: Model, dataset: DatasetRow) -> dict[str, Any]:
    """The dataset's usual marks of a missing cell, but for any that is one of the model's levels.

    Its other rules stay out, since they would change the model's answers.
    """
    levels = {level for known in model.encoder.inputs for level in known.levels}
    return {
        "missing": sorted(USUAL_MARKS.intersection(dataset.reading.get("missing", ())) - levels)
    }


def _some_cell(known: Input) -> str | float | None:
    if known.kind == "category":
        return known.levels[0] if known.levels else None
    return 0 if math.isnan(known.low) else known.low / 2 + known.high / 2
