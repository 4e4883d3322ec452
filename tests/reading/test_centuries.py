"""A two-digit year lands in the century that its column, or the model's training rows, mean."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from app.reading.centuries import first_year_around, first_year_of_short
from tests.support.server import checked


def in_full(years, first_year):
    return (first_year + (np.array(years) - first_year) % 100).tolist()


@pytest.mark.parametrize(
    "years",
    [
        *(range(1930, 1954), range(1967, 1975), range(1925, 2006), range(1928, 2028)),
        *(range(2015, 2025), range(2015, 2051), [1970, 2024], [1968], [2031]),
    ],
    ids=str,
)
def test_a_column_of_short_years_keeps_its_years(years):
    assert in_full(years, first_year_of_short(np.array(years) % 100, 2027)) == list(years)


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (range(1930, 1954), [1905, 1945, 1995]),
        (range(2015, 2025), [1985, 2020, 2060]),
        ([1900, *range(1950, 2021)], [1945, 2030]),
        (range(1850, 1900), [1860, 1910]),
        ([*range(2015, 2025), 9999], [1985, 2020, 2060]),
        ([1900, *range(2015, 2025)], [1985, 2025, 2060]),
    ],
)
def test_later_years_are_read_near_the_trained_ones(trained, later):
    assert in_full(later, first_year_around(np.array(trained))) == later


@pytest.fixture(scope="module")
def births():
    days = pd.date_range("1945-01-13", "1975-12-31", periods=300).normalize()
    return pd.DataFrame({"born": days, "retired": days < "1960-01-01"})


def short(frame):
    return frame.assign(born=frame.born.dt.strftime("%m/%d/%y"))


@pytest.mark.parametrize("written", [lambda frame: frame, short])
def test_a_model_reads_both_spellings_of_a_birth_date_alike(api, births, written):
    version = api.train(api.upload(written(births)), "retired", "tree")
    rows = [{"born": day} for day in ("1950-03-25", "03/25/50", "1972-03-25", "03/25/72")]
    labels = [each["label"] for each in api.predict(version, rows)["predictions"]]
    assert labels == ["true", "true", "false", "false"]

    file = short(births).to_csv(index=False)
    scored = checked(
        api.post(f"{version}/predict", content=file, headers={"content-type": "text/csv"})
    )
    assert [each["label"] == "true" for each in scored["predictions"]] == births.retired.tolist()


def test_an_upload_says_which_century_it_guessed(api, births):
    dataset = api.read(f"/datasets/{api.upload(short(births))}")
    [warning] = dataset["warnings"]
    assert warning["code"] == "century_guessed"
    assert "1945 to 1975" in warning["message"]
    assert dataset["columns"][0]["min"] == "01/13/45"

    recent = births.assign(born=pd.date_range(end=date.today(), periods=len(births)))
    assert api.read(f"/datasets/{api.upload(short(recent))}")["warnings"] == []


def test_a_leap_day_rules_1900_out(api):
    days = ["02/29/00", *(f"03/25/{year:02}" for year in range(1, 80))]
    dataset = api.read(f"/datasets/{api.upload(pd.DataFrame({'due': days}))}")
    assert [warning["code"] for warning in dataset["warnings"]] == ["century_guessed"]
    assert (dataset["columns"][0]["min"], dataset["columns"][0]["max"]) == ("03/25/69", "03/25/68")


def test_several_datasets_keep_the_centuries_of_them_all(api):
    days = pd.date_range("1945-01-13", "2020-12-31", periods=300).normalize()
    people = pd.DataFrame({"born": days, "retired": days < "1960-01-01"})
    parts = [api.upload(short(part)) for part in (people[:80], people[80:])]
    version = api.train(parts, "retired", "tree")
    rows = [{"born": day} for day in ("1915-03-25", "03/25/50", "03/25/15", "2015-03-25")]
    labels = [each["label"] for each in api.predict(version, rows)["predictions"]]
    assert labels == ["true", "true", "false", "false"]
