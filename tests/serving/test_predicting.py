import gzip
import io
import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.prediction.schemas import PredictionsOut
from app.serving.call import INLINE_BYTES
from tests.support.loans import FEATURES, ROW, expected_risk, loans, risks, train
from tests.support.server import checked

NEW = loans(25, seed=1)[FEATURES]
RECORDS = NEW.to_dict("records")


def post(api, model, content, **options):
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return api.post(f"{model.path}/predict", content=content, **options)


def refused(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()


def test_production_answers_as_scikit_learn_does(api, credit):
    reply = checked(api.post(f"/models/{credit.name}/predict", json={"rows": RECORDS}))
    expected = expected_risk(NEW)
    assert risks(reply) == pytest.approx(expected, abs=1e-8)
    assert risks(reply, "No") == pytest.approx(1 - expected, abs=1e-8)
    labels = [prediction["label"] for prediction in reply.pop("predictions")]
    assert labels == np.where(expected >= 0.5, "Yes", "No").tolist()
    about = {"positive_class": "Yes", "threshold": 0.5, "warnings": []}
    assert reply == {"model": credit.name, "version": 1, **about}


def _binary(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _form(content):
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    return head + content + b"\r\n--x--\r\n"


CSV = NEW.to_csv(index=False).encode()
BODIES = {
    "reordered": {"rows": NEW[FEATURES[::-1]].to_dict("records")},
    "extra columns": {"rows": [{"id": "é", "more": {"a": [1]}, **row} for row in RECORDS]},
    "numbers as text": {"rows": NEW.astype(str).to_dict("records")},
    "case and spaces": {
        "rows": [
            {" Balance": row["balance"], "INCOME": row["income"], "student": row["student"].lower()}
            for row in RECORDS
        ]
    },
    "lists": {"columns": ["x", *FEATURES], "rows": [[0, *row.values()] for row in RECORDS]},
    "bare records": RECORDS,
    "indented, with a mark": b"\xef\xbb\xbf" + json.dumps({"rows": RECORDS}, indent=2).encode(),
    "json lines": NEW.to_json(orient="records", lines=True),
    "csv": CSV,
    "decimal commas": NEW.to_csv(index=False, sep=";", decimal=","),
    "gzip file": gzip.compress(CSV),
    "parquet": _binary(pl.DataFrame(RECORDS).write_parquet),
    "workbook": _binary(lambda file: NEW.to_excel(file, index=False)),
}


@pytest.mark.parametrize("form", BODIES)
def test_every_form_of_the_same_rows_gets_the_same_answer(api, credit, form):
    reply = checked(post(api, credit, BODIES[form]))
    assert risks(reply) == pytest.approx(risks(api.predict(credit.path, RECORDS)), abs=1e-12)
    assert reply["warnings"] == []


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (gzip.compress(json.dumps({"rows": RECORDS}).encode()), {"Content-Encoding": "gzip"}),
        (_form(CSV), {"Content-Type": "multipart/form-data; boundary=x"}),
    ],
    ids=["content encoding", "multipart"],
)
def test_wrapped_bodies(api, credit, content, headers):
    reply = checked(post(api, credit, content, headers=headers))
    assert risks(reply) == pytest.approx(expected_risk(NEW), abs=1e-8)


@pytest.mark.parametrize("odd", [{"student": "Maybe"}, {"balance": 1e9}], ids=["helper", "thread"])
def test_a_large_body_gets_the_answers_of_small_ones(api, credit, odd):
    alone = [risks(api.predict(credit.path, [row]))[0] for row in RECORDS]
    rows = [*RECORDS * 4000, ROW | odd]
    assert len(json.dumps(rows, separators=",:")) > INLINE_BYTES
    reply = api.predict(credit.path, rows)
    np.testing.assert_allclose(risks(reply)[:-1], alone * 4000, rtol=0, atol=1e-12)
    assert reply["warnings"][0]["rows"] == [100_000]


