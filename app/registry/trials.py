"""Trying a version on a gate's dataset, beside the version that it would replace."""

import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit
from sqlalchemy.orm import Session

from app.core.errors import NotFound
from app.core.runtime import NotReady, Runtime
from app.datasets import service as datasets
from app.datasets import targets
from app.datasets.loading import load_table
from app.datasets.tables import DatasetRow
from app.registry.alias_schemas import Difference
from app.registry.contents import load_baseline
from app.registry.tables import VersionRow
from models.artifact import load_model
from models.base.model import Model
from models.core.arrays import Mask
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.table import Table
from models.reports.delong import paired_test, place
from models.reports.drift import Baseline
from models.reports.fingerprints import as_in_training, count_copies, fingerprints
from models.reports.held_out import HeldOut
from models.reports.intervals import Units
from models.reports.report import build_report

#: A request waits for its trial, which the API process runs, so both time and memory are bounded.
MAX_ROWS, MAX_CELLS = 1_000_000, 20_000_000
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Trial:
    """The figures of both versions; or, in `fault`, why the dataset cannot give them."""

    metrics: dict[str, Any] = field(default_factory=dict)
    current_metrics: dict[str, Any] = field(default_factory=dict)
    comparison: Difference | None = None
    notices: list[Notice] = field(default_factory=list)
    fault: str | None = None


class Trials:
    """Those of one move. Each runs between two tries of its transaction, and so holds no lock.

    If the alias or its gate changes meanwhile, the next try asks for another trial.
    """

    def __init__(self, unpublished: dict[str, tuple[Model, Baseline]] | None = None) -> None:
        """`unpublished` stands in for blobs that cannot be read yet, by the artifact's id."""
        self._unpublished = unpublished or {}
        self._done: dict[tuple[object, ...], Trial] = {}

    def get(
        self, runtime: Runtime, db: Session, dataset: str, new: VersionRow, old: VersionRow | None
    ) -> Trial:
        key = (dataset, new.artifact_blob, new.threshold, old and old.artifact_blob)
        if key not in self._done:
            run = partial(self._run, key, runtime, datasets.get(db, dataset), new, old)
            db.expunge_all()  # Or the rollback would empty these rows.
            raise NotReady(run)
        return self._done[key]

    def _run(
        self,
        key: tuple[object, ...],
        runtime: Runtime,
        dataset: DatasetRow,
        new: VersionRow,
        old: VersionRow | None,
    ) -> None:
        try:
            with _ONE_AT_A_TIME:
                fitted = self._unpublished.get(new.artifact_blob)
                fitted = fitted or (_model(runtime, new), load_baseline(runtime, new))
                held_out, rows, notices = _score_unseen(runtime, dataset, new, *fitted)
                metrics = build_report(held_out, new.threshold)["metrics"]
                beside, test = (
                    _compare(runtime, dataset, old, held_out, rows) if old else ({}, None)
                )
            self._done[key] = Trial(metrics, beside, test, notices)
        except (BadInput, NotFound) as error:
            self._done[key] = Trial(fault=error.detail)


def _model(runtime: Runtime, version: VersionRow) -> Model:
    return load_model(runtime.blobs.read(version.artifact_blob))


def _inputs(runtime: Runtime, dataset: DatasetRow, version: VersionRow, model: Model) -> Table:
    kinds = {known.name: known.kind for known in model.encoder.inputs}
    return load_table(runtime, dataset, kinds, version.reading)


def _score_unseen(
    runtime: Runtime, dataset: DatasetRow, version: VersionRow, model: Model, baseline: Baseline
) -> tuple[HeldOut, Mask, list[Notice]]:
    """Rows that the version was trained on would flatter it, and are left out."""
    if not version.target:
        raise BadInput("target_required", "The version was imported without a `target`.")
    target = load_table(
        runtime, dataset, {version.target: "category" if model.classes else "number"}
    )
    labels = targets.read_labels(target, None, model.classes)
    table = _inputs(runtime, dataset, version, model)
    seen = np.full(len(table), dataset.sha256 == version.dataset_sha256)
    respelt = as_in_training(table, model.encoder)
    if count_copies(baseline.fingerprints, respelt):
        seen |= np.isin(fingerprints(respelt), baseline.fingerprints)
    rows = labels.labelled & ~seen
    if not rows.any():
        detail = "Each of its rows has no label, or is one that this version was trained on."
        raise BadInput("no_rows", detail)
    notices = targets.unlabelled_notice(version.target, labels.labelled)
    if seen.any():
        message = f"Left out {np.count_nonzero(seen):,} rows that this version was trained on."
        notices.append(Notice("test_rows_in_training", message))
    actual, predictions = labels.target[rows], model.predict(table)[rows]
    return HeldOut("dataset", model.classes, model.positive, actual, predictions), rows, notices


def _compare(
    runtime: Runtime, dataset: DatasetRow, version: VersionRow, new: HeldOut, rows: Mask
) -> tuple[dict[str, Any], Difference]:
    model = _model(runtime, version)
    if model.classes != new.classes:
        raise BadInput("classes_differ", f"Version {version.number} predicts other classes.")
    predictions = model.predict(_inputs(runtime, dataset, version, model))[rows]
    old = HeldOut("dataset", model.classes, model.positive, new.actual, predictions)
    test = _auc_difference if model.classes else _mse_difference
    return build_report(old, version.threshold)["metrics"], test(new, old)


def _auc_difference(new: HeldOut, old: HeldOut) -> Difference:
    first, second = (place(each.actual, each.predictions, new.positive) for each in (new, old))
    test = paired_test(first, second, new.actual, Units())
    return Difference(
        metric="auc",
        difference=test["auc_difference"],
        difference_ci=test["auc_difference_ci"],
        p_value=test["p_value"],
    )


def _mse_difference(new: HeldOut, old: HeldOut) -> Difference:
    """Student's paired test of the squared errors."""
    first, second = (np.square(each.predictions[:, 0] - each.actual) for each in (new, old))
    gaps, freedom = first - second, len(new) - 1
    mean, error = gaps.mean(), gaps.std(ddof=1) / np.sqrt(len(new)) if freedom else np.nan
    if not np.isfinite(error):
        return Difference(metric="mse", difference=None, difference_ci=None, p_value=None)
    margin = stdtrit(freedom, 0.975) * error
    p_value = 2 * stdtr(freedom, -abs(mean) / error) if error else float(mean == 0)
    interval = [mean - margin, mean + margin]
    return Difference(metric="mse", difference=mean, difference_ci=interval, p_value=p_value)
