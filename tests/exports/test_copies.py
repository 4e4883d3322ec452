"""An export from one server, imported by another on the other database."""

import hashlib
import io
import json
import uuid
import zipfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss

import app.registry.exports.reading  # noqa: F401  (registers what an export stores)
from models.core import stored
from tests.support.codes import assert_refused, assert_warned
from tests.support.exported import customers, import_file, imported, repacked
from tests.support.frames import records
from tests.support.onnx_files import run_onnx
from tests.support.server import checked

ROWS = customers(240).assign(note=lambda f: "a letter about " + f.shop + " and " + f.y)
NEW_ROWS = customers(60, seed=1).assign(note="a letter about no shop")
MEMBERS = [{"name": "lda"}, {"name": "gradient_boosting", "n_estimators": 10}]


@pytest.fixture(scope="module")
def staging(sqlite_server):
    return sqlite_server.api


@pytest.fixture(scope="module")
def production(postgresql_server):
    return postgresql_server.api


@pytest.fixture(scope="module")
def dataset(staging):
    return staging.upload(ROWS)


@pytest.fixture(scope="module")
def version(staging, dataset):
    algorithm = {"name": "voting", "estimators": MEMBERS}
    request = {"types": {"note": "text"}, "calibration": "sigmoid", "threshold": 0.4}
    return staging.train(dataset, "y", algorithm, **request)


@pytest.fixture(scope="module")
def file(staging, version):
    return staging.get(f"{version}/export").content


@pytest.fixture(scope="module")
def copy(production, file):
    return imported(production, file)


def answers(api, version):
    return api.predict(version, records(NEW_ROWS), explain=True)["predictions"]


def test_a_copy_answers_and_reports_alike(staging, version, production, copy):
    assert answers(production, copy) == answers(staging, version)
    assert production.read(f"{copy}/report") == staging.read(f"{version}/report")
    own = {"model": None, "created_at": None}
    assert production.read(copy) | own == staging.read(version) | own
    assert production.get(f"{production.url}/ui{copy}").status_code == 200


def test_the_same_file_comes_back_from_either_database(staging, production, file, copy):
    again = production.get(f"{copy}/export")
    assert again.content == file
    assert again.headers["ETag"] == f'"{hashlib.sha256(file).hexdigest()}"'
    assert again.headers["Content-Disposition"].endswith('-1.oddsmith"')
    assert staging.get(f"{imported(staging, again.content)}/export").content == file


def test_a_copy_measures_the_same_drift(staging, version, production, copy):
    def evaluate(api, path):
        candidates = [{"model": path.split("/")[2]}]
        body = {"dataset": api.upload(NEW_ROWS.assign(age=NEW_ROWS.age + 30)), "target": "y"}
        job = api.post("/evaluations?wait=60", json=body | {"candidates": candidates})
        return checked(job)["result"]["drift"][0] | {"model": None}

    drift = evaluate(production, copy)
    assert drift == evaluate(staging, version)
    assert drift["columns"][0]["level"] == "large"


def test_a_copys_summary_lacks_only_its_rows(staging, version, production, copy):
    summary = staging.read(f"{version}/summary")
    discriminant = summary["members"][0]["summary"]
    for projection in ("projection", "principal_components"):
        assert len(discriminant[projection]["points"]) > 100
        discriminant[projection]["points"] = []
    assert discriminant["assumptions"]["outliers"]["farthest"]
    discriminant["assumptions"]["outliers"]["farthest"] = []
    assert production.read(f"{copy}/summary") == summary


@pytest.mark.parametrize("algorithm", ["qda", "logistic"])
def test_nothing_in_an_export_has_an_entry_for_each_row(staging, algorithm):
    rows = customers(1213).assign(family=[f"family-{row // 3}" for row in range(1213)])
    version = staging.train(staging.upload(rows), "y", algorithm, evaluation={"group": "family"})
    file = staging.get(f"{version}/export").content
    assert b"family-" not in file
    with zipfile.ZipFile(io.BytesIO(file)) as parts:
        for name in ("model.npz", "drift.npz"):
            arrays = dict(np.load(io.BytesIO(parts.read(name))))
            assert max(max(a.shape) for key, a in arrays.items() if key != "manifest") < 100
        assert len(stored.load(parts.read("drift.npz")).fingerprints) == 0
        assert b'"at":' not in parts.read("summary.json")
        assert b'"row":' not in parts.read("summary.json") + parts.read("report.json")
        example = json.loads(parts.read("version.json"))["example"]["rows"][0]
    assert not (rows[list(example)] == pd.Series(example)).all(axis=1).any()


def test_a_copy_refuses_to_recount(production, copy, file):
    assert production.read(f"{copy}/report", threshold=0.4) == production.read(f"{copy}/report")
    recount = production.get(f"{copy}/report", params={"threshold": 0.2})
    assert_refused(recount, 422, "not_evaluated", "came in an export")
    change = production.post(copy.removesuffix("/1"), json={"from_version": 1, "threshold": 0.2})
    assert_refused(change, 422, "not_evaluated", "came in an export")
    assert_refused(import_file(production, file, threshold=0.2), 422, "invalid_option", "`dataset`")
    assert_refused(import_file(production, file, classes="a"), 422, "invalid_option", "`classes`")