def test_text_gets_one_answer_from_json_and_from_a_file(api, mail):
    rows = [
        {"subject": "PRIZE money money", "body": "unheard of", "size": 3},
        {"subject": "lunch", "body": None, "size": 30},
    ]
    reply = api.predict(mail.path, rows)
    from_file = checked(post(api, mail, pd.DataFrame(rows).to_csv(index=False)))
    assert [prediction["label"] for prediction in reply["predictions"]] == ["spam", "ham"]
    assert risks(reply, "spam") == pytest.approx(risks(from_file, "spam"), abs=1e-12)
    assert reply["warnings"] == from_file["warnings"]
    assert [(w["column"], w["rows"]) for w in reply["warnings"]] == [("body", [1])]


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("student", "Maybe", "unknown_category"),
        ("student", None, "unexpected_missing"),
        ("income", None, "unexpected_missing"),
        ("income", math.nan, "unexpected_missing"),
        ("balance", 1e6, "out_of_range"),
        ("balance", -1e300, "out_of_range"),
    ],
)
def test_unusual_cells_get_an_answer_and_a_warning_or_a_strict_refusal(
    api, credit, column, value, code
):
    rows = [ROW, {**ROW, column: value}]
    reply = checked(post(api, credit, {"rows": rows}))
    assert [(w["code"], w["column"], w["rows"]) for w in reply["warnings"]] == [(code, column, [1])]
    assert sum(reply["predictions"][1]["probabilities"].values()) == pytest.approx(1)
    [fault] = refused(post(api, credit, {"rows": rows, "strict": True}))["errors"]
    assert (fault["row"], fault["column"]) == (1, column)


def test_an_unseen_category_gets_the_average_effect(api, credit):
    rows = [{**ROW, "student": level} for level in ("No", "Yes", "Maybe")]
    chances = np.array(risks(api.predict(credit.path, rows)))
    no, yes, unseen = np.log(chances / (1 - chances))
    assert unseen == pytest.approx(no + (yes - no) * (loans().student == "Yes").mean())


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("balance", '"lots"'),
        ("balance", "Infinity"),
        ("balance", '"Infinity"'),
        ("balance", "1e999"),
        ("balance", "9" * 400),
        ("balance", '{"a": 1}'),
        ("student", "[1]"),
        ("student", "-Infinity"),
    ],
)
def test_a_bad_cell_is_named(api, credit, column, cell):
    body = json.dumps({"rows": [ROW, {**ROW, column: "CELL"}]}).replace('"CELL"', cell)
    [fault] = refused(post(api, credit, body))["errors"]
    assert (fault["row"], fault["column"]) == (1, column)


def test_a_misspelt_column_is_named_with_its_nearest_match(api, credit):
    problem = refused(post(api, credit, {"rows": [{"balanse": 1, "income": 1, "student": "No"}]}))
    assert "'balance'" in problem["detail"]
    assert "'balanse'" in problem["detail"]


def test_many_bad_rows_give_twenty_faults(api, credit):
    body = {"columns": FEATURES, "rows": [["x", "y", "No"]] * 100_000}
    assert len(refused(post(api, credit, body))["errors"]) == 20


