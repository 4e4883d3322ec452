"""Shapley values, beside a sum over every set of columns."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
import shap
from numpy.testing import assert_allclose
from scipy.special import logit, softmax
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

from models.data.table import UNKNOWN, Features
from models.families.adaboost import AdaBoost
from models.families.gradient_boosting import GradientBoosting
from models.families.random_forest import RandomForest
from models.families.tree import Tree
from models.family import Context
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, MISSING_RIGHT, Trees
from models.trees.scoring import scorer as scoring
from models.trees.scoring.scorer import TreeScorer
from tests.support.foreign_trees import tree_from_nodes, tree_from_sklearn


def goes_right(split, value):
    """None where training never saw such a cell."""
    head, *words = split.tolist()
    if np.isnan(value) and head & MISSING_AVERAGED:
        return None
    if not head & IS_CATEGORY:
        return bool(head & MISSING_RIGHT) if np.isnan(value) else value > split[1:2].view(float)[0]
    if value == UNKNOWN:
        return None
    word, bit = divmod(0 if np.isnan(value) else int(value) + 1, 64)
    return word < len(words) and bool(words[word] >> bit & 1)


def expected_scores(scorer, row, known):
    """The scores when only these columns are known, and other splits follow the training rows."""
    trees, leaves = scorer.trees, scorer.trees.leaf_values(len(scorer.base))
    nodes, covers = iter(trees.nodes.tolist()), iter(trees.covers.tolist())

    def subtree():
        if (node := next(nodes)) < 0:
            return leaves[~node], next(covers)
        (left, left_weight), (right, right_weight) = subtree(), subtree()
        column, weight = trees.splits[node, 0] >> COLUMN_SHIFT, left_weight + right_weight
        side = goes_right(trees.splits[node], row[column]) if column in known else None
        share = right_weight / weight if side is None else float(side)
        return left * (1 - share) + right * share, weight

    return scorer.base + sum(subtree()[0] for _ in range(len(trees))) / scorer.divisor


def by_definition(scorer, row, columns):
    """The base of each score, and its Shapley values, of shape (n_columns, n_scores)."""
    n = len(columns)
    sets = [frozenset(each) for size in range(n + 1) for each in combinations(columns, size)]
    worth = {known: expected_scores(scorer, row, known) for known in sets}
    shares = [
        sum((worth[s | {j}] - worth[s]) / (n * comb(n - 1, len(s))) for s in sets if j not in s)
        for j in columns
    ]
    return worth[frozenset()], np.array(shares)


@pytest.mark.parametrize(
    ("family", "classes"),
    [
        (Tree(), 2),
        *[(RandomForest(n_estimators=3, min_samples_leaf=5), classes) for classes in (0, 2, 4)],
        (RandomForest(n_estimators=3, max_depth=4, vote="hard"), 3),
        *[(GradientBoosting(n_estimators=5, max_leaves=12), classes) for classes in (0, 2, 3)],
        *[(AdaBoost(n_estimators=5, max_depth=2), classes) for classes in (2, 3)],
    ],
)
def test_contributions_are_shapley_values(mixed, family, classes, monkeypatch):
    monkeypatch.setattr(scoring, "_PAYOFFS", 100)
    sample, features = mixed(classes, rows=400), mixed(rows=4, seed=1).features
    # A boosted model would derive so many columns from the others that their sets take too long.
    if isinstance(family, GradientBoosting):
        sample.features.values[:, 3:] = 0
    features.values[1, [0, 3]], features.values[2, 2] = np.nan, UNKNOWN
    scorer = family.learn(sample, Context()).scorer
    while not isinstance(scorer, TreeScorer):
        if hasattr(scorer, "derivation"):
            features, scorer = scorer.derivation.apply(features), scorer.scorer
        else:
            scorer = scorer.inner
    used = np.unique(scorer.trees.splits[:, 0] >> COLUMN_SHIFT).tolist()
    explained = np.arange(4) % (classes or 1)

    parts = scorer.explain(features, explained, sample.classes)

    assert not np.delete(parts.contributions, used, axis=1).any()
    for row, own in enumerate(explained):
        base, shares = by_definition(scorer, features.values[row], used)
        contrast = np.eye(len(base))[own] if scorer.link != "logistic" else np.array([2 * own - 1])
        if scorer.link == "softmax":
            contrast -= softmax(np.where(contrast, -np.inf, base + shares.sum(axis=0)))
        else:
            assert parts.base[row] == pytest.approx(base @ contrast, abs=1e-12)
        # Scoring rounds the shares by which it averages to float32.
        assert_allclose(
            parts.contributions[row, used], shares @ contrast, atol=1e-7 if row == 2 else 1e-12
        )
    predicted = scorer.predict(features)[np.arange(4), explained]
    predicted = predicted if scorer.link == "identity" else logit(predicted)
    assert_allclose(parts.base + parts.contributions.sum(axis=1), predicted, atol=1e-9)


def chain(depth, leaf_weight=1.0):
    """Gives 1 if each of `depth` columns is above 0, and else 0. Every left child is a leaf."""
    nodes = np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    halves = 2.0 ** -((nodes + 1) // 2)
    return tree_from_nodes(
        left=np.where(is_split, nodes + 1, 0),
        right=np.where(is_split, nodes + 2, 0),
        columns=nodes // 2,
        thresholds=np.zeros(len(nodes)),
        missing_left=np.ones(len(nodes), bool),
        values=(nodes == 2 * depth)[:, None] * 1.0,
        covers=np.where(nodes % 2, halves * leaf_weight, halves),
    )


@pytest.mark.parametrize("depth", [0, 1, 16, 17, 33, 90])
def test_any_depth_is_exact(depth):
    """Each split halves the rows, so the columns are alike and share the answer equally."""
    scorer = TreeScorer(Trees.join([chain(depth)]), np.zeros(1))
    parts = scorer.explain(Features.from_numbers(np.ones((1, 90))), np.zeros(1, int), ())
    assert parts.base[0] == pytest.approx(2.0**-depth)
    assert_allclose(parts.contributions[0, :depth], (1 - 2.0**-depth) / max(depth, 1), rtol=1e-11)


def test_a_leaf_that_almost_no_row_reached_is_explained():
    scorer = TreeScorer(Trees.join([chain(3, leaf_weight=0)]), np.zeros(1))
    parts = scorer.explain(Features.from_numbers(np.array([[1.0, -1, -1]])), np.zeros(1, int), ())
    assert_allclose(parts.contributions, [[0, -0.5, -0.5]], atol=1e-12)


def test_a_row_that_is_unknown_throughout_still_adds_up(mixed):
    sample, features = mixed(), mixed(rows=2, seed=1).features
    features.values[:, 1], features.values[:, 2:] = np.nan, UNKNOWN
    scorer = RandomForest(n_estimators=3).learn(sample, Context()).scorer
    parts = scorer.explain(features, np.ones(2, int), sample.classes)
    total = parts.base + parts.contributions.sum(axis=1)
    assert_allclose(total, scorer.predict(features)[:, 1], atol=1e-12)


def test_a_forest_with_gaps_gets_the_values_of_the_shap_package():
    X, y = load_digits(return_X_y=True)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    forest = RandomForestClassifier(4, random_state=0).fit(X[20:], y[20:])
    trees = Trees.join([tree_from_sklearn(tree) for tree in forest.estimators_])
    scorer, peer = TreeScorer(trees, np.zeros(10), divisor=4), shap.TreeExplainer(forest)
    parts = scorer.explain(Features.from_numbers(X[:20]), y[:20], tuple("0123456789"))
    expected = peer.shap_values(X[:20])[np.arange(20), :, y[:20]]
    assert_allclose(parts.contributions, expected, atol=1e-12)
    assert_allclose(parts.base, peer.expected_value[y[:20]], atol=1e-12)
