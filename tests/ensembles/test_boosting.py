from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    make_classification,
    make_friedman1,
)
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from models.data.table import Column, Features, Table
from models.families.adaboost import AdaBoost
from models.families.gradient_boosting import GradientBoosting
from models.family import Context, Sample
from models.trees.boosted import workspace
from tests.support.needs import shared_file

#: Nothing is drawn at random, so a tree can be worked out by hand.
PLAIN = {"subsample": 1, "max_features": "all", "max_bins": 255, "min_samples_leaf": 1, "l2": 1}
PEERS = {AdaBoost: AdaBoostClassifier, GradientBoosting: HistGradientBoostingClassifier}
#: scikit-learn 1.9.1's mean AUC on the same splits, where its fits are too slow to repeat.
RECORDED = {
    (AdaBoost, "adult"): 0.90431,
    (GradientBoosting, "adult"): 0.92563,
    (GradientBoosting, "digits"): 0.99965,
}
FILES = {
    "adult": ("income", ","),
    "bank_marketing": ("y", ";"),
    "default": ("default", ","),
    "german_credit": ("credit_risk", " "),
    "smarket": ("Direction", ","),
}


def numbers(values, target):
    return Sample(Features.from_numbers(values), target, tuple(map(str, np.unique(target))))


def load(name):
    """The rows as we take them, and one-hot coded for scikit-learn."""
    if name == "digits":
        values, target = load_digits(return_X_y=True)
        return numbers(values, target), values
    if name == "rare_tail":
        values = np.random.default_rng(0).lognormal(size=(40_000, 5))
        return numbers(values, (values[:, 2] > np.quantile(values[:, 2], 0.9995)) * 1), values
    target, separator = FILES[name]
    frame = pd.read_csv(shared_file(f"data/{name}.csv"), sep=separator, skipinitialspace=True)
    codes, classes = pd.factorize(frame.pop(target), sort=True)
    table = Table.from_cells(frame.to_dict("list"))
    sample = Sample(Features(table.columns, table.values), codes, tuple(map(str, classes)))
    return sample, pd.get_dummies(frame).to_numpy(float)


def auc(target, probabilities):
    scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return roc_auc_score(target, scores, multi_class="ovo")


@pytest.mark.parametrize("name", [*FILES, "digits", "rare_tail"])
@pytest.mark.parametrize("family", PEERS)
def test_held_out_auc_keeps_up_with_scikit_learn(family, name):
    sample, matrix = load(name)
    rows, target = np.arange(len(sample)), sample.target
    splits = [train_test_split(rows, stratify=target, random_state=seed) for seed in range(2)]

    def ours(seed, train, test):
        scorer = family().learn(sample.take(train), Context(seed)).scorer
        return auc(target[test], scorer.predict(sample.features.take(test)))

    def theirs(seed, train, test):
        with threadpool_limits(1):
            peer = PEERS[family](random_state=seed).fit(matrix[train], target[train])
            return auc(target[test], peer.predict_proba(matrix[test]))

    def mean_of(measure):
        return np.mean([measure(seed, *split) for seed, split in enumerate(splits)])

    assert mean_of(ours) > (RECORDED.get((family, name)) or mean_of(theirs)) - 0.003


def test_adaboost_finds_scikit_learns_errors_and_weights():
    values, target = load_iris(return_X_y=True)
    summary = AdaBoost(n_estimators=8).learn(numbers(values, target), Context()).summarize()
    theirs = AdaBoostClassifier(n_estimators=8, random_state=0).fit(values, target)
    learners = pd.DataFrame(summary["learners"])
    np.testing.assert_allclose(learners["error"], theirs.estimator_errors_, rtol=1e-9)
    np.testing.assert_allclose(learners["weight"], theirs.estimator_weights_, rtol=1e-9)


def test_adaboosts_served_probabilities_are_calibrated(api):
    values, target = make_classification(4000, 8, n_informative=5, flip_y=0.1, random_state=0)
    frame = pd.DataFrame(values).add_prefix("x")
    version = api.train(api.upload(frame[:3000].assign(y=target[:3000])), "y", "adaboost")
    reply = api.predict(version, frame[3000:].to_dict("records"))
    predicted = np.array([each["probabilities"]["1"] for each in reply["predictions"]])
    assert predicted.min() < 0.1
    assert predicted.max() > 0.9
    for half in (predicted < 0.5, predicted >= 0.5):
        assert predicted[half].mean() == pytest.approx(target[3000:][half].mean(), abs=0.05)


def test_adaboost_survives_missing_only_a_row_of_next_to_no_weight():
    values, target = np.arange(8.0)[:, None], [0, 0, 0, 0, 1, 1, 1, 0]
    model = AdaBoost(n_estimators=1, learning_rate=2).fit(values, target, [1] * 7 + [1e-200])
    assert model.predict(values).tolist() == [0] * 4 + [1] * 4


def test_one_round_of_gradient_boosting_is_a_newton_step():
    # From log-odds 0, each leaf has a gradient of 4 x 0.5 and a Hessian of 4 x 0.25 + 1.
    values, target = np.arange(8.0)[:, None], [0] * 4 + [1] * 4
    model = GradientBoosting(n_estimators=1, learning_rate=0.5, **PLAIN).fit(values, target)
    np.testing.assert_allclose(model.predict_proba([[7.0]])[0, 1], 1 / (1 + np.exp(-0.5)))


