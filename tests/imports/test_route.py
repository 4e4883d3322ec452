import json
import subprocess

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sqlalchemy import create_engine, text

from oddsmith_client import Client, InvalidRequest
from tests.imports.making import (
    NUMBERS,
    QUIET_LIGHTGBM,
    QUIET_XGBOOST,
    imported,
    loans,
    new_name,
    send,
)
from tests.support.codes import assert_refused, assert_warned
from tests.support.server import ODDSMITH, checked, environment

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith_client.OddsmithWarning")

#: In the model's order, which is not the alphabet's.
LABELS = ["paid", "default"]


@pytest.fixture(scope="module")
def odds(api):
    with Client(api.url) as client:
        yield client


@pytest.fixture(scope="module")
def champion():
    """Its file, new rows with their outcomes, and its probabilities of default for them."""
    fitted = lightgbm.LGBMClassifier(**QUIET_LIGHTGBM).fit(*loans())
    fresh, outcomes = loans(rows=200, seed=1)
    labelled = fresh.assign(outcome=np.take(LABELS, outcomes))
    return fitted.booster_.model_to_string(), labelled, fitted.predict_proba(fresh)[:, 1]


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def defaults(answer):
    return [row["probabilities"]["default"] for row in answer["predictions"]]


def test_a_dataset_gives_a_report_and_the_spaces_in_names(each_api, champion):
    file, rows, expected = champion
    options = {"dataset": each_api.upload(rows), "target": "outcome", "threshold": 0.3}
    version, result = imported(each_api, file, classes=LABELS, **options)
    assert (result["aliases"], result["positive_class"]) == (["production"], "default")
    auc = roc_auc_score(rows.outcome == "default", expected)
    assert result["metrics"]["auc"] == pytest.approx(auc)
    assert_warned(result, "training_rows_unknown", "fitted elsewhere")
    answer = each_api.predict(version, records(rows))
    np.testing.assert_allclose(defaults(answer), expected, atol=1e-12)
    assert [row["label"] for row in answer["predictions"]] == [
        LABELS[p] for p in 0 + (expected >= 0.3)
    ]


def test_a_partly_labelled_dataset_has_not_drifted_from_itself(api, odds, champion):
    file, rows, _ = champion
    dataset = api.upload(rows.assign(outcome=rows.outcome.where(rows.age < 55)))
    name = new_name()
    odds.import_model(name, file.encode(), dataset=dataset, target="outcome", classes=LABELS)
    [drift] = odds.compare(dataset, name)["drift"]
    assert {column["level"] for column in drift["columns"]} == {"stable"}


def test_it_is_a_version_like_any_other(api, odds, champion):
    (file, rows, expected), name = champion, new_name()
    train, outcomes = loans()
    dataset, labelled = api.upload(rows), train.assign(outcome=np.take(LABELS, outcomes))
    api.train(api.upload(labelled), "outcome", {"name": "tree", "max_depth": 1}, name)
    checked(api.put(f"/models/{name}/aliases/production/gate", json={"dataset": dataset}))
    options = {"classes": LABELS, "features": list(train), "alias": "production"}
    version, result = imported(api, file, name, **options)
    assert result["serving_version"] == 2

    described = api.read(version)
    assert (described["algorithm"], described["target"]) == ({"name": "lightgbm"}, "outcome")
    checked(api.post(f"{version}/predict", json=described["example"]))
    explained = api.predict(version, records(rows[:1]), explain=True)["predictions"][0]
    assert set(explained["explanation"]["contributions"]) == set(train)
    assert_warned(
        api.predict(version, records(rows[:1].assign(town="T001"))), "unknown_category", "T001"
    )
    assert "Imported" in api.get(f"{api.url}/ui{version}").text
    assert api.get(f"{api.url}/ui/models/{name}").is_success
    batch = odds.predict(name, rows, keep=["outcome"])
    np.testing.assert_allclose(batch.probability_default, expected, atol=1e-12)
    comparison = odds.compare(dataset, f"{name}:2", f"{name}:1")
    assert comparison["comparisons"][0]["auc_difference"] > 0
    change = {"from_version": 2, "threshold": 0.2}
    job = checked(api.post(f"/models/{name}/versions?wait=60", json=change))
    assert job["result"]["threshold"] == 0.2


