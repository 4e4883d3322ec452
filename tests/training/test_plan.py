import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from models.core import stored
from models.core.errors import BadInput
from models.families.auto import Auto
from models.family import Cost, Family
from models.training import trials
from models.training.bias_variance import split_error
from models.training.cost import Work, shape_of
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from tests.training.making import auc, codes, family, plan, rows_of, shifted, train

FOREST = {"name": "random_forest", "n_estimators": 30}
YOUDEN = {"rule": "youden"}


@pytest.mark.parametrize("weighted", [False, True])
def test_cross_validation_equals_scikit_learns_on_the_same_folds(weighted):
    values, target = shifted()
    weights = np.random.default_rng(0).uniform(0.5, 3, len(target)) if weighted else None
    held_out = train(rows_of(values, target, weights=weights), "logistic").held_out
    expected = cross_val_predict(
        LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12),
        values,
        target,
        cv=PredefinedSplit(held_out.folds),
        method="predict_proba",
        params={"sample_weight": weights} if weighted else None,
    )
    np.testing.assert_allclose(held_out.predictions, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("logistic", {"threshold": YOUDEN}),
        ("lda", {"method": "bootstrap", "resamples": 4, "calibration": "isotonic"}),
        ("naive_bayes", {"method": "none"}),
        (FOREST, {"calibration": "sigmoid", "threshold": YOUDEN}),
        (FOREST, {"method": "cross_validation", "folds": 2}),
        ({"name": "random_forest", "n_estimators": 2}, {"method": "holdout"}),
        ({"name": "bagging", "estimator": {"name": "lda"}, "n_estimators": 7}, {}),
        ({"name": "auto", "candidates": [{"name": "lda"}, FOREST]}, {"calibration": "auto"}),
        ("auto", {"calibration": "auto", "threshold": YOUDEN}),
        ("gradient_boosting", {"method": "holdout"}),
    ],
)
def test_threads_and_workers_change_neither_the_model_nor_the_report(algorithm, options):
    rows = rows_of(*shifted(rows=200))

    def essence(outcome):
        report = outcome.held_out and stored.dump(outcome.held_out)
        explained = [outcome.summary.get(part) for part in ("importances", "effects")]
        return outcome.model.predict(rows.table).tolist(), outcome.threshold, report, explained

    alone = essence(train(rows, algorithm, **options))
    assert essence(plan(rows, algorithm, **options).run(threads=3)) == alone
    for count in (2, 7):
        parts = [plan(rows, algorithm, **options).run_part(i, count) for i in range(count)]
        sent = [stored.load(stored.dump(part)) for part in parts]
        assert essence(plan(rows, algorithm, **options).finish(sent)) == alone


@pytest.mark.parametrize("method", ["cross_validation", "leave_one_out"])
def test_nothing_learned_for_a_row_depends_on_its_own_fold(method):
    values, target = shifted(rows=40)
    values[::7, 1] = np.nan
    options = {"calibration": "isotonic", "threshold": YOUDEN, "method": method}
    algorithm = {"name": "lda", "stepwise": "wilks"}
    groups = np.arange(40) // 4
    before = train(rows_of(values, target, groups=groups), algorithm, **options).held_out
    values[1:4] *= -50
    after = train(rows_of(values, target, groups=groups), algorithm, **options).held_out
    assert (after.predictions[0] == before.predictions[0]).all()
    assert after.thresholds[0] == before.thresholds[0]
    assert (after.predictions[4:] != before.predictions[4:]).any()


@dataclass(kw_only=True, eq=False)
class Spy(Family):
    """Notes the first column of the rows that it is fitted on."""

    name: ClassVar[str] = "spy"
    complexity: ClassVar[int] = 1
    seen: list

    def learn(self, sample, context):
        self.seen.append(sample.features.values[:, 0])
        return family("naive_bayes").learn(sample, context)

    def cost(self, shape):
        return Cost(0, 0)


@pytest.mark.parametrize(("rare", "trials"), [(4000, 1), (2000, 5)])
def test_a_fold_with_ample_rows_of_the_rarer_class_tunes_on_one_trial(rare, trials):
    values = np.random.default_rng(0).normal(size=(10_000, 1))
    rows, spy = rows_of(values, np.arange(10_000) < rare), Spy(seen=[])
    Plan(rows, Recipe(Auto(candidates=[spy])), Evaluation(folds=4)).run()
    # A trial learns from three fifths: of a fold's 7,500 rows, or of the served model's 10,000.
    sizes = Counter(round(len(seen), -2) for seen in spy.seen)
    assert (sizes[4500], sizes[6000]) == (4 * trials, 5)


