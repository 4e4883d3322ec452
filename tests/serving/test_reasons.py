"""Reasons and contributions are the same on every route."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.inference_protocol.codec import HEADER_LENGTH
from oddsmith_client import Client, OddsmithWarning
from tests.support.codes import assert_refused
from tests.support.loans import FEATURES, ROW, loans, train
from tests.support.server import checked

NEW = loans(40, seed=5)[FEATURES]
BOTH = {"explain": True, "reasons": 2}
READERS = {
    "csv": pl.read_csv,
    "json": pl.read_json,
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc_stream,
}


@pytest.fixture(params=["credit", "numeric"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def online(api, model):
    return api.predict(model.path, NEW.to_dict("records"), **BOTH)["predictions"]


def assert_file_agrees(file, online):
    for row, prediction in zip(file.to_dicts(), online, strict=True):
        parts, reasons = prediction["explanation"], [*prediction["reasons"], {}, {}]
        expected = {f"contribution_{name}": part for name, part in parts["contributions"].items()}
        for place, reason in enumerate(reasons[:2], 1):
            expected[f"reason_{place}"] = reason.get("column")
            expected[f"reason_{place}_contribution"] = reason.get("contribution")
        expected["base"] = parts["base"]
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def batch(api, model, data, **request):
    body = {"model": model.name, "dataset": api.upload(data), **request}
    return api.post("/batches", params={"wait": 120}, json=body)


def test_reasons_are_the_largest_pushes_towards_the_class(online):
    for row, prediction in zip(NEW.to_dict("records"), online, strict=True):
        ranked = sorted(prediction["explanation"]["contributions"].items(), key=lambda c: -c[1])
        assert prediction["reasons"] == [
            {"column": column, "value": row[column], "contribution": contribution}
            for column, contribution in ranked[:2]
            if contribution > 0
        ]
    assert len({len(prediction["reasons"]) for prediction in online}) > 1


def test_a_reason_gives_the_cell_of_any_kind_of_column(api):
    """Each column alone tells the class, so each pushes a late row towards it."""
    early = {"note": "paid in full", "day": "2020-01-05", "plan": "a", "gap": 1}
    late = {"note": "sent to court", "day": "2024-03-01", "plan": "b", "gap": None}
    frame = pd.DataFrame([early | {"late": 0}, late | {"late": 1}] * 60)
    forest = {"name": "random_forest", "n_estimators": 40, "max_features": 1}
    model = train(api, frame, "late", forest, types={"note": "text", "day": "date"})
    rows = [late, late | {"plan": "never seen"}]
    known, unknown = api.predict(model.path, rows, reasons=99)["predictions"]
    assert {reason["column"]: reason["value"] for reason in known["reasons"]} == late
    assert {reason["column"] for reason in unknown["reasons"]} == {"note", "day", "gap"}
    assert "explanation" not in known


@pytest.mark.parametrize("format", READERS)
def test_a_file_holds_the_same(api, model, online, format):
    params = {"format": format, **BOTH}
    reply = api.post(f"{model.path}/predict", params=params, content=NEW.to_csv(index=False))
    assert_file_agrees(READERS[format](io.BytesIO(reply.content)), online)


def test_a_batch_holds_the_same(api, model, online):
    job = checked(batch(api, model, NEW.assign(base="mine"), keep=["base"], **BOTH))
    for format, read in READERS.items():
        content = api.get(f"/batches/{job['id']}/file", params={"format": format}).content
        assert_file_agrees(file := read(io.BytesIO(content)), online)
        assert set(file["input_base"]) == {"mine"}


def test_tensors_hold_the_same(api, model, online):
    inputs = [
        {"name": name, "shape": [len(NEW)], "data": cells}
        | {"datatype": "BYTES" if name == "student" else "FP64"}
        for name, cells in NEW.to_dict("list").items()
    ]
    url, request = f"{api.url}/v2/models/{model.name}/infer", {"inputs": inputs, "parameters": BOTH}
    outputs = checked(api.post(url, json=request))["outputs"]
    tensors = {each["name"]: np.reshape(each["data"], each["shape"]).tolist() for each in outputs}
    for row, prediction in enumerate(online):
        parts, reasons = prediction["explanation"], [*prediction["reasons"], {}, {}][:2]
        named = dict(zip(tensors["columns"], tensors["contributions"][row], strict=True))
        assert (named, tensors["base"][row]) == (parts["contributions"], [parts["base"]])
        assert tensors["reasons"][row] == [reason.get("column", "") for reason in reasons]
        assert tensors["reason_contributions"][row] == [r.get("contribution", 0) for r in reasons]

    binary = [{"name": "contributions", "parameters": {"binary_data": True}}]
    reply = api.post(url, json=request | {"outputs": binary})
    content = reply.content[int(reply.headers[HEADER_LENGTH.decode()]) :]
    assert np.frombuffer(content).tolist() == np.ravel(tensors["contributions"]).tolist()


@pytest.mark.parametrize("keep", [{}, {"keep": ["income"]}], ids=["a request", "a batch"])
def test_the_client_gives_the_same(api, credit, keep):
    online = api.predict(credit.path, NEW.to_dict("records"), **BOTH)["predictions"]
    with Client(api.url) as odds:
        frame = odds.predict(credit.name, NEW, threshold=0, strict=True, **BOTH, **keep)
        with pytest.warns(OddsmithWarning, match="student"):
            odds.predict(credit.name, NEW.assign(student="Maybe"), reasons=1, **keep)
    assert set(frame["label"]) == {"Yes"}
    assert_file_agrees(
        pl.from_dicts(json.loads(frame.to_json(orient="records", double_precision=15))), online
    )


def test_no_rows_give_the_columns_alone(api, credit):
    reply = api.post(f"{credit.path}/predict", params={"format": "csv", "reasons": 1}, json=[])
    assert reply.text.strip().endswith("warnings,reason_1,reason_1_contribution")


def test_a_regressions_reasons_raise_its_value(api, regression):
    answers = api.predict(regression.path, loans(20).to_dict("records"), reasons=1)["predictions"]
    highest = max(answers, key=lambda answer: answer["value"])
    assert highest["reasons"][0]["contribution"] > 0


def test_a_strict_batch_names_the_unusual_row(api, credit):
    reply = batch(api, credit, [ROW, ROW | {"student": "Maybe"}], strict=True)
    assert_refused(reply, 422, "unusual_values", "Row 1")


def test_what_cannot_apply_is_refused_before_a_job_is_queued(api, numeric):
    body = {"model": numeric.name, "dataset": api.upload(NEW)}
    reply = api.post("/batches", json=body | {"threshold": 0.2})
    assert_refused(reply, 422, "threshold_not_applicable", "two classes")
    assert_refused(
        api.post("/batches", json=body | {"reasons": 0}), 422, "invalid_request", "reasons"
    )
