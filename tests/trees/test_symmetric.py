"""Symmetric trees, which many rows take a level at a time."""

import numpy as np
import pytest

from models.data.table import UNKNOWN, Column, Features
from models.trees.nodes import Trees
from models.trees.scoring import symmetric
from models.trees.scoring.scorer import TreeScorer
from tests.support.foreign_trees import tree_from_nodes

LEVELS = 100
COLUMNS = (Column("level", "category", tuple(map(str, range(LEVELS)))), Column("x"), Column("y"))


def random_rows(random, count=600):
    values = np.column_stack([random.integers(LEVELS, size=count), random.normal(size=(count, 2))])
    values[::3] = values[::3].round(1)  # Some lie on thresholds.
    values[random.random(values.shape) < 0.1] = np.nan
    return values


def random_tree(random, depth, outputs, values):
    """The tree, and by plain NumPy the leaf that each row reaches."""
    columns, thresholds = random.integers(3, size=depth + 1), random.normal(size=depth + 1).round(1)
    missing_left, sets = random.random(depth + 1) < 0.5, random.random((depth + 1, LEVELS)) < 0.5
    reached = np.zeros(len(values), int)
    for level in range(depth):
        cells = values[:, columns[level]]
        is_in_set = sets[level, np.nan_to_num(values[:, 0]).astype(int)]
        goes_left = cells <= thresholds[level] if columns[level] else is_in_set
        reached = 2 * reached + 2 - np.where(np.isnan(cells), missing_left[level], goes_left)
    nodes = np.arange(2 ** (depth + 1) - 1)
    levels, leaves = np.log2(nodes + 1).astype(int), random.normal(size=(len(nodes), outputs))
    tree = tree_from_nodes(
        left=np.where(levels < depth, 2 * nodes + 1, 0),
        right=2 * nodes + 2,
        columns=columns[levels],
        thresholds=thresholds[levels],
        missing_left=missing_left[levels],
        values=leaves,
        covers=np.ones(len(nodes)),
        is_category=columns[levels] == 0,
        left_levels=sets[levels],
    )
    return tree, leaves[reached]


def served(trees, outputs):
    scorer = TreeScorer(trees, np.zeros(outputs), divisor=4.0)
    scorer.check(Features(COLUMNS, np.empty((0, 3))), outputs)
    return scorer


@pytest.mark.parametrize(
    ("depths", "outputs"), [([0, 1, 2, 3, 4, 7] * 6, 1), ([5, 0, 6], 3), ([12] * 17, 1)]
)
@pytest.mark.parametrize("plane_ranks", [3, symmetric._PLANE_RANKS])
def test_many_rows_get_the_sum_of_their_leaves(depths, outputs, plane_ranks, monkeypatch):
    random = np.random.default_rng(len(depths))
    values = random_rows(random)
    made = [random_tree(random, depth, outputs, values) for depth in depths]
    trees, leaves = zip(*made, strict=True)
    scorer, features = served(Trees.join(trees), outputs), Features(COLUMNS, values)
    with monkeypatch.context() as patch:  # The kernel is compiled with the true constant.
        patch.setattr(symmetric, "_PLANE_RANKS", plane_ranks)
        assert scorer._symmetric
    np.testing.assert_array_equal(scorer.predict(features), sum(leaves) / 4)

    values[::7, 0] = UNKNOWN
    alone = [scorer.predict(features.take([row]))[0] for row in range(50)]
    np.testing.assert_array_equal(scorer.predict(features)[:50], alone)


def test_trees_that_are_worth_nothing():
    random = np.random.default_rng(0)
    values = random_rows(random)
    tree = random_tree(random, 2, 1, values)[0].with_leaf_values(np.zeros((4, 1)))
    assert not served(tree, 1).predict(Features(COLUMNS, values)).any()


def test_a_full_tree_with_two_splits_on_a_level_is_walked():
    tree = tree_from_nodes(
        left=np.array([1, 3, 5, 0, 0, 0, 0]),
        right=np.array([2, 4, 6, 0, 0, 0, 0]),
        columns=np.ones(7),
        thresholds=np.array([2.0, 1, 3, 0, 0, 0, 0]),
        missing_left=np.ones(7),
        values=4 * np.arange(7.0)[:, None],
        covers=np.ones(7),
    )
    values = np.tile([[0, 1, 0], [0, 2, 0], [0, 3, 0], [0, 4.0, 0]], (50, 1))
    assert served(tree, 1).predict(Features(COLUMNS, values))[:, 0].tolist() == [3, 4, 5, 6] * 50