@pytest.mark.parametrize(("estimates", "by_size", "most"), [(1.5, 99, 1), (2.5, 99, 2), (99, 2, 2)])
def test_no_more_fits_run_at_once_than_memory_allows(estimates, by_size, most, monkeypatch):
    running, counts, learn = [], [], Spy.learn

    def slowly(*arguments):
        running.append(1)
        time.sleep(0.01)
        counts.append(len(running))
        running.pop()
        return learn(*arguments)

    rows, recipe = rows_of(*shifted()), Recipe(Auto(candidates=[Spy(seen=[]), Spy(seen=[])]))
    monkeypatch.setattr(Spy, "learn", slowly)
    monkeypatch.setattr(trials, "_SPARE_BYTES", (by_size - 1) * 300 * (4 * 4 * 8 + 200))
    memory = int(estimates * Work(recipe, Evaluation(), shape_of(rows)).cost.memory)
    Plan(rows, recipe, Evaluation(), memory=memory).run(threads=16)
    assert max(counts) == most


def test_regrown_folds_do_not_depend_on_the_threads():
    rows = rows_of(*shifted(rows=150, classes=3))
    alone, shared = (plan(rows, "auto").run(threads).held_out for threads in (1, 7))
    assert (alone.predictions == shared.predictions).all()


def test_time_ordered_folds_fit_only_on_the_past():
    values, target = shifted(rows=120)
    times = values[:, 0] = np.random.default_rng(0).permutation(120) // 2
    spy = Spy(seen=[])
    held_out = Plan(rows_of(values, target, times=times), Recipe(spy), Evaluation()).run().held_out
    assert [len(seen) for seen in spy.seen] == [20, 40, 60, 80, 100, 120]
    assert [seen.max() for seen in spy.seen] == [9, 19, 29, 39, 49, 59]
    assert (held_out.folds == times[times >= 10] // 10 - 1).all()


def test_a_later_copy_is_not_tested():
    values, target = shifted(rows=100)
    values[90:] = values[:10]
    rows = rows_of(values, target, times=np.arange(100))
    assert len(train(rows, "lda", method="holdout", fraction=0.3).held_out) == 20


def test_a_holdout_publishes_the_model_that_it_measured():
    rows = rows_of(*shifted())
    outcome = train(rows, "lda", method="holdout", fraction=0.2)
    assert len(outcome.held_out) == 60
    assert np.isin(outcome.held_out.predictions, outcome.model.predict(rows.table)).all()


def test_bias_and_variance_by_hand():
    rows = rows_of(np.zeros((2, 1)), np.array([1.0, 0.0]))
    fits = [
        (np.arange(2), np.array([[2.0], [1.0]]), 0.5),
        (np.arange(2), np.array([[4.0], [1.0]]), 0.5),
    ]
    # Row 0 misses by 1 and 3: error 5, variance 2. Row 1 misses by 1 twice: error 1, variance 0.
    assert split_error(rows, fits) == {
        "loss": "squared_error",
        "error": 3,
        "bias": 2,
        "variance": 1,
    }


def test_bagging_lowers_a_trees_variance_and_the_tree_gets_no_credit_for_it():
    rows = rows_of(*shifted(shift=1.5))
    tree, bagged = (
        train(rows, algorithm, method="bootstrap", resamples=12)
        for algorithm in (
            {"name": "tree", "min_samples_leaf": 1},
            {"name": "bagging", "n_estimators": 25, "vote": "hard"},
        )
    )
    one, many = (outcome.held_out.extras["bias_variance"] for outcome in (tree, bagged))
    assert many["variance"] < 0.75 * one["variance"]
    assert one["bias"] + one["variance"] == pytest.approx(one["error"])
    assert auc(tree) == pytest.approx(1 - one["error"], abs=0.05)


def test_small_classes_get_fewer_folds_or_a_warning():
    values, _ = shifted(rows=30)
    few = train(rows_of(values, np.arange(30) < 3), "lda")
    assert few.evaluation.folds == 3
    assert "fewer_folds" in codes(few)
    lone = train(rows_of(values, np.arange(30) < 1), "logistic", threshold=YOUDEN)
    assert len(lone.held_out) == 30
    assert "class_too_small" in codes(lone)


def test_rows_that_cannot_be_split_are_refused():
    rows = rows_of(*shifted(rows=20))
    for stuck in ({"groups": np.zeros(20, np.int64)}, {"times": np.zeros(20)}):
        with pytest.raises(BadInput) as refusal:
            train(replace(rows, **stuck), "lda")
        assert refusal.value.code == "cannot_split"


def test_progress_counts_every_fit():
    steps = []
    plan(rows_of(*shifted()), "lda").run(progress=lambda *step: steps.append(step))
    assert steps[0] == (0, 6, "fold 1 of 5")
    assert steps[-1] == (6, 6, "final fit")
