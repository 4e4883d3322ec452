"""A fit and its five-fold report for each statistical family, beside scikit-learn's.

Our time covers the whole plan: finding copied rows, six fits, the summary, the checks and the
report. scikit-learn's covers `fit`, `cross_val_predict` and `roc_curve`, in the fastest of its
solvers, with the folds one after another and on threads. Both may use every core.
The real tables of `many_classes.py` follow.
"""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import many_classes
from benchmarks.harness import Comparison, best_seconds
from models.catalog import FAMILIES
from models.core.jit import load_kernels
from models.data.table import Column, Table
from models.family import Family
from models.reports.report import build_report
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from models.training.rows import LabelledRows

CORES = os.cpu_count() or 1
#: Solvers are tried on this share of the rows. That ranks them only roughly, so all that come
#: within this factor of the fastest are timed on every row.
TRIAL_SHARE, TRIAL_FACTOR = 0.1, 2
LEVELS = 12


@dataclass(frozen=True)
class Data:
    """`shared` is how strongly five hidden factors tie the numbers to each other."""

    rows: int
    numbers: int
    classes: int = 2
    categories: int = 0
    shared: float = 0.5

    def __str__(self) -> str:
        kind = "mixed" if self.categories else "correlated" if self.shared else "independent"
        return f"{self.rows:,} x {self.numbers + self.categories} {kind}, {self.classes} classes"

    def generate(self, scale: float) -> LabelledRows:
        rng, rows = np.random.default_rng(0), int(self.rows * scale)
        values = rng.normal(size=(rows, self.numbers))
        values += rng.normal(size=(rows, 5)) @ rng.normal(0, self.shared, (5, self.numbers))
        scores = values @ rng.normal(0, self.numbers**-0.5, (self.numbers, self.classes))
        columns = [Column(f"x{position}") for position in range(self.numbers)]
        shares = 1 / np.arange(1, LEVELS + 1) ** 2
        codes = rng.choice(LEVELS, (rows, self.categories), p=shares / shares.sum())
        for position in range(self.categories):
            scores += rng.normal(0, 0.5, (LEVELS, self.classes))[codes[:, position]]
            columns.append(Column(f"c{position}", "category", tuple(map(str, range(LEVELS)))))
        target = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        table = Table(tuple(columns), np.hstack([values, codes]))
        classes = tuple(map(str, range(self.classes)))
        return LabelledRows(table, target, classes, 1 if self.classes == 2 else None)


def logistic_peers(data: Data) -> dict[str, BaseEstimator]:
    """At scikit-learn's default tolerance, which stops far short of ours."""
    peers = {s: LogisticRegression(C=np.inf, solver=s) for s in ("lbfgs", "newton-cholesky")}
    if not data.categories:
        return peers
    encoder = make_column_transformer(
        (StandardScaler(), slice(0, data.numbers)),
        remainder=OneHotEncoder(drop="first", handle_unknown="ignore"),
    )
    return {solver: make_pipeline(encoder, peer) for solver, peer in peers.items()}


def cases() -> Iterator[tuple[Family, Data, dict[str, BaseEstimator]]]:
    """Each family, its data, and scikit-learn's solvers for it."""
    large = Data(1_000_000, 20)
    for data in (
        large,
        Data(1_000_000, 20, shared=0),
        Data(32_000, 6, categories=8),
        Data(100_000, 20, classes=10),
        Data(40_000, 500),
    ):
        yield FAMILIES["logistic"](), data, logistic_peers(data)
    lda = {solver: LinearDiscriminantAnalysis(solver=solver) for solver in ("svd", "lsqr", "eigen")}
    yield FAMILIES["lda"](), large, lda
    qda = {solver: QuadraticDiscriminantAnalysis(solver=solver) for solver in ("svd", "eigen")}
    yield FAMILIES["qda"](), large, qda
    # scikit-learn has no RDA. Its nearest is QDA with a fixed shrinkage, where ours tunes two.
    shrunk = {"shrunk QDA": QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.1)}
    yield FAMILIES["rda"](), large, shrunk
    yield FAMILIES["naive_bayes"](), large, {"GaussianNB": GaussianNB()}


def train_with_oddsmith(family: Family, rows: LabelledRows, threads: int = CORES) -> None:
    outcome = Plan(rows, Recipe(family), Evaluation(method="cross_validation")).run(threads)
    assert outcome.held_out is not None
    build_report(outcome.held_out, outcome.threshold)


def train_with_scikit_learn(estimator: BaseEstimator, rows: LabelledRows, jobs: int) -> None:
    values, target = rows.table.values, rows.target
    with warnings.catch_warnings(action="ignore"), parallel_config("threading", n_jobs=jobs):
        clone(estimator).fit(values, target)
        with threadpool_limits(max(1, CORES // jobs)):
            held_out = cross_val_predict(estimator, values, target, method="predict_proba")
    for k in range(len(rows.classes)) if rows.positive is None else [rows.positive]:
        roc_curve(target == k, held_out[:, k])


def fastest_peer(peers: dict[str, BaseEstimator], rows: LabelledRows) -> tuple[str, float]:
    def seconds(setup: tuple[str, int], on: LabelledRows) -> float:
        return best_seconds(partial(train_with_scikit_learn, peers[setup[0]], on, setup[1]), 1)

    few = rows.take(np.arange(max(int(len(rows) * TRIAL_SHARE), min(len(rows), 2000))))
    trials = {setup: seconds(setup, few) for setup in product(peers, {1, CORES})}
    limit = TRIAL_FACTOR * min(trials.values())
    finals = {setup: seconds(setup, rows) for setup, time in trials.items() if time <= limit}
    best = min(finals, key=finals.__getitem__)
    return best[0], min(finals[best], seconds(best, rows))


def run(quick: bool) -> Iterator[Comparison]:
    load_kernels()
    scale, repeats = (0.02, 1) if quick else (1.0, 2)
    for family, data, peers in cases():
        rows = data.generate(scale)
        solver, theirs = fastest_peer(peers, rows)
        yield Comparison(
            f"{family.name}: fit and 5-fold report, {replace(data, rows=len(rows))}",
            best_seconds(partial(train_with_oddsmith, family, rows), repeats),
            f"scikit-learn ({solver})",
            theirs,
        )
    yield from many_classes.compare(quick)
