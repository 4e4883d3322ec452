"""Importances from held-out rows, and partial dependence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LogisticRegression

from models import catalog
from models.data.table import Table
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from tests.training.making import family, rows_of, shifted, table_of, train


def logistic_rows(rows, slopes, seed=0, intercept=0.0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, len(slopes)))
    return values, (random.logistic(size=rows) < intercept + values @ slopes).astype(int)


def by_column(outcome, field="importance"):
    return {line["column"]: line[field] for line in outcome.summary["importances"]}


@pytest.mark.parametrize(("weighted", "intercept"), [(False, 0), (True, 0), (False, -4)])
def test_rises_agree_with_scikit_learns_permutation_importance(weighted, intercept):
    slopes = np.array([2, 1, 0.5, 0])
    values, target = logistic_rows(20_000, slopes, intercept=intercept)
    unseen, truth = logistic_rows(5_000, slopes, seed=1, intercept=intercept)
    weights = np.where(truth == 1, 5.0, 1.0) if weighted else None
    test = rows_of(unseen, truth, weights=weights)
    evaluation = Evaluation(method="dataset", dataset="test")
    outcome = Plan(rows_of(values, target), Recipe(family("logistic")), evaluation, test=test).run()

    peer = LogisticRegression(C=np.inf).fit(values, target)
    # Ours shuffles as if each row came as often as its weight says.
    copies = np.repeat(np.arange(len(truth)), 1 if weights is None else weights.astype(int))
    expected = permutation_importance(
        peer, unseen[copies], truth[copies], scoring="neg_log_loss", random_state=0
    ).importances_mean
    rises, shares = by_column(outcome, "rise"), by_column(outcome)
    assert list(rises) == ["x0", "x1", "x2", "x3"]
    np.testing.assert_allclose(list(rises.values()), expected, rtol=0.15, atol=0.01)
    np.testing.assert_allclose(list(shares.values()), expected / expected.sum(), atol=0.04)


@pytest.mark.parametrize(("rows", "tolerance"), [(80, 1e-6), (3_000, 0.03)])
def test_effects_agree_with_scikit_learns_partial_dependence(rows, tolerance):
    values, target = logistic_rows(rows, np.array([2, -1, 0.5]))
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(values, target)
    effects = train(rows_of(values, target), "logistic").summary["effects"]
    assert len(effects) == 3
    for effect in effects:
        at = int(effect["column"][1:])
        expected = partial_dependence(
            peer,
            values,
            [at],
            custom_values={at: effect["values"]},
            response_method="predict_proba",
        )
        np.testing.assert_allclose(effect["probabilities"], expected.average[0], atol=tolerance)


@pytest.mark.parametrize("algorithm", sorted(catalog.FAMILIES))
def test_noise_with_many_values_ranks_below_a_weak_flag(algorithm):
    random = np.random.default_rng(0)
    flag = random.integers(2, size=1_600)
    target = (random.random(len(flag)) < 0.35 + 0.3 * flag).astype(int)
    cells = {"noise": random.normal(size=len(flag)).tolist(), "flag": ["ny"[at] for at in flag]}
    summary = train(rows_of(Table.from_cells(cells), target), algorithm).summary
    assert summary["importance_measure"] == "held_out"
    assert [line["column"] for line in summary["importances"]] == ["flag", "noise"]
    assert sum(line["importance"] for line in summary["importances"]) == pytest.approx(1)
    no, yes = summary["effects"][0]["probabilities"]
    assert summary["effects"][0]["values"] == ["n", "y"]
    assert no < 0.5 < yes


@pytest.mark.parametrize(
    "evaluation",
    [{"method": "leave_one_out"}, {"method": "holdout"}, {"method": "bootstrap"}, {"folds": 20}],
)
def test_every_method_that_holds_rows_out_measures_them(evaluation):
    summary = train(rows_of(*shifted(rows=60, shift=3, classes=3)), "lda", **evaluation).summary
    assert summary["importances"][0]["importance"] > 0.8
    effect = summary["effects"][0]
    assert effect["column"] == "x0"
    np.testing.assert_allclose(np.sum(list(effect["probabilities"].values()), axis=0), 1)


@pytest.mark.parametrize(("algorithm", "found"), [("naive_bayes", 2), ("random_forest", 1)])
def test_a_wide_table_measures_the_columns_that_move_the_model(algorithm, found):
    slopes = np.zeros(400)
    slopes[[17, 399]] = 2, 1.2
    rises = by_column(train(rows_of(*logistic_rows(1_000, slopes)), algorithm), "rise")
    assert list(rises)[:found] == ["x17", "x399"][:found]
    assert rises["x399"] is not None
    assert len(rises) == 400
    assert None in rises.values()


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_table_finds_the_one_column_of_a_tree_that_seldom_turns(seed):
    values = np.random.default_rng(seed).normal(size=(1_500, 120))
    outcome = train(rows_of(values, (values[:, 110] > 2.4).astype(int)), "tree")
    assert by_column(outcome)["x110"] == 1


def test_a_regression_has_predictions_in_the_units_of_its_target():
    values, target = load_diabetes(return_X_y=True)
    outcome = train(rows_of(values, target), "gradient_boosting")
    assert set(list(by_column(outcome))[:2]) == {"x2", "x8"}
    effect = outcome.summary["effects"][0]
    for value, found in zip(effect["values"], effect["predictions"], strict=True):
        values[:, int(effect["column"][1:])] = value
        assert found == pytest.approx(outcome.model.predict(table_of(values)).mean(), rel=0.04)


def test_effects_hold_no_cell_of_a_row_and_no_rare_level():
    values, target = shifted(rows=200, shift=2)
    income = np.exp(values[:, 0]) * 30_000
    town = ["north" if label else "south" for label in np.roll(target, 1) | target]
    town[:4] = ["Nowhere"] * 4
    cells = {"income": income.tolist(), "town": town}
    effects = train(rows_of(Table.from_cells(cells), target), "logistic").summary["effects"]
    shown = {effect["column"]: effect for effect in effects}
    assert shown["town"]["values"] == ["north", "south"]
    assert not set(shown["income"]["values"]) & set(income)
    assert max(shown["income"]["values"]) < np.sort(income)[-2]
    assert min(shown["income"]["observed"]["rows"]) >= 5


def test_texts_and_dates_are_measured_as_the_users_own_columns(api):
    random = np.random.default_rng(0)
    days, urgent = random.integers(700, size=600), random.random(600) < 0.4
    frame = pd.DataFrame(
        {
            "opened": (np.datetime64("2020-01-01") + days).astype(str),
            "note": [
                f"please {'refund' if flag else 'advise'} on the order number {at} soon"
                for at, flag in enumerate(urgent)
            ],
            "left": random.logistic(size=600) < 4 * urgent + days / 120 - 4.5,
        }
    )
    request = {"features": ["opened", "note"], "types": {"note": "text"}}
    version = api.train(api.upload(frame), "left", "gradient_boosting", **request)
    effects = {effect["column"]: effect for effect in api.read(f"{version}/summary")["effects"]}
    opened, note = effects["opened"], effects["note"]
    assert "2020-01-01" < opened["values"][0] < opened["values"][-1] < "2021-12-01"
    assert opened["probabilities"][0] + 0.3 < opened["probabilities"][-1]
    words = dict(zip(note["values"], note["probabilities"], strict=True))
    assert words["refund"] > words["advise"] + 0.2


def test_without_held_out_rows_a_family_keeps_its_own_measure(api):
    values, target = shifted(rows=60)
    dataset = api.upload(pd.DataFrame(values).add_prefix("x").assign(y=target))
    version = api.train(dataset, "y", "random_forest", evaluation={"method": "none"})
    summary = api.read(f"{version}/summary")
    assert summary["importance_measure"] == "training"
    assert "effects" not in summary


@pytest.mark.parametrize("name", catalog.FAMILIES)
def test_every_family_has_importances_without_an_evaluation(name):
    values, target = logistic_rows(150, np.array([0, 4]))
    outcome = train(rows_of(values, target), name, method="none")
    shares = by_column(outcome)
    assert list(shares) == ["x1", "x0"]
    assert sum(shares.values()) == pytest.approx(1)


def test_unevaluated_logistic_importances_are_shares_of_its_terms():
    values, target = logistic_rows(150, np.array([1, -2, 0.3]))
    values *= [1, 100, 0.1]
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(values, target)
    sizes = abs((values - values.mean(axis=0)) * peer.coef_).sum(axis=0)
    shares = by_column(train(rows_of(values, target), "logistic", method="none"))
    assert [shares[f"x{n}"] for n in range(3)] == pytest.approx(sizes / sizes.sum())


def test_regions_are_the_models_answers_over_two_columns():
    values, target = logistic_rows(300, np.array([1, -2]))
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(values, target)
    regions = train(rows_of(values, target), "logistic").summary["regions"]
    assert regions["columns"] == ["x1", "x0"]
    grid = [[x0, x1] for x1 in regions["values"][0] for x0 in regions["values"][1]]
    np.testing.assert_allclose(regions["probabilities"], peer.predict_proba(grid)[:, 1], atol=1e-6)
    np.testing.assert_allclose(regions["centres"]["1"], values[target == 1].mean(axis=0)[::-1])


def test_a_small_tree_has_a_diagram_of_its_splits():
    values = np.arange(60.0)[:, None]
    target = np.repeat([0, 1, 0], [30, 20, 10])
    diagram = train(rows_of(values, target), {"name": "tree", "max_depth": 2}).summary["diagram"]
    young, older = diagram["branches"]
    assert (young["condition"], young["rows"], young["label"]) == ("x0 <= 29.5", 30, "0")
    assert [(leaf["condition"], leaf["rows"], leaf["label"]) for leaf in older["branches"]] == [
        ("29.5 < x0 <= 49.5", 20, "1"),
        ("x0 > 49.5", 10, "0"),
    ]
