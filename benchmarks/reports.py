"""The whole report beside three of scikit-learn's calls, and listings as the registry grows."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve
from sqlalchemy import insert, update

from app.registry.tables import ModelRow, VersionRow
from app.runtime import Runtime
from app.settings import Settings
from benchmarks.harness import Comparison, best_seconds, oddsmith
from models.reports.held_out import HeldOut
from models.reports.report import build_report

#: "As fast" allows this much for the noise of timing a few milliseconds.
SAME_SPEED = 0.8


def run(quick: bool) -> Iterator[Comparison]:
    rows = 50_000 if quick else 1_000_000
    for shape, held_out in _shapes(rows):
        yield Comparison(
            f"Whole report, {rows:,} predictions, {shape}",
            best_seconds(partial(build_report, held_out, 0.5)),
            "scikit-learn: ROC, AUC, precision-recall",
            best_seconds(partial(_with_scikit_learn, held_out), repeats=2),
            target=3,
        )
    yield from _listings(1_000 if quick else 10_000)


def _shapes(rows: int) -> Iterator[tuple[str, HeldOut]]:
    random = np.random.default_rng(0)

    def two_classes(scores: np.ndarray, **more: np.ndarray) -> HeldOut:
        actual = (random.random(rows) < scores).astype(np.int64)
        predictions = np.column_stack([1 - scores, scores])
        return HeldOut("cross_validation", ("no", "yes"), 1, actual, predictions, **more)

    scores = expit(random.normal(-1, 2, rows))
    yield "five folds", two_classes(scores, folds=np.arange(rows) % 5)
    yield "rare class", two_classes(expit(random.normal(-9, 2, rows)))
    yield "101 distinct scores", two_classes(scores.round(2))
    yield "weighted", two_classes(scores, weights=random.uniform(0.5, 2, rows))
    predictions = softmax(random.normal(0, 2, (rows, 4)), axis=1)
    actual = (random.random((rows, 1)) > predictions.cumsum(axis=1)[:, :-1]).sum(axis=1)
    yield "four classes", HeldOut("holdout", tuple("abcd"), None, actual, predictions)


def _with_scikit_learn(held_out: HeldOut) -> None:
    actual, predictions, weights = held_out.actual, held_out.predictions, held_out.weights
    for position in [1] if held_out.positive else range(len(held_out.classes)):
        is_own, scores = actual == position, np.ascontiguousarray(predictions[:, position])
        for measure in (roc_curve, roc_auc_score, precision_recall_curve):
            measure(is_own, scores, sample_weight=weights)
    if held_out.positive is None:
        roc_auc_score(actual, predictions, multi_class="ovo")


def _listings(versions: int) -> Iterator[Comparison]:
    paths = ("/models", "/models/many/versions?limit=10", "/models/many/versions/production")
    with tempfile.TemporaryDirectory() as folder, oddsmith(data_dir=folder) as server:
        server.api.train("example-breast-cancer", "diagnosis", "logistic", model="many")
        runtime = Runtime(Settings(data_dir=Path(folder), database_url=None))
        seconds = {}
        for size in (10, versions):
            _grow(runtime, "many", size)
            for path in paths:
                seconds[size, path] = _time_request(partial(server.api.get, path))
        runtime.engine.dispose()
    for path in paths:
        many, few = seconds[versions, path], seconds[10, path]
        yield Comparison(
            f"GET {path}, {versions:,} versions", many, "with 10 versions", few, target=SAME_SPEED
        )


def _grow(runtime: Runtime, name: str, size: int) -> None:
    """Copy the first version's row, since training 10,000 versions would take an hour."""
    with runtime.transaction() as db:
        first, count = db.get_one(VersionRow, (name, 1)), db.get_one(ModelRow, name).last_number
        fields = {column.key: getattr(first, column.key) for column in VersionRow.__table__.c}
        db.execute(insert(VersionRow), [fields | {"number": n + 1} for n in range(count, size)])
        db.execute(
            update(ModelRow).values(last_number=size, version_count=size, latest_version=size)
        )


def _time_request(send: Callable) -> float:
    return best_seconds(lambda: send().raise_for_status(), repeats=400)
