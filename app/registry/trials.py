"""Trying a version on a gate's dataset, or on the rows of the version that it would replace."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from app.core.errors import NotFound
from app.core.runtime import NotReady, Runtime
from app.datasets import service as datasets
from app.datasets import targets
from app.datasets.loading import load_table, load_target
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
from models.reports.comparing import compare
from models.reports.drift import Baseline
from models.reports.fingerprints import as_in_training, count_copies, fingerprints
from models.reports.held_out import HeldOut
from models.reports.report import build_report

#: A request waits for its trial, which the API process runs, so both time and memory are bounded.
MAX_ROWS, MAX_CELLS = 1_000_000, 20_000_000
#: Enough to tell a model from a guess.
_PROBED_ROWS = 20_000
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
        return self._once(key, db, dataset, partial(self._try, runtime, new, old))

    def probe(self, runtime: Runtime, db: Session, new: VersionRow, old: VersionRow) -> Trial:
        """The new version's figures on the old one's dataset.

        It may have learned from those rows, so they can show only that it is bad.
        """
        try:
            key = (old.dataset, new.artifact_blob)
            return self._once(key, db, old.dataset, partial(self._probe, runtime, new, old))
        except NotFound as error:
            return Trial(fault=error.detail)

    def _once(
        self, key: tuple[object, ...], db: Session, dataset: str, run: Callable[[DatasetRow], Trial]
    ) -> Trial:
        if key in self._done:
            return self._done[key]
        rows = datasets.get(db, dataset)
        db.expunge_all()  # Or the rollback would empty the rows that `run` holds.

        def settle() -> None:
            try:
                with _ONE_AT_A_TIME:
                    self._done[key] = run(rows)
            except (BadInput, NotFound) as error:
                self._done[key] = Trial(fault=error.detail)

        raise NotReady(settle)

    def _fitted(self, runtime: Runtime, version: VersionRow) -> tuple[Model, Baseline]:
        fitted = self._unpublished.get(version.artifact_blob)
        return fitted or (_model(runtime, version), load_baseline(runtime, version))

    def _try(
        self, runtime: Runtime, new: VersionRow, old: VersionRow | None, dataset: DatasetRow
    ) -> Trial:
        held_out, rows, notices = _score_unseen(runtime, dataset, new, *self._fitted(runtime, new))
        metrics = build_report(held_out, new.threshold)["metrics"]
        beside, test = _compare(runtime, dataset, old, held_out, rows) if old else ({}, None)
        return Trial(metrics, beside, test, notices)

    def _probe(
        self, runtime: Runtime, new: VersionRow, old: VersionRow, dataset: DatasetRow
    ) -> Trial:
        if is_too_large(dataset):
            return Trial(fault="The dataset is too large.")
        model, _ = self._fitted(runtime, new)
        labels = _labels(runtime, dataset, new.target or old.target, new)
        if not len(rows := np.flatnonzero(labels.labelled)):
            return Trial(fault="No row has a label.")
        rows = np.random.default_rng(0).permutation(rows)[:_PROBED_ROWS]
        predictions = model.predict(_inputs(runtime, dataset, new, model).take(rows))
        actual = labels.target[rows]
        if not model.classes:  # As with an AUC, a level that has since moved is no fault.
            predictions = predictions + (actual.mean() - predictions.mean())
        scored = HeldOut("dataset", model.classes, model.positive, actual, predictions)
        return Trial(build_report(scored, new.threshold)["metrics"])


def is_too_large(dataset: DatasetRow) -> bool:
    return dataset.rows > MAX_ROWS or dataset.rows * len(dataset.columns) > MAX_CELLS


def _labels(
    runtime: Runtime, dataset: DatasetRow, target: str, version: VersionRow
) -> targets.Labels:
    column = load_target(runtime, dataset, target, version.classes, version.reading)
    return targets.read_labels(column, None, version.classes)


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
    labels = _labels(runtime, dataset, version.target, version)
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
    test, metric = compare(new, old, paired=True), "auc" if model.classes else "mse"
    named = {name.removeprefix(f"{metric}_"): figure for name, figure in test.items()}
    difference = Difference.model_validate({"metric": metric, **named})
    return build_report(old, version.threshold)["metrics"], difference
