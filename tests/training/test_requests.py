"""POST /models/{name}/versions, on a real server."""

import numpy as np
import pandas as pd
import pytest

from app.training.examples import EXAMPLES
from models.catalog import FAMILIES
from tests.support.server import checked

ROWS = 200


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    debt = random.normal(size=ROWS).round(4)
    bad = debt + random.normal(size=ROWS) > 0.8
    return pd.DataFrame(
        {
            "id": [f"L{row:05}" for row in range(ROWS)],
            "opened": pd.date_range("2020-01-13", periods=ROWS).strftime("%Y-%m-%d"),
            "country": "NO",
            "debt": debt,
            "income": random.normal(50, 9, ROWS).round(2),
            "zip": random.choice([101, 202, 303], ROWS),
            "branch": random.choice(list("abcdefgh"), ROWS),
            "exposure": random.integers(1, 4, ROWS),
            "risk": np.where(bad, 2, 1),
        }
    )


@pytest.fixture(scope="module")
def dataset(api, loans):
    return api.upload(loans)


def warnings_of(document):
    return {(warning["code"], warning.get("column")) for warning in document["warnings"]}


def post(api, body, model="refused", **params):
    return api.post(f"/models/{model}/versions", json=body, params=params)


def test_defaults_are_filled_in_and_give_the_same_model_again(each_api, loans):
    api = each_api
    path = api.train(api.upload(loans), "RISK", "random_forest", types={"zip": "category"})
    version = api.read(path)
    assert {
        ("identifier_column", "id"),
        ("constant_column", "country"),
        ("positive_class_guessed", "risk"),
    } <= warnings_of(version)
    request = version["request"]
    assert request["features"] == ["opened", "debt", "income", "zip", "branch", "exposure"]
    assert request["types"]["zip"] == "category"
    assert request["algorithm"]["n_estimators"] == 100
    assert (request["target"], request["positive_class"], request["threshold"]) == (
        "risk",
        "2",
        0.5,
    )
    assert request["evaluation"] == {"method": "out_of_bag", "duplicates": "together"}

    twin = api.train(**request)
    assert api.read(twin)["request"] == request
    assert api.read(twin)["metrics"] == version["metrics"]
    first, second = (api.predict(p, version["example"]["rows"]) for p in (path, twin))
    assert first["predictions"] == second["predictions"]
    assert first["warnings"] == []


def test_every_example_works_from_top_to_bottom(api):
    for example in EXAMPLES.values():
        job = checked(post(api, example["value"], "from-the-examples", wait=120))
        assert job["result"]["metrics"]["auc"] > 0.5, example
    shown = {example["value"].get("algorithm", {}).get("name") for example in EXAMPLES.values()}
    assert shown >= FAMILIES.keys()


@pytest.mark.parametrize(
    ("labels", "positive", "guessed"),
    [
        (("YES", "no"), "YES", False),
        ((True, False), "true", False),
        ((1, -1), "1", False),
        (("cat", "dog"), "dog", True),
    ],
)
def test_the_positive_class_follows_convention_or_is_the_rarer(api, labels, positive, guessed):
    rows = [{"x": row / 7, "y": labels[row % 3 == 0]} for row in range(30)]
    version = api.read(api.train(api.upload(rows), "y", "lda"))
    assert version["positive_class"] == positive
    assert (("positive_class_guessed", "y") in warnings_of(version)) == guessed


@pytest.mark.parametrize(
    ("evaluation", "rows"),
    [
        ({"group": "branch"}, 200),
        ({"method": "leave_one_out", "group": "branch"}, 200),
        ({"method": "cross_validation", "time": "opened", "folds": 3}, 150),
        ({"method": "holdout", "time": "opened", "fraction": 0.1}, 20),
        ({"method": "bootstrap"}, 200),
        ({"method": "none"}, 0),
    ],
)
def test_each_method_tests_the_rows_that_it_should(api, dataset, evaluation, rows):
    path = api.train(dataset, "risk", "lda", evaluation=evaluation, weights="exposure")
    report = api.read(f"{path}/report")
    assert (report["method"], report["rows"]) == (
        evaluation.get("method", "cross_validation"),
        rows,
    )
    assert bool(report.get("bias_variance")) == (report["method"] == "bootstrap")
    features = {feature["name"] for feature in api.read(path)["features"]}
    assert not features & {"exposure", evaluation.get("group")}


def test_weights_count_as_repeated_rows(api, dataset, loans):
    repeated = api.upload(loans.loc[loans.index.repeat(loans["exposure"])])
    paths = (
        api.train(dataset, "risk", "logistic", features=["debt"], weights="exposure"),
        api.train(repeated, "risk", "logistic", features=["debt"]),
    )
    weighted, plain = (api.predict(p, [{"debt": 1}])["predictions"][0] for p in paths)
    assert weighted["probabilities"] == pytest.approx(plain["probabilities"], abs=1e-8)


