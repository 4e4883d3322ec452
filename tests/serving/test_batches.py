import csv
import io

import numpy as np
import polars as pl
import pytest

from app.batches import archive
from app.scoring import frames
from tests.support.loans import FEATURES, ROW, expected_risk, loans, risks, train
from tests.support.server import checked

READERS = {"csv": pl.read_csv, "json": pl.read_json, "parquet": pl.read_parquet}


def score(api, model, data, **request):
    body = {"model": model.name, "dataset": api.upload(data), **request}
    job = checked(api.post("/batches", params={"wait": 120}, json=body))
    assert job["status"] == "succeeded"
    return job


def download(api, job, format="csv"):
    response = api.get(f"/batches/{job['id']}/file", params={"format": format})
    assert response.status_code == 200, response.text
    return io.BytesIO(response.content)


def test_a_dataset_is_scored_downloaded_and_deleted(each_api):
    api = each_api
    model, new = train(api, loans(), "default"), loans(50, seed=2).reset_index(names="id")
    job = score(api, model, new, keep=["id"])
    assert (job["result"]["version"], job["result"]["rows"]) == (1, 50)
    online = api.predict(model.path, new.to_dict("records"))
    for format, read in READERS.items():
        scored = read(download(api, job, format))
        assert scored.columns == ["id", "label", "probability_No", "probability_Yes", "warnings"]
        assert scored["id"].to_list() == list(range(50))
        assert scored["label"].to_list() == [row["label"] for row in online["predictions"]]
        assert scored["probability_Yes"].to_list() == pytest.approx(risks(online), abs=1e-12)
    assert job["id"] in [batch["id"] for batch in api.read("/batches")["items"]]
    assert api.delete(f"/batches/{job['id']}").status_code == 204
    assert api.get(f"/batches/{job['id']}/file").status_code == 404


def test_many_blocks_keep_their_order(api, credit):
    new = loans(300_000, seed=3)[FEATURES]
    content = pl.DataFrame(new.to_dict("list")).write_csv() + "1500,40000,Maybe\n"
    job = score(api, credit, content)
    assert len(new) > frames.block_rows(4)
    for format in ("csv", "parquet"):
        scored = READERS[format](download(api, job, format))
        np.testing.assert_allclose(scored["probability_Yes"][:-1], expected_risk(new), atol=1e-8)
        assert scored["warnings"].is_not_null().arg_true().to_list() == [300_000]


def test_json_blocks_join_into_one_list():
    blocks = [archive.write_block(pl.DataFrame({"a": a}), a[0]) for a in ([1, 2], [3])]
    stored = io.BytesIO(b"".join([*blocks, archive.END]))
    assert b"".join(archive.as_text(stored, "json")) == b'[{"a":1},{"a":2},{"a":3}]'


def test_each_row_lists_its_warnings(api, credit):
    job = score(api, credit, [ROW, {**ROW, "balance": 1e7, "student": "Maybe"}, ROW])
    warnings = pl.read_parquet(download(api, job, "parquet"))["warnings"].to_list()
    assert warnings == [None, "out_of_range: balance; unknown_category: student", None]
    assert [warning["column"] for warning in job["result"]["warnings"]] == ["balance", "student"]
    assert job["result"]["warnings"][1]["message"] == (
        "In 1 of the rows, 'student' holds a category that training never saw: 'Maybe'."
    )


def test_csv_holds_no_formula_and_other_formats_hold_the_text_itself(api, credit):
    notes = ["=CMD()", "@SUM(A1)", "-2+3", "+x", "-1", 'a,"b"\nc', "007"]
    rows = [{**ROW, "=note": note, "label": "mine"} for note in notes]
    job = score(api, credit, rows, keep=["=note", "label"])
    header, *lines = csv.reader(io.TextIOWrapper(download(api, job), newline=""))
    assert header[:3] == ["'=note", "input_label", "label"]
    assert [line[0] for line in lines] == [f"'{note}" for note in notes[:4]] + notes[4:]
    assert pl.read_json(download(api, job, "json"))["=note"].to_list() == notes


def test_a_label_is_plain_text_in_parquet_and_no_formula_in_csv(api):
    rows = [{"x": x, "y": "=A1" if x < 10 else "b"} for x in range(20)]
    job = score(api, train(api, rows, "y", "tree"), [{"x": 0}, {"x": 19}])
    labels = pl.read_parquet(download(api, job, "parquet"))["label"]
    assert (labels.dtype, labels.to_list()) == (pl.String, ["=A1", "b"])
    assert pl.read_csv(download(api, job))["label"].to_list() == ["'=A1", "b"]


def test_a_missing_text_leaves_the_priors_in_rows_a_file_and_a_batch(api):
    rows = [{"text": f"win a prize {n}", "y": "spam"} for n in range(10)]
    rows += [{"text": f"see you at {n}", "y": "ham"} for n in range(30)]
    model = train(
        api, rows, "y", {"name": "naive_bayes", "text": "bernoulli"}, types={"text": "text"}
    )
    file = "id,text\n1,\n2,unheard of\n"
    by_rows = api.predict(model.path, [{"text": None}, {"text": "unheard of"}])["predictions"]
    assert checked(api.post(f"{model.path}/predict", content=file))["predictions"] == by_rows
    chances = [row["probabilities"]["spam"] for row in by_rows]
    assert chances[0] == pytest.approx(0.25) != chances[1]
    batch = pl.read_csv(download(api, score(api, model, file)))
    assert batch["probability_spam"].to_list() == pytest.approx(chances, abs=1e-12)


def test_a_regression_gives_values(api, regression):
    scored = pl.read_csv(download(api, score(api, regression, loans(10))))
    online = api.predict(regression.path, loans(10).to_dict("records"))["predictions"]
    assert scored["value"].to_list() == pytest.approx([row["value"] for row in online], abs=1e-12)


def test_what_cannot_be_scored_is_refused(api, credit):
    def start(rows, **request):
        body = {"model": credit.name, "dataset": api.upload(rows), **request}
        return api.post("/batches", params={"wait": 60}, json=body)

    assert start([ROW], version=9).status_code == 404
    assert start([ROW], keep=["nothing"]).status_code == 422
    assert start([{"balance": 1, "income": 2}]).json()["errors"][0]["column"] == "student"
    failed = start([ROW, {**ROW, "income": "lots"}])
    assert (failed.status_code, failed.json()["errors"][0]["column"]) == (422, "income")
    assert api.get(f"/batches/{failed.json()['job']}/file").status_code == 409
