"""The whole report beside three of scikit-learn's calls."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import expit, softmax
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from benchmarks.harness import Comparison, best_seconds
from models.reports.held_out import HeldOut
from models.reports.report import build_report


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