def test_a_dataset_gives_a_copy_a_new_report(staging, dataset, production, copy, file):
    options = {"target": "y", "threshold": 0.2}
    measured = imported(production, file, dataset=production.upload(NEW_ROWS), **options)
    report = production.read(f"{measured}/report")
    positive = report["positive_class"]
    scores = np.array([each["probabilities"][positive] for each in answers(production, copy)])
    assert report["counts"]["tp"] == ((scores >= 0.2) & (NEW_ROWS.y == positive)).sum()
    assert_warned(report, "training_rows_unknown", "too good")
    trained_on = import_file(staging, file, dataset=dataset, **options)
    assert_refused(trained_on, 422, "invalid_option", "trained on this dataset")


def test_a_copys_new_report_is_of_the_answers_that_it_serves(staging, production):
    old, new = (rows.fillna({"income": -999}).assign(w=2) for rows in (customers(240), NEW_ROWS))
    version = staging.train(staging.upload(old, missing=["-999"]), "y", "lda", weights="w")
    file = staging.get(f"{version}/export").content
    copy = imported(production, file, dataset=production.upload(new), target="y")
    served = production.predict(copy, records(new))["predictions"]
    expected = brier_score_loss(new.y == "yes", [each["probabilities"]["yes"] for each in served])
    assert production.read(f"{copy}/report")["metrics"]["brier"] == pytest.approx(expected)
    assert "weighted by" not in production.get(f"{production.url}/ui{copy}").text


def test_an_exports_texts_stay_text_on_the_pages(production, file):
    markup = f"<script>alert('{uuid.uuid4().hex}')</script>"

    def marked(value):
        if isinstance(value, dict):
            checked_names = "classes", "positive_class", "method"
            return {k: v if k in checked_names else marked(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(marked, value))
        return markup if isinstance(value, str) else value

    def mark(content):
        return json.dumps(marked(json.loads(content))).encode()

    copy = imported(production, repacked(file, report=mark, summary=mark))
    page = production.get(f"{production.url}/ui{copy}")
    assert page.status_code == 200
    assert "&lt;script&gt;alert" in page.text
    assert "<script>alert" not in page.text


def test_a_damaged_file_is_refused_and_leaves_nothing(production, file):
    for damaged in (file[:-30], file.replace(b'"threshold":0.4', b'"threshold":0.9')):
        reply = import_file(production, damaged, "never-made")
        assert_refused(reply, 422, "invalid_model", "damaged")
    assert production.get("/models/never-made").status_code == 404


def test_onnx_reads_cells_by_the_versions_own_marks(staging):
    rows = customers(240).fillna({"region": "?", "income": -999})
    version = staging.train(staging.upload(rows, missing=["?", "-999"]), "y")
    reply = staging.get(f"{version}/export", params={"format": "onnx"})
    probabilities, exact = run_onnx(reply.content, rows)
    ours = staging.predict(version, records(rows))["predictions"]
    assert exact.all()
    assert_allclose(probabilities, [list(p["probabilities"].values()) for p in ours], atol=1e-12)


def test_onnx_reads_levels_as_the_training_file_spelt_them(staging):
    rows = customers(240)
    rows["region"] = " " + rows["region"] + " side  "
    rows["shop"] = [f"{n % 3}.0" for n in range(240)]
    rows["member"] = ["TRUE", "FALSE", "TRUE", "  "] * 60
    options = {"algorithm": {"name": "lda"}, "types": {"shop": "category"}}
    version = staging.train(staging.upload(rows), "y", **options)
    graph = staging.get(f"{version}/export", params={"format": "onnx"}).content
    for some in rows, rows[3:4]:
        probabilities, exact = run_onnx(graph, some)
        ours = staging.predict(version, records(some))["predictions"]
        assert exact.all()
        expected = [list(each["probabilities"].values()) for each in ours]
        assert_allclose(probabilities, expected, atol=1e-12)


def test_text_has_no_onnx_form(staging, version):
    reply = staging.get(f"{version}/export", params={"format": "onnx"})
    assert_refused(reply, 422, "cannot_export", "`note`")


def test_an_imported_booster_leaves_in_both_formats(staging, production):
    rows = ROWS[["age", "income", "fines", "shop"]].astype({"shop": "category"})
    options = {"zero_as_missing": True, "min_child_samples": 2, "min_data_per_group": 2}
    fitted = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1, **options)
    expected = fitted.fit(rows, ROWS.y).predict_proba(rows)
    version = imported(staging, fitted.booster_.model_to_string())
    copy = imported(production, staging.get(f"{version}/export").content)
    graph = production.get(f"{copy}/export", params={"format": "onnx"}).content
    probabilities, exact = run_onnx(graph, rows)
    assert exact.all()
    assert_allclose(probabilities, expected, rtol=0, atol=1e-12)


def test_the_first_format_still_opens(production):
    """The file is LDA on the irises. Never write it again."""
    copy = imported(
        production, (Path(__file__).parents[1] / "stored/format-1.oddsmith").read_bytes()
    )
    names = [feature["name"] for feature in production.read(copy)["features"]]
    flower = dict(zip(names, [5.9, 3.2, 4.8, 1.8], strict=True))
    (answer,) = production.predict(copy, [flower])["predictions"]
    assert round(answer["probabilities"]["virginica"], 4) == 0.7468  # As MASS::lda has it.
    assert production.read(f"{copy}/report")["rows"] == 150


@pytest.mark.parametrize(
    "edit",
    [{"importances": [{"rise": 1, "importance": "a"}]}, {"effects": [3]}, {"coefficients": 7}],
)
def test_a_summary_that_its_page_could_not_draw_is_refused(api, edit):
    file = api.get(f"{api.train('example-play-tennis', 'PlayTennis', 'tree')}/export").content
    edited = repacked(file, summary=lambda old: json.dumps(json.loads(old) | edit).encode())
    assert_refused(import_file(api, edited), 422, "invalid_model", "cannot be drawn")