def test_unlabelled_rows_are_left_out_and_counted(api, loans):
    some = loans.assign(risk=loans["risk"].where(loans.index >= 7))
    report = api.read(f"{api.train(api.upload(some), 'risk', 'lda')}/report")
    assert report["rows"] == ROWS - 7
    assert any("Left out 7 rows" in warning["message"] for warning in report["warnings"])


def test_test_rows_that_were_trained_on_are_counted(api, loans):
    past, later = api.upload(loans[:150]), api.upload(loans[130:])
    path = api.train(past, "risk", "lda", evaluation={"method": "dataset", "dataset": later})
    assert any("20 of the 70 rows" in w["message"] for w in api.read(path)["warnings"])


def test_a_regression_predicts_values(api, dataset):
    path = api.train(dataset, "debt", task="regression")
    version = api.read(path)
    assert version["metrics"]["rmse"] > 0.5
    assert version["algorithm"]["metric"] == "rmse"
    assert api.predict(path, version["example"]["rows"])["predictions"][0].keys() == {"value"}


def test_a_rule_sets_the_served_threshold_and_from_version_changes_it(api, dataset):
    rule = {"rule": "min_sensitivity", "value": 0.9}
    path = api.train(dataset, "risk", "lda", "ruled", threshold=rule, positive_class=2)
    version = api.read(path)
    assert version["threshold"] < 0.3
    assert version["metrics"]["sensitivity"] > 0.8
    before = api.predict(path, version["example"]["rows"])
    assert before["threshold"] == version["threshold"]

    job = checked(post(api, {"from_version": 1, "threshold": 0.01}, "ruled", wait=60))
    assert (job["result"]["version"], job["result"]["serving_version"]) == (2, 1)
    after = api.predict("/models/ruled/versions/2", version["example"]["rows"])["predictions"][0]
    assert after == {"label": "2", "probabilities": before["predictions"][0]["probabilities"]}


def test_only_a_first_version_is_served_unasked(api, dataset):
    def serving(model, **request):
        body = {"dataset": dataset, "target": "risk", "algorithm": {"name": "lda"}, **request}
        return checked(post(api, body, model, wait=60))["result"]["serving_version"]

    assert [serving("served"), serving("served"), serving("served", alias="production")] == [
        1,
        1,
        3,
    ]
    assert serving("unserved", alias=None) is None


def test_text_is_left_out_by_a_family_that_cannot_read_it(api, loans):
    notes = [f"the customer called about loan number {row} again today" for row in range(ROWS)]
    dataset = api.upload(loans[["debt", "risk"]].assign(note=notes))
    version = api.read(api.train(dataset, "risk", "lda", types={"note": "text"}))
    assert version["features"] == [{"name": "debt", "type": "number"}]
    assert ("text_unused", "note") in warnings_of(version)


def test_adaboost_is_calibrated_by_default(api, dataset):
    path = api.train(dataset, "risk", {"name": "adaboost", "n_estimators": 10})
    assert api.read(path)["request"]["calibration"] == "sigmoid"
    assert api.read(f"{path}/summary")["calibration"]["method"] == "sigmoid"


REGRESSION = {"target": "debt", "task": "regression"}
BALANCED = {"name": "tree", "class_weight": "balanced"}


def bagged(depth, n_estimators):
    inner = bagged(depth - 1, n_estimators) if depth > 1 else {"name": "tree"}
    return {"name": "bagging", "n_estimators": n_estimators, "estimator": inner}


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"target": "rsk"}, "risk"),
        ({"target": "country"}, "one class"),
        ({"target": "debt"}, "regression"),
        ({"target": "id"}, "200 different values"),
        ({"target": "branch", "task": "regression"}, "numbers"),
        ({"target": "branch", "threshold": 0.2}, "two classes"),
        ({"target": "branch", "positive_class": "a"}, "two classes"),
        ({"target": "debt", "task": "regression", "algorithm": {"name": "lda"}}, "random_forest"),
        (REGRESSION | {"algorithm": {"name": "random_forest", "vote": "hard"}}, "`vote`"),
        (REGRESSION | {"algorithm": {"name": "bagging", "estimator": BALANCED}}, "`class_weight`"),
        ({"features": ["debt", "risk"]}, "is the target"),
        ({"features": ["opened"], "algorithm": {"name": "lda"}}, "dates"),
        ({"features": ["debt"], "exclude": ["debt"]}, "No column"),
        ({"exclude": ["incme"]}, "income"),
        ({"types": {"zpi": "category"}}, "zpi"),
        ({"weights": "branch"}, "numbers"),
        ({"weights": "risk"}, "both"),
        ({"positive_class": "bad"}, "['1', '2']"),
        ({"threshold": {"rule": "cost", "false_negative": 5}}, "positive_class"),
        ({"threshold": 1.5}, "threshold"),
        ({"alias": "latest"}, "latest"),
        ({"seed": 10**30}, "seed"),
        ({"algoritm": {"name": "lda"}}, "algoritm"),
        ({"algorithm": {"name": "auto", "metric": "rmse"}}, "regression"),
        ({"algorithm": bagged(2, 100)}, "10,000 estimators"),
        ({"algorithm": bagged(4, 1)}, "ODDSMITH_MAX_NESTING"),
        ({"evaluation": {"method": "out_of_bag"}}, "random_forest"),
        ({"evaluation": {"method": "holdout", "folds": 3}}, "cross_validation"),
        ({"evaluation": {"method": "dataset"}}, "test set"),
        ({"evaluation": {"method": "dataset", "dataset": "example-iris"}}, "risk"),
        ({"evaluation": {"time": "branch"}}, "dates"),
    ],
)
def test_what_the_profile_shows_is_refused_at_once(api, dataset, change, mention):
    response = post(api, {"dataset": dataset, "target": "risk", **change})
    assert response.status_code == 422
    assert mention in response.json()["detail"]


