"""Fifty AdaBoost stumps, beside scikit-learn's. Both run on one core."""

from collections.abc import Iterator
from functools import partial

from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier

from benchmarks.harness import Comparison, best_seconds
from models.core.jit import load_kernels
from models.families.adaboost import AdaBoost

#: Rows, columns and classes.
SHAPES = ((1_000, 10, 2), (50_000, 20, 2), (2_000, 500, 2), (10_000, 30, 10))


def run(quick: bool) -> Iterator[Comparison]:
    load_kernels()
    for rows, columns, classes in SHAPES[: 1 if quick else None]:
        data = make_classification(
            rows, columns, n_informative=8, n_classes=classes, random_state=3
        )
        yield Comparison(
            f"AdaBoost fit, {rows:,} x {columns}, {classes} classes",
            best_seconds(partial(AdaBoost().fit, *data)),
            "scikit-learn",
            best_seconds(partial(AdaBoostClassifier().fit, *data), 1),
            target=10,
        )
