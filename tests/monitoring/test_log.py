"""The prediction log, its outcomes, and what is made of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris

from tests.monitoring.conftest import Watched, live_loans, parquet
from tests.support.codes import assert_refused, assert_warned
from tests.support.loans import FEATURES, ROW, expected_risk, loans, risks
from tests.support.server import checked


def tensors(frame):
    return [
        {
            "name": name,
            "shape": [len(frame), 1],
            "datatype": {"O": "BYTES", "f": "FP64", "i": "INT64"}[column.dtype.kind],
            "data": column.tolist(),
        }
        for name, column in frame.items()
    ]


def test_every_route_is_logged_and_judged_as_the_report_would(each_model):
    model, api, frame = each_model.log(), each_model.api, live_loans(400)
    parts = [frame[start : start + 50].drop(columns="default") for start in range(0, 400, 50)]
    predict = f"{model.path}/predict"
    assert model.label(frame[::2])["rows"] == 200  # Before their predictions.
    model.predict(parts[0])
    api.predict(model.path, parts[1].to_numpy().tolist(), columns=list(parts[1]))
    checked(api.post(predict, json=parts[2].rename(columns=str.upper).to_dict("records")))
    checked(api.post(predict, files={"file": parts[3].to_csv(index=False)}))
    assert api.post(f"{predict}?format=csv", content=parquet(parts[4])).is_success
    checked(api.post(f"{api.url}/v2{model.path}/infer", json={"inputs": tensors(parts[5])}))
    model.predict(parts[6], explain=True)
    batch = {"model": model.name, "dataset": api.upload(parts[7])}
    job = checked(api.post("/batches?wait=60", json=batch))
    assert "loan" not in api.read(f"/batches/{job['id']}")["columns"]
    assert (model.version()["rows"], model.version()["labelled"]) == (400, 200)

    model.label(frame[1::2][::-1])
    live, risk = model.version()["metrics"], expected_risk(frame)
    assert live["auc"] == pytest.approx(metrics.roc_auc_score(frame.default, risk))
    assert live["log_loss"] == pytest.approx(metrics.log_loss(frame.default, risk))
    body = {"dataset": api.upload(frame), "candidates": [{"model": model.name}]}
    [report] = checked(api.post("/evaluations?wait=60", json=body))["result"]["reports"]
    assert live == {name: pytest.approx(figure) for name, figure in report["metrics"].items()}


def test_an_id_is_the_same_however_it_is_written(model):
    model.log()
    sent = [7, 8.0, "9", "10.0", " x ", "007", 2**60 + 1, 1.5, "Zoë"]
    model.api.predict(model.path, [ROW | {"loan": loan} for loan in [*sent, 2**60, "X", None]])
    outcomes = f"{model.path}/outcomes"
    whole = parquet(pd.DataFrame({"loan": [7.0, 9.0], "default": "Yes"}))
    checked(model.api.post(outcomes, content=whole))
    assert model.version()["labelled"] == 2
    checked(model.api.post(outcomes, json=[{"loan": "8", "default": "No"}]))
    for ids in (["10", "1.5"], ["007"], [str(2**60 + 1)], ["x", "Zoe\u0308"]):
        checked(model.api.post(outcomes, content="loan;default\n" + ";no\n".join([*ids, ""])))
    monitor = model.monitor()
    assert monitor["versions"][0]["labelled"] == len(sent)
    assert_warned(monitor, "missing_id", "1 logged rows")
    assert model.api.read(f"{model.path}/logging/rows", id="7.0")["outcome"] == "Yes"


def test_a_mark_that_was_scored_as_missing_is_logged_so_beside_an_unknown_level(model):
    sent = ["NA", "Maybe"]
    model.log().api.predict(
        model.path, [ROW | {"loan": cell * 2, "student": cell} for cell in sent]
    )
    logged = [model.api.read(f"{model.path}/logging/rows", id=cell * 2)["rows"] for cell in sent]
    assert [row["inputs"]["student"] for [row] in logged] == [None, "Maybe"]


def test_a_long_request_logs_each_id_beside_its_own_row(model):
    frame = live_loans(1200).assign(loan=lambda rows: "L" + rows.loan.astype(str))
    rows = frame.drop(columns="default").to_dict("records")
    rows[-1]["LOAN"] = rows[-1].pop("loan")
    model.log().api.predict(model.path, rows[:1100])
    model.api.predict(model.path, rows[1100:])
    model.label(frame)
    assert model.version()["labelled"] == 1200
    for row in (0, 512, 1099, 1199):
        [logged] = model.api.read(f"{model.path}/logging/rows", id=f"L{row}")["rows"]
        assert logged["inputs"] == frame[FEATURES].iloc[row].to_dict()


def test_the_latest_answer_as_it_was_given_meets_the_latest_outcome(model):
    frame = live_loans(100)
    model.log().predict(live_loans(100, seed=5))
    model.label(frame.assign(default="Yes"))
    reply = model.predict(frame, threshold=0.1)
    model.label(pd.concat([frame.assign(default="No"), frame]))
    version, labels = model.version(), [each["label"] for each in reply["predictions"]]
    assert (version["rows"], version["labelled"]) == (200, 100)
    assert version["metrics"]["accuracy"] == pytest.approx((frame.default == labels).mean())
    latest, earlier = model.api.read(f"{model.path}/logging/rows", id=3)["rows"]
    assert latest["inputs"] == frame[FEATURES].iloc[3].to_dict() != earlier["inputs"]
    assert (latest["label"], latest["outputs"][1]) == (labels[3], risks(reply)[3])


def test_bad_outcomes_are_refused_whole_and_gaps_are_reported(model):
    outcomes, post = f"{model.path}/outcomes", model.api.post
    assert_refused(post(outcomes, content="loan,default\n1,No"), 409, "logging_off", "PUT")
    assert_refused(model.api.get(f"{model.path}/logging"), 404, "log_not_found", "PUT")
    model.log()
    assert_refused(post(outcomes, content="id,default\n1,No"), 422, "missing_column", "'loan'")
    unknown = post(outcomes, content="loan,default\n1,No\n2,Maybe")
    assert_refused(unknown, 422, "unknown_class", "'Maybe'")
    assert_refused(post(f"{model.path}/logging/dataset?wait=60"), 422, "no_labels", "outcome")
    reply = checked(post(outcomes, content="loan,default\n1,No\n2,\n,Yes\n"))
    assert reply["rows"] == model.api.read(f"{model.path}/logging")["outcomes"] == 1
    assert_warned(reply, "missing_target", "1 rows")
    assert_warned(reply, "missing_id", "1 rows")
    marked = checked(post(outcomes, params={"missing": "NA"}, content="loan,default\n3,NA\n4,No"))
    assert marked["rows"] == 1


def test_labelled_rows_become_a_dataset_to_train_on(model):
    api, frame = model.api, live_loans(120)
    frame.loc[3, "student"], frame.loc[4, "income"] = "Retired", np.nan
    model.log().predict(live_loans(50, seed=9))
    checked(api.post(f"{model.path}/predict", content=frame.to_csv(index=False)))
    model.label(frame[:100])
    made = checked(api.post(f"{model.path}/logging/dataset?wait=60"))["result"]["dataset"]
    rows = pd.DataFrame(api.read(f"/datasets/{made}/rows")["rows"])
    pd.testing.assert_frame_equal(rows, frame[:100], check_dtype=False)
    path = api.train([model.dataset, made], "default", "logistic", model.name)
    assert api.read(f"{path}/report")["rows"] == 400
    assert [feature["name"] for feature in api.read(path)["features"]] == FEATURES


def test_training_on_logged_rows_does_not_bring_an_excluded_column_back(model):
    api, frame = model.api, live_loans(120)
    api.train(model.dataset, "default", "lda", model.name, exclude=["income"], alias="production")
    model.log().predict(frame)
    model.label(frame)
    made = checked(api.post(f"{model.path}/logging/dataset?wait=60"))["result"]["dataset"]
    version = api.read(api.train([model.dataset, made], "default", "lda", model.name))
    assert [feature["name"] for feature in version["features"]] == [
        name for name in FEATURES if name != "income"
    ]
    assert_warned(version, "column_left_out", "`income`")


def test_a_dataset_has_no_blank_for_a_cell_that_was_never_logged(model):
    api, frame = model.api, live_loans(50)
    narrow = api.train(model.dataset, "default", "lda", model.name, features=["balance", "student"])
    model.log().predict(frame[:30])
    checked(api.post(f"{narrow}/predict", content=frame[30:].to_csv(index=False)))
    model.label(frame)
    made = checked(api.post(f"{model.path}/logging/dataset?wait=60"))["result"]
    assert_warned(made, "partly_logged", "30 of the 50 rows")
    rows = api.read(f"/datasets/{made['dataset']}/rows")["rows"]
    assert sorted(row["income"] for row in rows) == sorted(frame["income"][:30])
    assert_warned(made, "partly_logged", "income")


def test_the_target_cannot_be_the_id(model):
    reply = model.api.put(f"{model.path}/logging", json={"id_column": "Default"})
    assert_refused(reply, 422, "invalid_column", "is the target")


def test_many_classes_from_a_matrix_and_an_outcome_that_a_version_never_knew(api):
    iris = load_iris(as_frame=True).frame.rename(columns={"target": "default"})
    model = Watched.train(api, iris, algorithm="lda").log()
    frame = iris.assign(loan=range(150))
    matrix = {"name": "x", "shape": [150, 4], "datatype": "FP64"}
    inputs = [matrix | {"data": iris.to_numpy()[:, :4].tolist()}, *tensors(frame[["loan"]])]
    checked(api.post(f"{api.url}/v2{model.path}/infer", json={"inputs": inputs}))
    model.label(frame)
    version = model.version()
    assert version["metrics"]["accuracy"] == pytest.approx(0.98)  # As MASS::lda on its own rows.
    assert version["estimated"]["accuracy"] == pytest.approx(0.98, abs=0.015)
    iris.loc[:20, "default"] = 3
    api.train(api.upload(iris), "default", "lda", model.name)
    model.label(frame[:2].assign(default=3))
    assert_warned(model.monitor(), "unknown_outcome", "2 rows")


def test_a_regression_is_judged_by_its_errors(api):
    model = Watched.train(api, loans(), "balance", "tree", task="regression").log()
    frame = live_loans(80)
    reply = api.predict(model.path, frame.to_dict("records"))
    checked(api.post(f"{model.path}/outcomes", content=frame.to_csv(index=False)))
    values = [each["value"] for each in reply["predictions"]]
    rmse = metrics.root_mean_squared_error(frame.balance, values)
    assert model.version()["metrics"]["rmse"] == pytest.approx(rmse)


def test_an_erased_log_starts_empty_and_its_counts_stay(each_model):
    model, frame = each_model.log(), live_loans(50)
    model.predict(frame)
    model.label(frame)
    assert model.api.delete(f"{model.path}/logging").status_code == 204
    model.log()
    assert model.api.read(f"{model.path}/logging")["size"] == 0
    model.label(frame)
    assert (model.version()["rows"], model.version()["labelled"]) == (50, 0)
