"""The random forest: quality beside scikit-learn's, out-of-bag rows, weights and determinism."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

from models.core import stored
from models.core.errors import BadInput
from models.data.encoder import Encoder
from models.data.table import Features, Table
from models.families import random_forest
from models.families.bagging import Bagging
from models.families.random_forest import RandomForest
from models.family import Context, Sample
from models.trees import out_of_bag as scoring
from models.trees.bootstrap import Bootstrap
from models.trees.scoring.scorer import TreeScorer
from tests.support.needs import shared_file

BINARY = ("no", "yes")


def out_of_bag(sample, seed=0, **options):
    return RandomForest(**options).learn(sample, Context(seed, out_of_bag=True)).out_of_bag


def read(name, target, separator=","):
    path = shared_file(f"data/{name}.csv")
    frame = pd.read_csv(path, sep=separator, skipinitialspace=True, na_values="?")
    y = frame.pop(target).factorize(sort=True)[0].astype(np.int64)
    table = Table.from_cells(frame.to_dict("list"))
    return Sample(Encoder.learn(table).encode(table), y, BINARY)


# scikit-learn 1.9.1's out-of-bag AUC with 100 trees on one-hot columns, averaged over seeds 0 to 3:
# `RandomForestClassifier`, then `BaggingClassifier`. Fitting them here would take a minute.
@pytest.mark.parametrize(
    ("name", "target", "separator", "peers"),
    [
        ("bank_marketing", "y", ";", (0.9006, 0.9014)),
        ("german_credit", "credit_risk", " ", (0.7810, 0.7742)),
        ("default", "default", ",", (0.8649, 0.8575)),
        ("smarket", "Direction", ",", (1.0, 0.9994)),
    ],
)
def test_auc_on_real_tables_is_scikit_learns(name, target, separator, peers):
    sample = read(name, target, separator)
    for family, theirs in zip((RandomForest(), Bagging()), peers, strict=True):
        fits = (family.learn(sample, Context(seed, out_of_bag=True)) for seed in range(6))
        ours = [roc_auc_score(sample.target, fit.out_of_bag[:, 1]) for fit in fits]
        assert np.mean(ours) >= theirs - 0.003, family.name


def test_auc_on_the_census_is_scikit_learns():
    sample = read("adult", "income")
    # scikit-learn 1.9 scores 0.903 on one-hot columns, and takes too long to run here.
    assert roc_auc_score(sample.target, out_of_bag(sample)[:, 1]) >= 0.903 - 0.003


def test_auc_on_digits_is_scikit_learns():
    X, y = load_digits(return_X_y=True)
    ours = out_of_bag(Sample(Features.from_numbers(X), y, tuple("0123456789")))
    theirs = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_decision_function_
    ours, theirs = (roc_auc_score(y, scores, multi_class="ovo") for scores in (ours, theirs))
    assert ours >= theirs - 0.003


def test_regression_is_as_good_as_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    ours = out_of_bag(Sample(Features.from_numbers(X), y, ()), n_estimators=300)
    peer = RandomForestRegressor(300, max_features="sqrt", oob_score=True, random_state=0)
    assert r2_score(y, ours) >= peer.fit(X, y).oob_score_ - 0.015


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_class_in_a_far_tail_is_found(sign):
    X = np.random.default_rng(0).normal(size=(120_000, 4))
    y = (sign * X[:, 0] > np.quantile(sign * X[:, 0], 0.9995)).astype(np.int64)
    forest = RandomForest(n_estimators=30).fit(X[::2], y[::2])
    # The rule has no noise, so no forest can do better than 1.
    assert roc_auc_score(y[1::2], forest.predict_proba(X[1::2])[:, 1]) >= 0.997


@pytest.mark.parametrize(("classes", "vote"), [(0, "soft"), (2, "soft"), (4, "soft"), (3, "hard")])
def test_threads_and_shards_do_not_change_a_byte(mixed, classes, vote, monkeypatch):
    sample = mixed(classes, rows=21_000, plain=True)
    sample = replace(sample, weights=np.random.default_rng(0).uniform(0, 2, len(sample)))
    forest = RandomForest(n_estimators=20, max_depth=9, vote=vote)
    context = Context(3, out_of_bag=True)
    whole = forest.learn(sample, context)

    monkeypatch.setattr(scoring, "_CELLS_A_SHARE", 20_000)
    threaded = replace(context, threads=3)
    cuts = pairwise([0, 3, 4, 13, 20])
    shards = [forest.learn_shard(sample, threaded, range(*ends)) for ends in cuts]
    merged = forest.merge(sample, threaded, [stored.load(stored.dump(shard)) for shard in shards])

    for name, array in vars(whole.scorer.trees).items():
        np.testing.assert_array_equal(getattr(merged.scorer.trees, name), array, strict=True)
    assert merged.scorer.divisor == whole.scorer.divisor
    np.testing.assert_array_equal(merged.out_of_bag, whole.out_of_bag)
    assert merged.summarize() == whole.summarize()
    other = forest.learn(sample, Context(4)).scorer
    assert not np.array_equal(other.trees.nodes, whole.scorer.trees.nodes)


@pytest.mark.parametrize("fits_in_a_shard", [True, False])
def test_shards_score_their_own_out_of_bag_rows_if_the_sums_are_small(
    mixed, fits_in_a_shard, monkeypatch
):
    sample, forest = mixed(2, rows=300), RandomForest(n_estimators=10)
    context = Context(out_of_bag=True)
    whole = forest.learn(sample, context)

    monkeypatch.setattr(random_forest, "_TALLIED_CELLS", 599 + fits_in_a_shard)
    shards = [forest.learn_shard(sample, context, part) for part in (range(5), range(5, 10))]
    merged = forest.merge(sample, context, shards)

    assert [bool(tallies) for _, tallies in shards] == [fits_in_a_shard] * 2
    np.testing.assert_array_equal(merged.out_of_bag, whole.out_of_bag)


def test_out_of_bag_averages_the_trees_that_drew_none_of_a_rows_group(mixed):
    sample = replace(mixed(3, rows=300, plain=True), groups=np.arange(300) // 2 * 3)
    forest, context = RandomForest(n_estimators=9), Context(2, out_of_bag=True)
    bootstrap = Bootstrap(None, 300, 2, 9)
    totals, voters = np.zeros((300, 3)), np.zeros((300, 1))
    for member in range(9):
        (trees, _), _ = forest.learn_shard(sample, context, range(member, member + 1))
        left_out = np.repeat(bootstrap.draw(member).reshape(-1, 2).sum(axis=1) == 0, 2)
        totals[left_out] += TreeScorer(trees, np.zeros(3)).predict(sample.features)[left_out]
        voters[left_out] += 1

    fitted = forest.learn(sample, context)

    means, scorer = totals / np.where(voters, voters, np.nan), fitted.scorer
    np.testing.assert_allclose(fitted.out_of_bag, scorer.base + means * 9 / scorer.divisor)
    wrong = (totals.argmax(axis=1) != sample.target)[voters[:, 0] > 0]
    last = fitted.summarize()["error_curve"]["points"][-1]
    assert last == {"learners": 9, "error": pytest.approx(wrong.mean())}


def test_a_draw_gives_each_row_its_relative_weight():
    weights = np.repeat([0, 1.0, 4, 25], 500)
    bootstrap = Bootstrap(weights, 2000, 0, 200)
    draws = np.array([bootstrap.draw(member) for member in range(200)]).reshape(200, 4, 500)
    np.testing.assert_allclose(
        draws.mean(axis=(0, 2)), np.array([0, 1, 4, 25]) / 214**0.5, rtol=0.03
    )
    assert (draws[:, 3] == 0).mean() == pytest.approx(np.exp(-1), abs=0.01)


def test_class_weights_raise_the_rare_classs_sensitivity():
    X, y = make_classification(4000, 6, weights=[0.93], class_sep=0.6, random_state=0)
    sample = Sample(Features.from_numbers(X), y, BINARY)
    plain, balanced, heavy = (
        (out_of_bag(sample, class_weight=weight)[y == 1, 1] >= 0.5).mean()
        for weight in (None, "balanced", {"yes": 100})
    )
    assert plain + 0.03 < balanced < heavy


def test_importance_finds_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    y = (2 * X[:, 4] + X[:, 1] > 0).astype(np.int64)
    fitted = RandomForest().learn(Sample(Features.from_numbers(X), y, BINARY), Context())
    found = {row["column"]: row["importance"] for row in fitted.summarize()["importances"]}
    expected = RandomForestClassifier(random_state=0).fit(X, y).feature_importances_
    assert list(found)[:2] == ["x4", "x1"]
    np.testing.assert_allclose([found[f"x{i}"] for i in range(6)], expected, atol=0.02)


@pytest.mark.parametrize(
    ("option", "count"),
    [("sqrt", 7), ("log2", 5), ("all", 50), (1, 1), (1.0, 50), (0.1, 5), (0.001, 1), (99, 50)],
)
def test_max_features(option, count):
    sample = Sample(Features.from_numbers(np.eye(50)), np.arange(50) % 2, BINARY)
    fitted = RandomForest(n_estimators=1, max_features=option).learn(sample, Context())
    assert fitted.summarize()["columns_tried"] == count


def test_a_regression_cannot_vote(mixed):
    with pytest.raises(BadInput, match="vote"):
        RandomForest(vote="hard").learn(mixed(0), Context())


def test_a_forest_and_a_tree_through_http(api):
    rows = [
        {"size": n, "colour": "rgb"[n % 3], "kind": "big" if n >= 100 and n % 3 else "small"}
        for n in range(200)
    ]
    dataset = api.upload(rows)
    features = ["size", "colour"]
    tree = api.train(dataset, "kind", "tree", features=features)
    rules = api.read(f"{tree}/summary")["rules"]
    assert [r["conditions"] for r in rules if r["label"] == "big"] == [
        ["size > 99.5", "colour in {b, g}"]
    ]

    algorithm = {"name": "random_forest", "vote": "hard"}
    forest = api.train(dataset, "kind", algorithm, features=features)
    assert api.read(f"{forest}/report")["method"] == "out_of_bag"
    reply = api.predict(forest, [{"size": 150.5, "colour": "g"}], explain=True)
    (prediction,) = reply["predictions"]
    explanation, share = prediction["explanation"], prediction["probabilities"]["big"]
    assert prediction["label"] == "big"
    assert explanation["votes"]["big"] == round(100 * share)
    assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(share)