@pytest.mark.parametrize(
    ("content", "status"),
    [
        ("", 400),
        ('{"rows": [', 400),
        ('{"rows": [{"student": "\\ud800"}]}', 400),
        ('{"rows": ' + "[" * 100_000, 400),
        (json.dumps({"rows": [ROW]}) + "x", 400),
        ({"row": [ROW]}, 422),
        ({"rows": [ROW], "treshold": 0.2}, 422),
        ({"rows": [ROW], "threshold": 2}, 422),
        ({"rows": ROW}, 422),
        ({"rows": [7]}, 422),
        ({"rows": [[1, 2, "No"]]}, 422),
        ({"rows": [ROW], "columns": FEATURES}, 422),
        ({"rows": [[1, 2]], "columns": FEATURES}, 422),
        ({"rows": [[1, 2, "No", 3]], "columns": [*FEATURES, "income"]}, 422),
        ("balance,income\n1,2\n", 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests(api, credit, content, status):
    refused(post(api, credit, content, headers={"Content-Type": "application/json"}), status)


def test_a_body_that_inflates_past_the_limit_is_refused(api, credit):
    content = gzip.compress(b" " * (32 * 2**20 + 1), 1)
    problem = refused(post(api, credit, content, headers={"Content-Encoding": "gzip"}), 413)
    assert "ODDSMITH_MAX_PREDICTION_BYTES" in problem["detail"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '"columns": ["student", "income", "balance"],',
            ', "columns": ["balance", "income", "student"]',
        ),
        (
            '"columns": ["a", "b", "c"], "columns": ["balance", "income", "student"],',
            "",
        ),
        ('"columns": ["balance", "income", "student"],', ', "rows": [[1500, 40000, "Yes"]]'),
        ('"threshold": 0.2, "columns": [" Balance", "income", "student"], "strict": true,', ""),
    ],
)
def test_fields_around_the_rows_are_read_as_any_json_parser_would(api, credit, before, after):
    content = f'{{{before} "rows": [[1500, 40000, "Yes"]]{after}}}'
    reply = checked(api.post(f"{credit.path}/predict", content=content))
    row = {"balance": 1500, "income": 40000, "student": "Yes"}
    assert risks(reply) == risks(api.predict(credit.path, [row]))


def test_a_file_gets_the_readers_warnings(api, credit):
    content = "Applicants\n\nbalance,income,student,remark\n1500,40000,Yes,\n900,30000,No,\n"
    reply = checked(api.post(f"{credit.path}/predict", content=content))
    assert [warning["code"] for warning in reply["warnings"]] == ["title_skipped"]


def test_no_rows_give_no_predictions(api, credit):
    assert api.predict(credit.path, [], explain=True)["predictions"] == []


def test_what_does_not_exist_is_404(api, credit):
    for path in ("nothing", f"{credit.name}/versions/9", f"{credit.name}/versions/staging"):
        refused(api.post(f"/models/{path}/predict", json={"rows": [ROW]}), 404)


def test_a_row_at_the_threshold_is_positive(api, credit, numeric):
    [risk] = risks(api.predict(credit.path, [ROW]))
    for threshold, label in ((0, "Yes"), (risk, "Yes"), (math.nextafter(risk, 1), "No")):
        in_body = checked(post(api, credit, {"threshold": threshold, "rows": [ROW]}))
        in_query = checked(post(api, credit, {"rows": [ROW]}, params={"threshold": threshold}))
        assert in_body == in_query
        assert (in_body["threshold"], in_body["predictions"][0]["label"]) == (threshold, label)
    refused(post(api, numeric, {"rows": [ROW], "threshold": 0.3}))


def test_explanations_add_up(api, credit, numeric, regression):
    def explained(model, rows):
        for prediction in api.predict(model.path, rows, explain=True)["predictions"]:
            parts = prediction["explanation"]
            yield prediction, parts["base"] + sum(parts["contributions"].values())

    for prediction, total in explained(credit, RECORDS):
        assert 1 / (1 + math.exp(-total)) == pytest.approx(prediction["probabilities"]["Yes"])
        assert list(prediction["explanation"]["contributions"]) == FEATURES
    for prediction, total in explained(numeric, RECORDS):
        assert total == pytest.approx(prediction["probabilities"][prediction["label"]])
    for prediction, total in explained(regression, loans(5).to_dict("records")):
        assert total == pytest.approx(prediction["value"])


def test_awkward_names_and_labels_stay_text(api):
    name, labels = 'a "b" \\ %s <i>', ['100% "sure"\\', "=né\nline"]
    rows = [{name: labels[n % 2], "y": labels[n % 2]} for n in range(20)]
    model = train(api, rows, "y", "naive_bayes")
    predictions = api.predict(model.path, rows[:2], explain=True)["predictions"]
    assert [prediction["label"] for prediction in predictions] == labels
    assert list(predictions[0]["probabilities"]) == labels
    assert list(predictions[0]["explanation"]["contributions"]) == [name]


def test_levels_that_are_numbers_match_however_they_are_spelt(api):
    rows = [{"zone": n % 3, "flag": n % 2 == 0, "y": "ab"[n % 3 == 1]} for n in range(30)]
    model = train(api, rows, "y", "naive_bayes", types={"zone": "category"})
    spellings = [(1, True), (1.0, "true"), ("1", "TRUE"), ("1.0", True)]
    replies = [api.predict(model.path, [{"zone": z, "flag": f}]) for z, f in spellings]
    assert replies[0]["predictions"][0]["label"] == "b"
    assert replies[0]["warnings"] == []
    assert all(reply == replies[0] for reply in replies)


def test_a_missing_mark_that_is_a_number_holds_when_predicting(api):
    frame = loans().assign(income=lambda f: f.income.where(f.index % 10 > 0, -999).astype(int))
    version = api.train(api.upload(frame, missing="-999"), "default", "logistic")
    marked, null = (api.predict(version, [{**ROW, "income": cell}]) for cell in (-999, None))
    assert marked == null


def test_the_reply_can_be_a_file(api, credit):
    response = post(api, credit, CSV, params={"format": "csv"})
    scored = pd.read_csv(io.BytesIO(response.content))
    assert scored.probability_Yes.tolist() == pytest.approx(expected_risk(NEW), abs=1e-8)


def test_the_prefilled_examples_work(api):
    version = api.train("example-breast-cancer", "diagnosis", "lda")
    paths = api.read(f"{api.url}/openapi.json")["paths"]
    body = paths["/api/v1/models/{name}/predict"]["post"]["requestBody"]["content"]
    for example in body["application/json"]["examples"].values():
        reply = checked(api.post(f"{version}/predict", json=example["value"]))
        assert PredictionsOut.model_validate(reply).warnings == []
