"""The scorer: converted trees, unknown cells, explanations and damaged arrays."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn.datasets import load_diabetes, load_digits, make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

from models.core import stored
from models.core.errors import DamagedArtifact
from models.data.table import UNKNOWN, Column, Features
from models.families.adaboost import AdaBoost
from models.families.gradient_boosting import GradientBoosting
from models.families.random_forest import RandomForest
from models.family import Context
from models.trees.nodes import Trees
from models.trees.scoring import walker
from models.trees.scoring.scorer import TreeScorer
from tests.support.foreign_trees import tree_from_nodes, tree_from_sklearn


def converted(forest, outputs):
    trees = Trees.join([tree_from_sklearn(tree) for tree in forest.estimators_])
    return TreeScorer(trees, np.zeros(outputs), divisor=len(trees))


def boosted(classes):
    X, y = make_classification(300, 6, n_informative=4, n_classes=classes, random_state=0)
    peer = GradientBoostingClassifier(n_estimators=8, init="zero", random_state=0).fit(X, y)
    outputs, trees = peer.estimators_.shape[1], []
    for (_, output), estimator in np.ndenumerate(peer.estimators_):
        tree = tree_from_sklearn(estimator)
        trees.append(tree.with_leaf_values(0.1 * tree.leaf_values(1) * np.eye(outputs)[output]))
    link = "logistic" if classes == 2 else "softmax"
    scorer = TreeScorer(Trees.join(trees), np.zeros(outputs), link)
    return scorer, Features.from_numbers(X), peer.predict_proba(X)


@pytest.fixture
def by_hand():
    """Levels 0 and 200 weigh 1 and give 10. The rest give 20 (weight 1) or, if x > 5, 50 (2)."""
    left_levels = np.zeros((5, 250), bool)
    left_levels[0, [0, 200]] = True
    tree = tree_from_nodes(
        left=np.array([1, 0, 3, 0, 0]),
        right=np.array([2, 0, 4, 0, 0]),
        columns=np.array([0, 0, 1, 0, 0]),
        thresholds=np.array([0, 0, 5.0, 0, 0]),
        missing_left=np.array([True, False, False, False, False]),
        values=np.array([[0], [10.0], [0], [20], [50]]),
        covers=np.array([4, 1, 3, 1, 2]),
        is_category=np.array([True, False, False, False, False]),
        left_levels=left_levels,
    )
    columns = (Column("level", "category", tuple(map(str, range(250)))), Column("x"))
    return TreeScorer(tree, np.zeros(1)), lambda *rows: Features(columns, np.array(rows, float))


@pytest.mark.parametrize("leaf", [1, 7])
def test_a_converted_forest_gives_scikit_learns_probabilities(leaf):
    rng = np.random.default_rng(0)
    X, y = make_classification(4000, 6, flip_y=0.2, random_state=0)
    X[:, 1] = X[:, 1] * 1000 + 1.7e9
    X[rng.random(X.shape) < 0.05] = np.nan
    peer = RandomForestClassifier(30, min_samples_leaf=leaf, random_state=0).fit(X[:3000], y[:3000])
    predicted = converted(peer, 2).predict(Features.from_numbers(X))
    np.testing.assert_allclose(predicted, peer.predict_proba(X), atol=1e-14)


def test_converted_forests_of_many_classes_and_of_values():
    X, y = load_digits(return_X_y=True)
    peer = RandomForestClassifier(10, max_depth=6, random_state=0).fit(X, y)
    on_thresholds = X + 0.5
    predicted = converted(peer, 10).predict(Features.from_numbers(on_thresholds))
    np.testing.assert_allclose(predicted, peer.predict_proba(on_thresholds), atol=1e-14)

    X, y = load_diabetes(return_X_y=True)
    peer = RandomForestRegressor(10, random_state=0).fit(X, y)
    predicted = converted(peer, 1).predict(Features.from_numbers(X))
    np.testing.assert_allclose(predicted[:, 0], peer.predict(X), rtol=1e-14)


@pytest.mark.parametrize("classes", [2, 4])
def test_boosted_trees_give_scikit_learns_probabilities_and_explain_their_log_odds(classes):
    scorer, features, expected = boosted(classes)
    np.testing.assert_allclose(scorer.predict(features), expected, atol=1e-12)

    explained = np.arange(len(features)) % classes
    parts = scorer.explain(features, explained, tuple("abcd"[:classes]))
    log_odds = logit(expected[np.arange(len(features)), explained])
    assert parts.scale == "log_odds"
    np.testing.assert_allclose(parts.base + parts.contributions.sum(axis=1), log_odds, atol=1e-9)


def test_boosted_trees_that_vote_for_several_classes_explain_each(mixed):
    sample, features = mixed(5), mixed(rows=50, seed=1).features
    scorer = AdaBoost(n_estimators=6, max_depth=2).learn(sample, Context()).scorer
    explained = np.arange(50) % 5
    parts = scorer.explain(features, explained, sample.classes)
    log_odds = logit(scorer.predict(features)[np.arange(50), explained])
    np.testing.assert_allclose(parts.base + parts.contributions.sum(axis=1), log_odds, atol=1e-9)
    np.testing.assert_allclose([sum(row["votes"].values()) for row in parts.details], 6)


def test_sets_thresholds_and_missing_sides(by_hand):
    scorer, rows = by_hand
    every_level = rows(*[(level, 9) for level in range(250)])
    assert np.flatnonzero(scorer.predict(every_level) != 50).tolist() == [0, 200]
    cases = rows((np.nan, 9), (1, 5), (1, np.nextafter(5, 6)), (249, np.nan), (1, -1e300))
    assert scorer.predict(cases)[:, 0].tolist() == [10, 20, 50, 50, 20]


def test_an_unknown_level_gets_the_training_average_of_both_sides(by_hand):
    scorer, rows = by_hand
    predicted = scorer.predict(rows((UNKNOWN, 0), (0, 0), (UNKNOWN, 9)))
    assert predicted[:, 0].tolist() == [(10 + 3 * 20) / 4, 10, (10 + 3 * 50) / 4]


def test_shapley_values_worked_by_hand(by_hand):
    """Knowing only x = 9 gives 40; only the level, 10 or 40; and neither, 32.5."""
    scorer, rows = by_hand
    parts = scorer.explain(rows((0, 9), (1, 9), (UNKNOWN, 9)), np.zeros(3, int), ())
    assert parts.scale == "value"
    np.testing.assert_allclose(parts.base, 32.5)
    expected = [[-26.25, 3.75], [8.75, 8.75], [0, 7.5]]
    np.testing.assert_allclose(parts.contributions, expected, atol=1e-12)


@pytest.mark.parametrize("vote", ["soft", "hard"])
def test_a_forests_explanation_adds_up_from_one_base_and_counts_votes(mixed, vote):
    sample, features = mixed(3), mixed(rows=200, seed=1).features
    features.values[::7, 2], features.values[::5, 1] = UNKNOWN, np.nan
    forest = RandomForest(n_estimators=20, min_samples_leaf=4, vote=vote)
    scorer = forest.learn(sample, Context()).scorer
    predicted = scorer.predict(features)

    parts = scorer.explain(features, np.full(200, 2), sample.classes)

    np.testing.assert_allclose(
        parts.contributions.sum(axis=1) + parts.base[0], predicted[:, 2], atol=1e-12
    )
    assert parts.base[0] == pytest.approx(1 / 3, abs=0.03)
    votes = np.array([list(row["votes"].values()) for row in parts.details])
    np.testing.assert_allclose(votes.sum(axis=1), 20)
    assert np.allclose(votes / 20, predicted) == (vote == "hard")


@pytest.mark.parametrize(
    ("family", "classes"),
    [
        *[(RandomForest(n_estimators=12, min_samples_leaf=2), classes) for classes in (0, 2, 5)],
        (RandomForest(n_estimators=12, max_depth=4), 0),
        *[(GradientBoosting(n_estimators=6), classes) for classes in (2, 5)],
        (AdaBoost(n_estimators=6, max_depth=2), 2),
    ],
)
def test_a_row_gets_one_answer_however_it_is_scored(mixed, family, classes, monkeypatch):
    features = mixed(rows=9000, seed=1).features
    features.values[::50, 4] = UNKNOWN
    scorer = family.learn(mixed(classes), Context()).scorer
    monkeypatch.setattr(walker, "PASSING_NODES", 2000)
    in_passing = scorer.predict(features)

    loaded = stored.load(stored.dump(scorer))
    loaded.check(features, classes or 1)
    np.testing.assert_array_equal(loaded.predict(features), in_passing)
    alone = [loaded.predict(features.take([row]))[0] for row in range(120)]
    np.testing.assert_array_equal(alone, in_passing[:120])
    assert loaded.predict(features.take([])).shape == (0, classes or 1)

    monkeypatch.setattr(walker, "HALVES", (np.int64, np.int64))
    np.testing.assert_array_equal(replace(scorer).predict(features), in_passing)


def test_storing_a_forest_does_not_unpack_all_of_it(mixed, monkeypatch):
    sample = mixed(rows=4000)
    sample = replace(sample, features=Features.from_numbers(sample.features.values[:, :2].round(1)))
    scorer = RandomForest().learn(sample, Context()).scorer
    blank = Features.from_numbers(np.full((4, 2), np.nan))
    monkeypatch.setattr(walker, "PASSING_NODES", 2000)
    replace(scorer).predict(blank)  # Loads the kernels.

    tracemalloc.start()
    for _ in ("drift baseline", "artifact's probe"):
        scorer.predict(blank)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 8 * len(scorer.trees.nodes)


def changed(array, position, value):
    array = array.copy()
    array[position] = value
    return array


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("nodes", lambda a: changed(a, 0, 30_000)),
        ("nodes", lambda a: changed(a, -1, -30_000)),
        ("nodes", lambda a: changed(a, 0, -1)),
        ("nodes", lambda a: changed(a, -1, 0)),
        ("nodes", lambda a: a[::-1].copy()),
        ("nodes", lambda a: a.astype(float)),
        ("starts", lambda a: changed(a, 1, a[1] + 2)),
        ("starts", lambda a: changed(a, -1, a[-1] + 2)),
        ("covers", lambda a: a[1:]),
        ("covers", lambda a: changed(a, 0, 0)),
        ("splits", lambda a: changed(a, (0, 0), 99 << 3)),
        ("splits", lambda a: changed(a, (0, 0), -8)),
        ("splits", lambda a: changed(a, (0, 0), a[0, 0] ^ 4)),
        ("splits", lambda a: a[:, :1].copy()),
        ("leaf_starts", lambda a: changed(a, 1, 10**6)),
        ("outputs", lambda a: changed(a, 0, 3)),
        ("amounts", lambda a: changed(a, 0, np.nan)),
    ],
)
def test_damaged_arrays_are_refused(mixed, field, damage):
    sample = mixed(3, rows=200)
    forest = RandomForest(n_estimators=3).learn(sample, Context()).scorer
    scorer, features = forest.scorer, forest.derivation.apply(sample.features)
    scorer.check(features, 3)
    trees = replace(scorer.trees, **{field: damage(getattr(scorer.trees, field))})
    with pytest.raises(DamagedArtifact):
        replace(scorer, trees=trees).check(features, 3)