@pytest.mark.parametrize("unknown", ["", "nope"])
def test_an_unknown_test_set_is_not_found(api, dataset, unknown):
    evaluation = {"method": "dataset", "dataset": unknown}
    response = post(api, {"dataset": dataset, "target": "risk", "evaluation": evaluation})
    assert (response.status_code, response.json()["code"]) == (404, "dataset_not_found")


def test_work_past_the_time_limit_is_refused_with_its_estimate(api):
    values = np.random.default_rng(0).normal(size=(20_000, 3)).round(3)
    dataset = api.upload(pd.DataFrame(values, columns=list("abc")).assign(y=values[:, 0] > 0))
    forest, method = {"name": "random_forest", "n_estimators": 5000}, {"method": "leave_one_out"}
    body = {"dataset": dataset, "target": "y", "algorithm": forest, "evaluation": method}
    problem = post(api, body).json()
    assert problem["code"] == "too_costly"
    assert "20,001 fits" in problem["detail"]


def test_a_target_of_measurements_points_to_regression(api):
    dataset = api.upload([{"x": row, "price": row % 30 + 0.5} for row in range(300)])
    assert "regression" in post(api, {"dataset": dataset, "target": "price"}).json()["detail"]
    path = api.train(dataset, "price", "lda", types={"price": "category", "x": "number"})
    assert len(api.read(api.train(**api.read(path)["request"]))["classes"]) == 30


def test_a_word_among_numbers_is_named(api):
    lines = [f"{'pending' if row == 900 else row / 8},{row % 2}" for row in range(1000)]
    dataset = api.upload("\n".join(["amount,y", *lines]))
    problem = post(api, {"dataset": dataset, "target": "y"}).json()
    assert problem["errors"][0]["line"] == 902
    assert "pending" in problem["detail"]


def test_what_only_the_rows_show_fails_the_job(api, dataset):
    response = post(api, {"dataset": dataset, "target": "risk", "weights": "debt"}, wait=60)
    assert (response.status_code, response.json()["code"]) == (422, "invalid_weights")
    assert api.get("/models/refused").status_code == 404


def test_a_test_set_that_shares_groups_or_every_coarse_row_is_named(api):
    rows = [{"y": i % 2, "x": i % 3, "z": i % 5 % 2, "ward": f"w{i // 10}"} for i in range(60)]
    dataset = api.upload(rows)

    def warnings(test_rows):
        evaluation = {"method": "dataset", "dataset": api.upload(test_rows), "group": "ward"}
        version = api.read(api.train(dataset, "y", "lda", evaluation=evaluation))
        return {warning["code"]: warning["message"] for warning in version["warnings"]}

    assert warnings(rows)["test_rows_in_training"].startswith("60 of the 60")
    later = rows[:10] + [row | {"ward": "new"} for row in rows[10:30]]
    assert warnings(later)["test_groups_in_training"].startswith("1 of the test set's 2")
    capitals = [{name.upper(): cell for name, cell in row.items()} for row in later]
    assert warnings(capitals)["test_groups_in_training"].startswith("1 of the test set's 2")


def test_names_match_in_spite_of_case_however_often_they_are_given(api, dataset):
    asked = {"features": ["DEBT", "Debt ", "zip", " Income"], "exclude": ["INCOME"]}
    path = api.train(dataset, "risk", "lda", types={"ZIP": "category"}, **asked)
    features = [(feature["name"], feature["type"]) for feature in api.read(path)["features"]]
    assert features == [("debt", "number"), ("zip", "category")]
