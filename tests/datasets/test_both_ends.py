"""A value means the same when a model is trained and when it is asked."""

import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.support.needs import shared_file
from tests.support.server import checked

ASKED = [
    {"amount": 1234.5, "rate": 0.125, "zip": "02139", "member": True},
    {"amount": 2.345, "rate": None, "zip": "10001", "member": False},
]
GERMAN = "ZIP ;Member;rate;amount\n02139;TRUE;12,5%;1.234,5\n10001;FALSE;NA;2,345\n"


@pytest.fixture(scope="module")
def version(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "amount": random.uniform(0, 3000, 80).round(2),
            "rate": random.random(80).round(2),
            "zip": random.choice(["02139", "10001"], 80),
            "member": random.random(80) > 0.5,
            "y": random.choice(["yes", "no"], 80),
        }
    )
    table.to_excel(content := io.BytesIO(), index=False)
    return api.train(api.upload(content.getvalue()), "y", "logistic")


def test_a_model_from_a_workbook_answers_every_format_alike(api, version):
    expected = api.predict(version, ASKED)["predictions"]
    pl.DataFrame(ASKED).write_parquet(parquet := io.BytesIO())
    lines = pl.DataFrame(ASKED).write_ndjson()
    for content in (GERMAN, gzip.compress(GERMAN.encode()), parquet.getvalue(), lines):
        assert checked(api.post(f"{version}/predict", content=content))["predictions"] == expected


def test_a_doubtful_or_bad_cell_in_a_posted_file_is_named(api, version):
    for cell, words in (("1,234", "`decimal`"), ("lots", "'lots'")):
        content = f"amount;rate;zip;member\n5;0;10001;true\n{cell};0;10001;true\n"
        [fault] = api.post(f"{version}/predict", content=content).json()["errors"]
        assert (fault["line"], fault["column"]) == (3, "amount")
        assert words in fault["message"]


def test_a_header_alone_gets_no_predictions(api, version):
    reply = checked(api.post(f"{version}/predict", content="amount,rate,zip,member\n"))
    assert reply["predictions"] == []


def test_training_refuses_one_word_far_down_a_column_of_numbers(api):
    cells = [f"{n / 8},{n % 2}" for n in range(90_000)]
    dataset = api.upload("\n".join(["x,y", *cells, "oops,1"]))
    body = {"dataset": dataset, "target": "y"}
    problem = api.post("/models/stray/versions", params={"wait": 60}, json=body).json()
    assert problem["status"] == 422
    assert "line 90002 has 'oops'" in problem["detail"]


def test_training_names_every_column_with_a_stray_cell_at_once(api):
    cells = [f"{n / 8},{n / 4},{n / 2},{n % 2}" for n in range(60)]
    dataset = api.upload("\n".join(["a,b,c,y", *cells, "oops,>3,lost,1"]))
    body = {"dataset": dataset, "target": "y", "exclude": ["c"]}
    problem = api.post("/models/stray/versions", json=body).json()
    assert problem["detail"].endswith("The same goes for `b` ('>3').")
    assert [(each["column"], each["line"]) for each in problem["errors"]] == [("a", 62), ("b", 62)]


@pytest.mark.parametrize(
    ("name", "rows", "types"),
    [
        ("adult", 32_561, "ncncncccccnnncc"),
        ("bank_marketing", 4521, "nccccncccncnnnncc"),
        ("german_credit", 1000, "cnccnccnccncnccncnccn"),
        ("penguins", 344, "ccnnnncn"),
        ("sms_spam", 5574, "ct"),
    ],
)
def test_real_files_are_read_as_they_are(api, name, rows, types):
    dataset = api.read(f"/datasets/{api.upload(shared_file(f'data/{name}.csv'))}")
    assert dataset["rows"] == rows
    assert "".join(column["type"][0] for column in dataset["columns"]) == types
    assert not any(column["identifier"] for column in dataset["columns"])
