"""Getting each candidate's scores for the rows of a dataset."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.datasets.joining import join
from app.datasets.loading import load_table
from app.datasets.tables import DatasetRow
from app.evaluations.reversal import Reversal
from app.evaluations.schemas import ColumnCandidate
from app.evaluations.truth import Truth
from app.registry.contents import load_baseline
from app.registry.tables import VersionRow
from models.artifact import load_model
from models.core.arrays import Floats, Mask
from models.core.notice import Notice
from models.reports.drift import about_drift
from models.reports.fingerprints import about_copies, as_in_training, count_copies
from models.reports.thresholds import DEFAULT_THRESHOLD

#: Two shares of unlabelled rows are alike if their odds differ by at most this factor.
_ALIKE_ODDS = 2


@dataclass(frozen=True, eq=False)
class CandidateScores:
    """`rows` marks those that have a score. `threshold` is on the score of the `positive` class."""

    predictions: Floats
    rows: Mask
    positive: int | None
    threshold: float | None
    notices: list[Notice]
    drift: dict[str, Any] = field(default_factory=dict)
    reversal: Reversal | None = None


def score_column(
    runtime: Runtime, dataset: DatasetRow, candidate: ColumnCandidate, truth: Truth
) -> CandidateScores:
    column = candidate.column
    scores = load_table(runtime, dataset, {column: "number"}).values[:, 0]
    rows = ~np.isnan(scores)
    reversal = Reversal.of(scores[truth.usable]) if candidate.reverse else None
    if reversal is not None:
        scores = reversal.turn(scores)
    notices = []
    if unscored := np.count_nonzero(truth.usable & ~rows):
        message = f"Left out {unscored:,} rows with no score in {column!r}."
        notices.append(Notice("missing_score", message, column))
    predictions = np.column_stack([1 - scores, scores] if truth.positive else [scores, 1 - scores])
    threshold = reversal.turn(DEFAULT_THRESHOLD) if reversal else DEFAULT_THRESHOLD
    return CandidateScores(predictions, rows, truth.positive, threshold, notices, reversal=reversal)


def score_version(
    runtime: Runtime, dataset: DatasetRow, version: VersionRow, truth: Truth | None
) -> CandidateScores:
    model = load_model(runtime.blobs.read(version.artifact_blob))
    baseline = load_baseline(runtime, version)
    kinds = {known.name: known.kind for known in model.encoder.inputs}
    table = model.encoder.with_gaps(load_table(runtime, dataset, kinds, version.reading))
    predictions = model.predict(table)
    evaluated, scores = table, predictions
    if truth is not None and not truth.usable.all():
        evaluated, scores = table.take(np.flatnonzero(truth.usable)), predictions[truth.usable]
    is_selective = _lacked_as_many_labels(runtime, version, 1 - len(evaluated) / len(table))
    compared = (evaluated, scores) if is_selective else (table, predictions)
    drift = {"model": version.model, "version": version.number, "rows": len(compared[0])}
    drift |= baseline.drift(*compared, model.encoder)
    name = f"version {version.number} of {version.model!r}"
    notices = list(about_drift(drift, name))
    if truth is not None:
        known, copies = baseline.fingerprints, len(evaluated)
        if dataset.sha256 != version.dataset_sha256:
            copies = count_copies(known, as_in_training(evaluated, model.encoder))
        notices[:0] = about_copies(known, copies, len(evaluated), name)
    every_row = np.ones(len(table), np.bool_)
    return CandidateScores(
        predictions, every_row, model.positive, version.threshold, notices, drift
    )


def _lacked_as_many_labels(runtime: Runtime, version: VersionRow, share: float) -> bool:
    """Whether training left out about this `share` of its rows, or more, for want of a label.

    Such rows are often unlike the rest, so drift leaves them out on both sides. Where far more
    lack one now, their outcomes are only late, and leaving them out would hide the newest rows.
    """
    if not any(notice["code"] == "missing_target" for notice in version.notices):
        return False
    with suppress(NotFound), runtime.transaction() as db:
        asked = version.request.get("dataset")
        ids = asked if isinstance(asked, list) else [version.dataset]
        trained = join([datasets.get(db, dataset_id) for dataset_id in ids])
        lacked = datasets.column(trained, version.target)["missing"] / trained.rows
        return share * (1 - lacked) <= _ALIKE_ODDS * lacked * (1 - share)
    return False
