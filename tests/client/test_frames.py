"""Frames in, and frames out."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from oddsmith_client import InvalidRequest, NotFound, OddsmithWarning, scoring
from tests.support.loans import FEATURES, expected_risk, loans

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith_client.OddsmithWarning")

NEW = loans(300, seed=1)[FEATURES].set_axis([f"applicant {n}" for n in range(300, 0, -1)])


def in_polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


@pytest.fixture(scope="module")
def credit(odds):
    return odds.train("from-frames", loans(), target="default", algorithm="logistic")["model"]


@pytest.fixture(params=["one request", "batch"])
def either_way(request, monkeypatch, odds):
    if request.param == "batch":
        monkeypatch.setattr(scoring, "ONE_REQUEST_BYTES", 0)
    before = odds.datasets(), len(odds.jobs(kind="batch"))
    yield
    assert odds.datasets() == before[0]
    assert (len(odds.jobs(kind="batch")) > before[1]) == (request.param == "batch")


@pytest.fixture(scope="module")
def gapped(odds):
    rows = b"north,1,no\n" * 20 + b"south,2,no\n" * 20 + b",2,yes\n" * 20 + b"north,,yes\n" * 20
    return odds.train("gapped", b"town,debt,late\n" + rows, "late", algorithm="tree")["model"]


@pytest.mark.parametrize(
    "table",
    [b"town,debt\nNA,2\nnorth,-9\n", [{"town": "NA", "debt": 2}, {"town": "north", "debt": -9}]],
)
def test_the_marks_that_a_caller_names_are_missing(odds, gapped, table, either_way):
    answers = odds.predict(gapped, table, missing="NA,-9")
    # A leaf of 20 late rows, and three more in the overall shares.
    assert [row["probability_yes"] for row in answers] == pytest.approx([21.5 / 23] * 2)
    assert not any(row["warnings"] for row in answers)
    probabilities = odds.predict_proba(gapped, table, missing="NA,-9")
    assert [row["yes"] for row in probabilities] == [row["probability_yes"] for row in answers]


@pytest.fixture(scope="module")
def regional(odds):
    """Trained on real nulls. `NA` is a level of `region` alone."""
    rows = [
        ("EU", "north", "no"),
        ("EU", "south", "no"),
        ("EU", None, "yes"),
        ("NA", "north", "yes"),
    ]
    frame = pd.DataFrame(rows * 20, columns=["region", "town", "late"])
    return odds.train("regional", frame, "late", algorithm="tree")["model"]


@pytest.mark.parametrize("mark", ["NA", "#N/A", "null"])
@pytest.mark.parametrize("as_file", [True, False])
def test_a_usual_mark_that_is_no_level_is_missing(odds, regional, mark, as_file, either_way):
    frame = pd.DataFrame({"region": ["EU", "NA", "EU"], "town": [mark, "north", "east"]})
    table = frame.to_csv(index=False).encode() if as_file else frame.to_dict("records")
    answers = odds.predict(regional, table)
    assert [row["probability_yes"] for row in answers[:2]] == pytest.approx([21.5 / 23] * 2)
    assert [row["warnings"] for row in answers] == [None, None, "unknown_category: town"]


def test_an_evaluation_reads_such_a_mark_as_missing(odds, regional):
    rows = b"EU,north,no\nEU,south,no\nEU,NA,yes\nNA,north,yes\n" * 30
    dataset, loss = odds.upload(b"region,town,late\n" + rows)["id"], -np.log(21.5 / 23)
    result = odds.compare(dataset, regional)
    assert result["reports"][0]["metrics"]["log_loss"] == pytest.approx(loss, abs=0.02)
    assert [column["psi"] for column in result["drift"][0]["columns"]] == pytest.approx([0, 0])


def test_a_mark_in_place_of_a_text_is_missing(odds, either_way):
    notes = [(f"paid bill {n} on time", "no") for n in range(60)] + [(None, "yes")] * 30
    frame = pd.DataFrame(notes, columns=["note", "late"]).assign(town=["a", "b"] * 45)
    model = odds.train("noted", frame, "late", algorithm="tree", types={"note": "text"})
    odds.delete_dataset(model["dataset"])
    rows = [{"note": note, "town": "a"} for note in ("NA", None)]
    for table in (rows, b"note,town\nNA,a\n,a\n"):
        marked, empty = odds.predict("noted", table)
        assert marked == empty
        assert marked["probability_yes"] == pytest.approx((30 + 3 / 3) / 33)


def test_named_marks_leave_the_rest_of_a_json_request_as_it_is(api, gapped):
    def post(*rows, **options):
        body = {"rows": rows, **options}
        return api.post(f"/models/{gapped}/predict", params={"missing": "-9"}, json=body)

    row = {"town": "north", "debt": -9, "tags": ["unused"]}
    (answer,) = post(row, threshold=0.95).json()["predictions"]
    assert (answer["label"], answer["probabilities"]["yes"]) == ("no", pytest.approx(21.5 / 23))
    assert post().json()["predictions"] == []
    assert post(row, {"town": "north"}).status_code == 422


def test_each_kind_of_table_comes_back_as_itself(odds, credit, either_way):
    risk = pytest.approx(expected_risk(NEW), abs=1e-8)
    frame = odds.predict_proba(credit, NEW)
    assert (list(frame), list(frame.index)) == (["No", "Yes"], list(NEW.index))
    assert frame["Yes"].tolist() == risk
    assert odds.predict_proba(credit, in_polars(NEW)).get_column("Yes").to_list() == risk
    assert [row["Yes"] for row in odds.predict_proba(credit, NEW.to_dict("records"))] == risk
    labels = np.where(np.array(expected_risk(NEW)) >= 0.5, "Yes", "No").tolist()
    assert odds.predict(credit, NEW)["label"].tolist() == labels


def test_an_empty_row_keeps_its_place_and_is_warned_of(odds, credit, either_way):
    rows = NEW.head(3).reindex([NEW.index[0], "empty", NEW.index[2]])
    with pytest.warns(OddsmithWarning, match="unexpected_missing: in 1 of the rows") as caught:
        scored = odds.predict_proba(credit, rows)
    assert caught[0].filename == __file__
    assert scored["Yes"].drop("empty").tolist() == pytest.approx(expected_risk(NEW.iloc[[0, 2]]))


def test_a_frame_with_no_rows_gets_one_back(odds, credit):
    for empty in NEW[:0], in_polars(NEW)[:0]:
        scored = odds.predict_proba(credit, empty)
        assert (list(scored.columns), len(scored)) == (["No", "Yes"], 0)
        assert len(odds.predict(credit, empty, reasons=1)) == 0


@pytest.mark.parametrize("dtype", [">f8", np.longdouble])
def test_numbers_that_arrow_has_no_type_for(odds, credit, dtype):
    scored = odds.predict_proba(credit, NEW.astype({"balance": dtype}))
    assert scored["Yes"].tolist() == pytest.approx(expected_risk(NEW), abs=1e-8)


def test_a_batch_of_several_blocks_is_one_arrow_stream(odds, credit):
    many, file = pd.concat([NEW] * 1200), io.BytesIO()
    odds.predict_to_file(credit, many, file, format="arrow", keep=["balance"])
    scored = pl.read_ipc_stream(file.getvalue())
    assert scored["balance"].to_list() == many["balance"].tolist()


def test_pandas_types_arrive_as_what_they_are(odds):
    frame = pd.DataFrame(
        {
            "whole": pd.array([1, None, 3], "Int64"),
            "real": pd.array([0.1, None, 1e-300], "Float64"),
            "single": np.array([0.1, np.nan, 2], np.float32),
            "half": np.array([0.5, 1, 2], np.float16),
            "flag": [True, False, True],
            "code": ["007", None, "Namibia, NA"],
            "level": pd.Categorical(["b", "a", None]),
            "day": pd.to_datetime(["2024-01-31", None, "2024-03-01"]),
            7: np.arange(6).reshape(3, 2)[:, 1],
        }
    )
    dataset = odds.upload(frame)
    types = [column["type"] for column in dataset["columns"]]
    assert types == ["number"] * 4 + ["category"] * 3 + ["date", "number"]
    rows = odds.call("GET", f"/datasets/{dataset['id']}/rows")["rows"]
    assert [list(row.values()) for row in rows[:2]] == [
        [1, 0.1, 0.1, 0.5, "true", "007", "b", "2024-01-31", 1],
        [None, None, None, 1, "false", None, "a", None, 3],
    ]


def test_a_categorical_of_numbers_is_a_category(odds):
    frame = loans().assign(branch=lambda rows: pd.Categorical(np.arange(len(rows)) % 3 + 10))
    odds.train("branches", frame, "default", algorithm="lda")
    assert {"name": "branch", "type": "category"} in odds.version("branches")["features"]


def test_problems_are_raised_and_leave_no_dataset(odds, credit):
    before = odds.datasets()
    with pytest.raises(InvalidRequest, match="defualt") as caught:
        odds.train("never", loans(), target="defualt")
    assert (caught.value.status, caught.value.code) == (422, "missing_column")
    assert odds.datasets() == before
    with pytest.raises(NotFound):
        odds.predict_proba("never", NEW)
    with pytest.raises(InvalidRequest) as caught:
        odds.predict_proba(credit, NEW.head(2).assign(balance=[1, "lots"]))
    assert (caught.value.errors[0]["row"], caught.value.errors[0]["column"]) == (1, "balance")
    with pytest.raises(TypeError, match="got ndarray"):
        odds.predict_proba(credit, NEW.to_numpy())


def test_a_promotion_passes_on_its_warnings(odds):
    for features in (FEATURES[:1], FEATURES):
        odds.train("shadowed", loans(), "default", algorithm="lda", features=features)
    with pytest.warns(OddsmithWarning, match="shadow_differs"):
        odds.promote("shadowed", 1, shadow=2)


def test_a_regression_has_values_and_no_probabilities(odds):
    odds.train("incomes", loans(), "income", task="regression", algorithm="tree")
    assert list(odds.predict("incomes", loans(5))) == ["value", "warnings"]
    with pytest.raises(InvalidRequest, match="regression"):
        odds.predict_proba("incomes", loans(5))