def test_a_form_with_no_options_serves_the_inference_protocol(api):
    X, y = load_breast_cancer(return_X_y=True)
    fitted = xgboost.XGBClassifier(**QUIET_XGBOOST | {"n_estimators": 30}, early_stopping_rounds=1)
    fitted.set_params(learning_rate=1).fit(
        X[:400], y[:400], eval_set=[(X[400:], y[400:])], verbose=0
    )
    name, form = new_name(), {"file": bytes(fitted.get_booster().save_raw("json"))}
    job = checked(api.post(f"/models/{name}/imports?wait=60", files=form))
    assert job["kind"] == "import"
    assert_warned(job["result"], "best_iteration", "Kept the best")
    tensor = {"name": "x", "datatype": "FP64", "shape": X.shape, "data": X.ravel().tolist()}
    request = {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}
    [output] = checked(api.post(f"{api.url}/v2/models/{name}/infer", json=request))["outputs"]
    np.testing.assert_allclose(output["data"], fitted.predict_proba(X).ravel(), atol=1e-6)
    assert api.get(f"{api.url}/ui/models/{name}/versions/1").is_success


def test_levels_with_no_names_are_pointed_out(api):
    frame, target = loans()
    codes = frame.town.cat.codes.to_frame("town")
    fitted = lightgbm.LGBMClassifier(**QUIET_LIGHTGBM).fit(codes, target, categorical_feature=[0])
    assert_warned(imported(api, fitted.booster_.model_to_string())[1], "levels_are_codes", "town")


def test_a_retry_gets_the_same_job_and_no_file_stays(sqlite_server, champion):
    api, path = sqlite_server.api, f"/models/{new_name()}/imports?wait=60"
    content, key = champion[0] + " " * 1234, {"Idempotency-Key": new_name()}
    first, second = (checked(api.post(path, content=content, headers=key)) for _ in range(2))
    assert first == second
    assert_refused(
        api.post(path, content=champion[0], headers=key), 422, "idempotency_key_reused", ""
    )
    engine = create_engine(f"sqlite:///{sqlite_server.data_dir}/oddsmith.db")
    with engine.connect() as db:
        kept = text("SELECT count(*) FROM blobs WHERE state = 'kept' AND size = :size")
        assert db.scalar(kept, {"size": len(content)}) == 0
    engine.dispose()


def test_refusals(api, champion):
    file = champion[0]
    for content, options, status, code, cause in (
        (b"\x80\x04K\x01.", {}, 415, "unsupported_format", "pickle"),
        (b"{L\0\0", {}, 415, "unsupported_format", "binary JSON"),
        (b"", {}, 422, "empty_file", "empty"),
        (file[:2000], {}, 422, "invalid_model", "stops before"),
        (file, {"classes": ["a", "b", "c"]}, 422, "invalid_option", "has 2 classes"),
        (file, {"features": ["a"]}, 422, "invalid_option", "has 5"),
        (file, {"positive_class": "yes!"}, 422, "unknown_class", "yes!"),
        (file, {"dataset": "example-breast-cancer"}, 422, "target_required", "target"),
        (file, {"alias": "latest"}, 422, "reserved_alias", "latest"),
    ):
        assert_refused(send(api, content, **options), status, code, cause)


