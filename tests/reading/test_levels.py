"""A cell reaches a model as the level that it means, on every route."""

import json
import math

import pandas as pd
import pytest

from tests.reading.test_formats import LABELS, MESSAGES, archive
from tests.support.codes import assert_refused, assert_warned
from tests.support.server import checked

#: Each column's two levels. The first goes with the class `yes` in a different share of rows.
LEVELS = {
    "boolean": ("True", "False"),
    "flag": ("1", "0"),
    "letter": ("t", "f"),
    "word": ("Yes", "No"),
    "month": ("01", "10"),
    "sex": ("Male", "Female"),
}
USUAL = {name: levels[0] for name, levels in LEVELS.items()}


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def risks(answer):
    return [each["probabilities"]["yes"] for each in answer["predictions"]]


def on_every_route(api, version, rows):
    """Each route's risks, none of which may come with a warning."""
    frame = pd.DataFrame(rows)
    csv = frame.to_csv(index=False)
    bodies = [json.dumps(rows), frame.to_json(orient="split"), csv, archive({"rows.csv": csv})]
    for body in bodies:
        as_json = {"Content-Type": "application/json"}
        answer = checked(api.post(f"{version}/predict", content=body, headers=as_json))
        assert answer["warnings"] == []
        yield risks(answer)
    request = {"model": version.split("/")[2], "version": 1, "dataset": api.upload(csv)}
    job = checked(api.post("/batches", json=request, params={"wait": 120}))
    scored = api.read(f"/batches/{job['id']}/file", format="json")
    yield [row["probability_yes"] for row in scored]


@pytest.fixture(scope="module")
def version(api):
    rows = [
        [*(pair[n >> at & 1] for at, pair in enumerate(LEVELS.values())), label]
        for n in range(64)
        for label in ["yes", *["no"] * (1 + n.bit_count())]
    ]
    return api.train(api.upload(table(",".join([*LEVELS, "y"]), rows)), "y", "logistic")


@pytest.mark.parametrize(
    "sent",
    [
        {"boolean": 1, "flag": True, "letter": True, "word": True, "month": 1, "sex": "MALE"},
        {"boolean": "yes", "flag": "Yes", "letter": 1, "word": 1.0, "month": "1"},
    ],
)
def test_another_spelling_is_the_level_that_it_can_only_mean(api, version, sent):
    expected = risks(api.predict(version, [USUAL]))
    for found in on_every_route(api, version, [USUAL | sent]):
        assert found == pytest.approx(expected)


def test_an_unknown_category_is_named(api, version):
    answer = api.predict(version, [USUAL, USUAL | {"month": 7}, USUAL | {"sex": False}])
    assert_warned(
        answer, "unknown_category", "'month' holds a category that training never saw: '7'"
    )
    assert_warned(answer, "unknown_category", "'false'")


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_json_lines_may_hold_nan(api, version, line_end):
    lines = line_end.join(map(json.dumps, [USUAL | {"flag": math.nan}] * 2))
    expected = risks(api.predict(version, [USUAL | {"flag": None}] * 2))
    assert risks(checked(api.post(f"{version}/predict", content=lines))) == expected


@pytest.mark.parametrize("levels", [("NA", "", "EU"), ("714", "714.0", "V45")])
def test_two_levels_that_look_like_one_stay_apart(api, levels):
    rows = [
        [level, "NA" if (n, share) == (0, 9) else 5, "yes" if n % 10 < share else "no"]
        for level, share in zip(levels, (9, 1, 5), strict=True)
        for n in range(100)
    ]
    dataset = api.upload(table("code,income,y", rows))
    version = api.train(dataset, "y", "logistic", features=["code"])
    sent = [{"code": level, "other": "a"} for level in levels]
    for found in on_every_route(api, version, sent):
        assert found == pytest.approx([0.9, 0.1, 0.5], abs=0.05)


def test_a_class_called_none_never_just_vanishes(api):
    def upload(nones):
        pains = ["None"] * nones + ["Mild", "Severe"] * 20
        return api.upload(table("dose,pain", [(n or "None", p) for n, p in enumerate(pains)]))

    assert api.read(api.train(upload(20), "pain", "lda"))["classes"] == ["Mild", "None", "Severe"]
    reply = api.post("/models/pain/versions", json={"dataset": upload(3), "target": "pain"})
    assert_refused(reply, 422, "ambiguous_class", "`missing`")


def test_a_mark_is_a_class_only_among_codes(api):
    def upload(*labels, **options):
        return api.upload(table("x,y", [(n % 7, labels[n % 3]) for n in range(30)]), **options)

    reply = api.post(
        "/models/na/versions", json={"dataset": upload("good", "bad", "NA"), "target": "y"}
    )
    assert_refused(reply, 422, "ambiguous_class", "`missing=NA`")
    for dataset in (upload("EU", "APAC", "NA"), upload("good", "bad", "NA", missing="")):
        assert "NA" in api.read(api.train(dataset, "y", "lda"))["classes"]


def test_a_model_needs_no_spilt_column_and_takes_its_own_file(api):
    rests = ["so,it" if n in (4, 25) else "," for n in range(40)]
    content = table("label,message,,", zip(LABELS, MESSAGES, rests, strict=True))
    version = api.train(api.upload(content), "label", "naive_bayes")
    own = checked(api.post(f"{version}/predict", content=content))["predictions"]
    assert own[:1] == api.predict(version, [{"message": MESSAGES[0]}])["predictions"]


def test_a_model_takes_the_rows_of_a_file_with_no_header(api):
    lines = [f"{30 + n % 9},{n % 4},{'yes' if n % 3 else 'no'}" for n in range(40)]
    version = api.train(api.upload("\n".join(lines)), "column_3", "logistic")
    expected = risks(api.predict(version, [{"column_1": 30, "column_2": 0}]))
    for params in ({}, {"header": "false"}):
        reply = api.post(f"{version}/predict", content=lines[0], params=params)
        assert risks(checked(reply)) == expected
