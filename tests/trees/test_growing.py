"""The grower and the `tree` family against scikit-learn's CART and exhaustive search."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from models.data.encoder import Encoder
from models.data.table import Features, Table
from models.families.random_forest import RandomForest
from models.families.tree import Tree
from models.family import Context, Sample
from models.trees.growing.bins import bin_features
from models.trees.growing.grower import Grower
from models.trees.scoring.scorer import TreeScorer


def numbers(values, target, classes=2, weights=None):
    features = Features.from_numbers(np.asarray(values, float).reshape(len(target), -1))
    return Sample(features, np.asarray(target), tuple(map(str, range(classes))), weights=weights)


def rules_of(cells, target, classes, **options):
    table = Table.from_cells(cells)
    sample = Sample(Encoder.learn(table).encode(table), np.array(target), classes)
    tree = Tree(**{"min_samples_leaf": 1} | options)
    return [rule["text"] for rule in tree.learn(sample, Context()).summarize()["rules"]]


@pytest.mark.parametrize("classes", [0, 2, 3, 20])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing", [False, True])
def test_a_tree_is_scikit_learns(classes, weighted, missing):
    rng = np.random.default_rng(1)
    if classes:
        X, y = make_classification(
            3000, 7, n_informative=7, n_redundant=0, n_classes=classes, flip_y=0.2, random_state=0
        )
    else:
        X, y = make_regression(3000, 7, noise=20, random_state=0)
    X = X.astype(np.float32).astype(float)
    if missing:
        X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.uniform(0.1, 3, 2000) if weighted else None
    options = {"max_depth": 4, "min_samples_leaf": 25}
    peer = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(random_state=0, **options)
    peer.fit(X[:2000], y[:2000], weights)
    expected = peer.predict_proba(X[2000:]) if classes else peer.predict(X[2000:])[:, None]

    fitted = Tree(**options).learn(numbers(X[:2000], y[:2000], classes, weights), Context())

    predicted = fitted.scorer.predict(Features.from_numbers(X[2000:]))
    np.testing.assert_allclose(predicted, expected, atol=1e-9)
    importances = {row["column"]: row["importance"] for row in fitted.summarize()["importances"]}
    found = [importances[f"x{column}"] for column in range(7)]
    np.testing.assert_allclose(found, peer.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("classes", [0, 2, 12])
def test_a_full_tree_sends_each_training_row_to_its_own_answer(mixed, classes):
    sample = mixed(classes, plain=True)
    predicted = Tree(min_samples_leaf=1).learn(sample, Context()).scorer.predict(sample.features)
    answers = predicted.argmax(axis=1) if classes else predicted[:, 0]
    np.testing.assert_array_equal(answers, sample.target)


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_the_scorer_finds_the_leaf_where_the_grower_put_each_row(mixed, classes):
    sample = mixed(classes)
    weights = np.random.default_rng(0).poisson(1, len(sample)).astype(float)
    grower = Grower(bin_features(sample.features), classes, min_samples_leaf=3, max_features=2)
    grown = grower.grow(sample.target, weights, seed=5, find_leaves=True)
    numbered = grown.tree.with_leaf_values(np.arange(len(grown.tree.covers))[:, None])

    reached = TreeScorer(numbered, np.zeros(1)).predict(sample.features)[:, 0]

    drawn = weights > 0
    np.testing.assert_array_equal(reached[drawn], grown.leaves[drawn])
    assert (grown.leaves[~drawn] == -1).all()
    assert np.bincount(grown.leaves[drawn]).min() >= 3
    np.testing.assert_array_equal(
        np.bincount(grown.leaves[drawn], weights[drawn]), grown.tree.covers
    )


@given(st.lists(st.tuples(st.sampled_from([*"abcde", None]), st.booleans()), min_size=2))
def test_a_stump_finds_the_best_set_of_levels(rows):
    levels = np.array([str(level) for level, _ in rows])
    target = np.array([label for _, label in rows], np.int64)
    table = Table.from_cells({"level": [level for level, _ in rows]}, {"level": "category"})
    sample = Sample(Encoder.learn(table).encode(table), target, ("no", "yes"))

    def squared_error(chosen):
        sides = [target[np.isin(levels, chosen) == side] for side in (True, False)]
        return sum(side.var() * len(side) for side in sides if len(side))

    sets = (s for size in range(4) for s in itertools.combinations(sorted(set(levels)), size))
    predicted = Tree(max_depth=1).learn(sample, Context()).scorer.predict(sample.features)
    assert ((predicted[:, 1] - target) ** 2).sum() == pytest.approx(min(map(squared_error, sets)))


@pytest.mark.parametrize(
    "pair",
    [
        (1_700_000_000, 1_700_000_001),
        (1.0, np.nextafter(1.0, 2)),
        (-1.7e308, 1.7e308),
        (-5e-324, 0.0),
        (1e308, 1.7e308),
    ],
)
def test_any_two_numbers_can_be_told_apart(pair):
    sample = numbers(pair, [0, 1])
    scorer = Tree(min_samples_leaf=1).learn(sample, Context()).scorer
    assert scorer.predict(sample.features).tolist() == [[1, 0], [0, 1]]


def test_a_split_that_gains_nothing_is_still_made():
    sample = numbers([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    scorer = Tree(min_samples_leaf=1).learn(sample, Context()).scorer
    assert scorer.predict(sample.features)[:, 1].tolist() == [0, 1, 1, 0]


def test_class_weights_change_a_leafs_shares():
    sample = numbers([7] * 4, [0, 0, 0, 1])
    for class_weight, share in [(None, 0.25), ("balanced", 0.5), ({"1": 9}, 0.75)]:
        scorer = Tree(class_weight=class_weight).learn(sample, Context()).scorer
        assert scorer.predict(sample.features)[0, 1] == pytest.approx(share)


def test_bins_keep_order_and_resolve_tails_and_gaps():
    rng = np.random.default_rng(0)
    column = np.sort(np.concatenate([rng.normal(size=70_000), rng.normal(60, 1, 30_123)]))
    codes = bin_features(Features.from_numbers(column[:, None])).by_column[0].astype(int)
    sizes = np.bincount(codes)[1:]
    assert (np.diff(codes) >= 0).all()
    assert codes[69_999] != codes[70_000]
    assert sizes[[0, 1, -2, -1]].tolist() == [1, 1, 1, 1]
    assert sizes[codes[-50] - 1] <= 25
    assert sizes.max() < 2 * len(column) / 255


def test_iris_reads_as_the_textbook_tree():
    X, y = load_iris(return_X_y=True)
    assert rules_of({"width": X[:, 3].tolist()}, y, ("s", "ve", "vi"), max_depth=2) == [
        "if width <= 0.8 then s",
        "if 0.8 < width <= 1.75 then ve",
        "if width > 1.75 then vi",
    ]


@pytest.mark.parametrize(
    ("cells", "target", "expected"),
    [
        ([*"abca"], [0, 1, 0, 0], ["if x in {a, c} then no", "if x = b then yes"]),
        (["a", "b", None], [0, 1, 1], ["if x = a then no", "if (x = b or is missing) then yes"]),
        ([1, 3, None], [0, 1, 0], ["if (x <= 2 or is missing) then no", "if x > 2 then yes"]),
        ([1, 3, None], [0, 1, 1], ["if x <= 2 then no", "if (x > 2 or is missing) then yes"]),
        ([1, 3, None], [0, 0, 1], ["if x is missing then yes", "if x is not missing then no"]),
        ([1, 1, 1], [1, 0, 1], ["always yes"]),
    ],
)
def test_rules_name_levels_and_missing_cells(cells, target, expected):
    assert rules_of({"x": cells}, target, ("no", "yes")) == expected


def test_a_large_tree_shows_only_its_largest_leaves(mixed):
    summary = Tree(min_samples_leaf=1).learn(mixed(0), Context()).summarize()
    assert (summary["leaves"], len(summary["rules"]), summary["rules_left_out"]) == (
        1500,
        500,
        1000,
    )


CELLS = st.sampled_from([np.nan, 0.0, -0.0, 1.0, -1.0, 5e-324, 1.7e9, 1.7e9 + 1, 1e300, -1e300])
WEIGHTS = st.sampled_from([0, 1e-200, 1e-9, 1, 3, 1e9, 1e200])


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS, st.integers(0, 2), WEIGHTS), min_size=1, max_size=40),
    st.sampled_from([0, 3]),
    st.integers(0, 3),
    st.sampled_from([Tree(), Tree(min_samples_leaf=3), RandomForest(n_estimators=4)]),
)
def test_extreme_cells_targets_and_weights_give_sound_answers(rows, classes, columns, family):
    table = np.array([*rows, (0, 0, 0, 0, 1)], float)
    labels = table[:, 3].astype(np.int64)
    target = labels if classes else np.array([0.1, -1e300, 1e300])[labels]
    features = Features.from_numbers(table[:, :columns])
    sample = Sample(features, target, tuple("abc"[:classes]), weights=table[:, 4].copy())

    fitted = family.learn(sample, Context(out_of_bag=True))

    fitted.scorer.check(features, sample.outputs)
    json.dumps(fitted.summarize(), allow_nan=False)
    predicted = fitted.scorer.predict(features)
    assert np.isfinite(predicted).all()
    if classes:
        np.testing.assert_allclose(predicted.sum(axis=1), 1)
        parts = fitted.scorer.explain(features, labels, sample.classes)
        explained = parts.base + parts.contributions.sum(axis=1)
        np.testing.assert_allclose(explained, predicted[np.arange(len(labels)), labels], atol=1e-12)