@pytest.mark.parametrize("columns", [3, 30])
def test_boosted_trees_are_the_same_with_and_without_subtraction(columns, monkeypatch):
    random = np.random.default_rng(0)
    values, target = make_classification(3000, columns, n_redundant=0, flip_y=0.3, random_state=0)
    values[:, 0] = random.permutation(8)[np.digitize(values[:, 0], np.linspace(-2, 2, 7))]
    values[random.random(values.shape) < 0.1] = np.nan
    sample = numbers(values, target)
    kinds = (Column("x0", "category", tuple("abcdefgh")), *sample.features.columns[1:])
    weights = random.lognormal(0, 3, len(target))
    sample = replace(sample, features=Features(kinds, values), weights=weights)

    def predictions(room):
        monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", room)
        fitted = GradientBoosting(n_estimators=8, max_depth=4, min_samples_leaf=40).learn(
            sample, Context()
        )
        return fitted.scorer.predict(sample.features)

    added_up = predictions(0)
    np.testing.assert_allclose(predictions(columns * 4000), added_up, atol=1e-9)
    np.testing.assert_allclose(predictions(2**26), added_up, atol=1e-9)


def test_a_boosted_tree_splits_as_scikit_learns_regression_tree_does():
    """The first round's Hessians are equal, so it is least squares on the labels."""
    values, target = make_classification(9000, 6, n_informative=4, flip_y=0.2, random_state=0)
    values = values.round(1)
    ours = GradientBoosting(n_estimators=1, max_depth=4, learning_rate=1, **PLAIN | {"l2": 0})
    ours.fit(values, target)
    leaves = DecisionTreeRegressor(max_depth=4, random_state=0).fit(values, target).apply(values)
    prior, counts = target.mean(), np.bincount(leaves).clip(1)
    steps = np.bincount(leaves, target - prior) / (counts * prior * (1 - prior))
    expected = expit(logit(prior) + steps[leaves])
    np.testing.assert_allclose(ours.predict_proba(values)[:, 1], expected, rtol=1e-8)


def regression(values, target, **options):
    sample = Sample(Features.from_numbers(values), target, ())
    return GradientBoosting(**options).learn(sample, Context())


def test_a_regression_is_scikit_learns_when_nothing_is_drawn():
    values, target = make_friedman1(2000, 5, noise=1, random_state=0)
    values = values.round(2)
    shared = {"n_estimators": 20, "min_samples_leaf": 30, "max_depth": 6}
    ours = regression(values, target, max_leaves=7, **PLAIN | shared | {"l2": 0})
    theirs = GradientBoostingRegressor(max_leaf_nodes=7, **shared).fit(values, target)
    predicted = ours.scorer.predict(Features.from_numbers(values))[:, 0]
    np.testing.assert_allclose(predicted, theirs.predict(values), rtol=1e-8)


def test_boosting_stops_soon_on_noise_and_late_on_a_signal():
    values, target = make_friedman1(1000, noise=1, random_state=0)
    assert regression(values, target[::-1].copy()).summarize()["trees"] < 20
    assert regression(values, target).summarize()["trees"] > 150


def test_each_tree_reads_only_its_share_of_the_rows_and_columns():
    values, target = make_friedman1(2000, random_state=0)
    options = {"n_estimators": 1, "subsample": 0.25, "max_features": 2, "min_samples_leaf": 25}
    fitted = regression(values, target, **options)
    covers = fitted.scorer.trees.covers
    assert int(covers.sum()) == pytest.approx(500, abs=60)
    assert covers.min() >= 25
    assert sum(each["importance"] > 0 for each in fitted.summarize()["importances"]) <= 2


def test_many_classes_share_one_tree_a_round():
    values, target = load_iris(return_X_y=True)
    stump = GradientBoosting(n_estimators=1, max_depth=1, learning_rate=1, **PLAIN)
    assert len(stump.fit(values, target).scorer_.trees) == 1
    # Setosa's leaf has 50 rows at p = 1/3, so each class has a Hessian of 50 x 2/9 + 1.
    steps = 50 * np.array([2, -1, -1]) / 3 / (100 / 9 + 1)
    np.testing.assert_allclose(stump.predict_proba(values[:1])[0], softmax(steps))


def test_a_boosted_split_finds_the_best_set_of_levels():
    levels = np.arange(600) % 6
    target = (np.arange(600) // 6 < np.array([10, 90, 20, 80, 5, 95])[levels]) * 1
    features = Features((Column("x", "category", tuple("abcdef")),), levels[:, None] * 1.0)
    stump = GradientBoosting(n_estimators=1, max_depth=1)
    scorer = stump.learn(Sample(features, target, ("no", "yes")), Context()).scorer
    assert (scorer.predict(features)[:6, 1] > 0.5).tolist() == [False, True] * 3


@pytest.mark.parametrize("family", PEERS)
def test_the_summary_follows_the_training_error_down(family):
    sample = numbers(*load_breast_cancer(return_X_y=True))
    fitted = family(n_estimators=30).learn(sample, Context())
    points = fitted.summarize()["error_curve"]["points"]
    missed = fitted.scorer.predict(sample.features).argmax(axis=1) != sample.target
    assert points[-1] == {"learners": 30, "error": pytest.approx(missed.mean())}
    assert points[0]["error"] > points[-1]["error"]