@pytest.mark.parametrize(
    "fitted",
    [
        make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression(max_iter=5)),
        RandomForestClassifier(3, random_state=0),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_client_imports_a_fitted_model(odds, fitted):
    frame, target = loans(classes=3)
    frame, name = frame[NUMBERS].assign(owner=frame.grade == "a"), new_name()
    fitted.fit(frame, target)
    sample = pl.DataFrame({"id": range(len(frame)), **frame.to_dict("list")})
    odds.import_model(name, fitted, sample=sample, classes=["low", "middle", "high"])
    ours = odds.predict_proba(name, frame)[["low", "middle", "high"]]
    np.testing.assert_allclose(ours, fitted.predict_proba(frame), atol=1e-10)


def test_a_sample_of_one_dimension_is_refused(odds):
    fitted = LogisticRegression().fit([[1.0], [2.0]], [0, 1])
    with pytest.raises(InvalidRequest, match="a frame or a matrix"):
        odds.import_model(new_name(), fitted, sample=pd.Series([1.0, 2.0]))


def test_an_imported_pipeline_reads_the_na_of_r_as_missing(odds):
    frame = pd.DataFrame({"town": ["north", "south", np.nan] * 20, "debt": range(60)})
    frame, name = frame.astype({"town": object}), new_name()
    coded = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    fitted = make_pipeline(coded, LogisticRegression()).fit(frame, [0, 0, 1] * 20)
    odds.import_model(name, fitted, sample=frame)
    ours = odds.predict_proba(name, frame.to_csv(index=False, na_rep="NA").encode())
    np.testing.assert_allclose(pd.DataFrame(ours), fitted.predict_proba(frame), atol=1e-10)


def test_an_imported_logistic_has_the_shares_of_its_terms(api, odds):
    frame, target = loans(rows=100)
    frame, name = frame[NUMBERS].fillna(0), new_name()
    fitted = LogisticRegression(solver="newton-cholesky").fit(frame, target)
    odds.import_model(name, fitted, sample=frame)
    summary = api.read(f"/models/{name}/versions/1/summary")
    sizes = ((frame - frame.mean()) * fitted.coef_[0]).abs().sum()
    shares = {line["column"]: line["importance"] for line in summary["importances"]}
    assert shares == pytest.approx((sizes / sizes.sum()).to_dict())
    assert summary["importance_measure"] == "training"


def test_the_client_imports_bare_boosters(odds):
    frame, target = loans()
    labelled, options = frame.assign(y=target), {"objective": "binary", "verbose": -1}
    matrix = xgboost.DMatrix(frame, target, enable_categorical=True, missing=0.1)
    light = lightgbm.train(options, lightgbm.Dataset(frame, target), 3)
    extreme = xgboost.train({"objective": "binary:logistic"}, matrix, 3)
    for booster, given, options in ((light, frame, {}), (extreme, matrix, {"missing": 0.1})):
        name = new_name()
        odds.import_model(name, booster, labelled, dataset=labelled, target="y", **options)
        ours = odds.predict_proba(name, frame)["1"]
        np.testing.assert_allclose(ours, booster.predict(given), atol=1e-6)


def test_a_mismatch_makes_no_version(odds, champion):
    class Cautious(RandomForestClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X).clip(0.01, 0.99)

    (frame, target), name = loans(), new_name()
    odds.import_model(name, champion[0].encode())
    fitted = Cautious(2).fit(frame[NUMBERS], target)
    with pytest.raises(InvalidRequest, match="differs from the fitted one") as caught:
        odds.import_model(name, fitted, frame, alias="production")
    assert caught.value.code == "import_mismatch"
    assert [each["version"] for each in odds.versions(name)] == [1]
    with pytest.raises(InvalidRequest, match="`sample`"):
        odds.import_model(name, fitted)


def test_the_command(api, champion, tmp_path):
    file, rows = tmp_path / "old-champion.txt", tmp_path / "rows.csv"
    file.write_text(champion[0])
    champion[1].to_csv(rows, index=False)
    flags = ["--class", "paid", "--class", "default", "--dataset", rows, "--target", "outcome"]
    command = [ODDSMITH, "import", file, *flags, "--url", api.url, "--json"]
    result = json.loads(subprocess.check_output(command, env=environment({})))
    assert (result["model"], result["positive_class"]) == ("old-champion", "default")
    assert result["metrics"]["auc"] > 0.8
