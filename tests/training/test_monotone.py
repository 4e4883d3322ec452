"""`monotone` holds for the served answer, even where the rows say otherwise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from models.data.table import Column, Table
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from tests.training.making import auc, family, rows_of, table_of

GRID = np.concatenate([[-1e9], np.linspace(-3, 3, 120), [1e9]])
BOOSTER = {"name": "gradient_boosting", "n_estimators": 40, "min_samples_leaf": 2, "max_depth": 6}


def wavy(random, rows):
    """The first column rises and the second falls on the whole, but neither does everywhere."""
    x = random.normal(size=(rows, 4))
    signal = x[:, 0] + 1.5 * np.sin(3 * x[:, 0]) - x[:, 1] * (1 + x[:, 2]) + x[:, 3] ** 2 - 1
    x[:, :3][random.random((rows, 3)) < 0.1] = np.nan
    return x, signal + random.logistic(size=rows) / 2


def steps_along(model, values, column, output, columns=None):
    swept = np.repeat(values, len(GRID), axis=0)
    swept[:, column] = np.tile(GRID, len(values))
    table = Table(columns, swept) if columns else table_of(swept)
    return np.diff(model.predict(table)[:, output].reshape(len(values), -1))


@pytest.mark.parametrize("positive", [0, 1, None])
@pytest.mark.parametrize(
    ("algorithm", "calibration"),
    [(BOOSTER, "isotonic"), (BOOSTER, "none"), ("additive", "sigmoid"), ("auto", "auto")],
)
def test_no_row_moves_the_wrong_way(algorithm, calibration, positive):
    random = np.random.default_rng([len(calibration), positive is None, positive or 0])
    values, signal = wavy(random, 500)
    rows = rows_of(values, signal, weights=random.lognormal(size=500))
    if positive is not None:
        target = np.where(signal > 0, positive, 1 - positive)
        rows = replace(rows, target=target, classes=("a", "b"), positive=positive)
    recipe = Recipe(family(algorithm), calibration, monotone={"x0": 1, "x1": -1})
    recipe = recipe if rows.classes else replace(recipe, calibration="none")
    outcome = Plan(rows, recipe, Evaluation()).run()
    fresh, _ = wavy(random, 100)
    fresh[::9, 3] = np.nan  # Training saw no gap here, so the trees average over it.
    for column, direction in enumerate([1, -1]):
        steps = direction * steps_along(outcome.model, fresh, column, positive or 0)
        assert steps.min() >= -1e-15
        assert steps.sum(axis=1).mean() > 0.2
    assert steps_along(outcome.model, fresh, 3, positive or 0).min() < -0.001
    assert positive is None or auc(outcome) > 0.7


@pytest.mark.parametrize("algorithm", [BOOSTER, "additive"])
def test_it_holds_where_derived_columns_replace_an_earlier_one(algorithm):
    random = np.random.default_rng(0)
    values, signal = wavy(random, 500)
    values = np.column_stack([random.integers(20, size=500), values])
    columns = (
        Column("shop", "category", tuple(map(str, range(20)))),
        *table_of(values).columns[1:],
    )
    rows = rows_of(Table(columns, values), (signal > 0).astype(np.int64))
    recipe = Recipe(family(algorithm), monotone={"x1": 1})
    model = Plan(rows, recipe, Evaluation(method="none")).run().model
    steps = steps_along(model, values[:50], 1, 1, columns)
    assert steps.min() >= -1e-15
    assert steps.sum(axis=1).mean() > 0.2


@pytest.fixture(scope="module")
def loans(api):
    values, signal = wavy(np.random.default_rng(0), 300)
    frame = pd.DataFrame(values.round(3), columns=["rate", "income", "age", "debt"])
    days = pd.date_range("2020-01-01", periods=300)
    grades = np.array(list("abc"))[np.arange(300) % 3]
    return api.upload(frame.assign(day=days, grade=grades, y=np.where(signal > 0, "yes", "no")))


def test_it_holds_through_http_and_is_recorded(api, loans):
    version = api.train(loans, "y", exclude=["day"], monotone={"Rate": 1, "age": 0})
    assert api.read(version)["request"]["monotone"] == {"rate": 1}
    tried = {line["name"] for line in api.read(f"{version}/summary")["leaderboard"]}
    assert tried == {"additive", "gradient_boosting"}
    rows = [{"rate": rate, "income": 0, "age": 0, "debt": 1, "grade": "new"} for rate in GRID]
    risks = [each["probabilities"]["yes"] for each in api.predict(version, rows)["predictions"]]
    assert risks == sorted(risks)
    assert risks[-1] > risks[0] + 0.2


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ({"algorithm": {"name": "random_forest"}}, "cannot promise"),
        ({"algorithm": {"name": "auto", "candidates": [{"name": "qda"}]}}, "cannot promise"),
        ({"target": "grade"}, "two classes"),
        ({"exclude": ["rate"]}, "not one of the features"),
        ({"monotone": {"grade": 1}}, "`category`"),
        ({"monotone": {"day": 1}}, "`date`"),
        ({"monotone": {"rate": 1, "RATE": -1}}, "both directions"),
        ({"monotone": {"rat": 1}}, "rat"),
        ({"monotone": {"rate": 2}}, "monotone"),
    ],
)
def test_what_cannot_be_promised_is_refused_before_it_is_queued(api, loans, request_, said):
    body = {"dataset": loans, "target": "y", "monotone": {"rate": 1}} | request_
    reply = api.post("/models/unpromised/versions", json=body)
    assert reply.status_code == 422
    assert said in reply.text
