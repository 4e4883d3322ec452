"""A column of dates and a single cell are read alike, and as Python's calendar has them."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from app.reading.cells import CellRule
from app.reading.dates import cell_readings, date_readings, proven_order
from app.reading.tables import rule_for

MARCH = [
    *("Mar-2018", "2018-03", "March 2018", "03/2018", "2018/3", "Mar-18", "2018 Mar", "2018M03"),
    *("1 Mar 2018", "01MAR2018", "1-Mar-18", "March 1st, 2018", "Thu, 01 Mar 2018 00:00:00 GMT"),
    *("2018-03-01T05:30:00+05:30", "2018-02-28 20:30-0330", "2018-03-01 12:00 AM"),
]
MONTHS = dict.fromkeys(MARCH, (2018, 3)) | {
    "2018Q3": (2018, 7),
    "Q4 1999": (1999, 10),
    "Sept. 2001": (2001, 9),
    "Jan-85": (1985, 1),
}


@pytest.mark.parametrize("text", MONTHS)
def test_a_date_in_any_style_is_its_moment(text):
    seconds = datetime(*MONTHS[text], 1, tzinfo=UTC).timestamp()
    assert cell_readings(text) == [seconds]
    assert [reading.to_list() for reading in date_readings(pl.Series([text]))] == [[seconds]]


@pytest.mark.parametrize(
    "text", ["2012-13", "1234-05", "Lot-2018", "2023-02-29", "2023-01-00", "1.2.3", "12abc34", "7"]
)
def test_a_code_is_no_date(text):
    assert cell_readings(text) == date_readings(pl.Series([text])) == []


def test_one_day_past_the_twelfth_settles_a_column():
    assert len(date_readings(pl.Series(["01/02/1970", "03/02/1970"]))) == 2
    [reading] = date_readings(pl.Series(["01/02/1970", "01/13/1970"]))
    assert reading.to_list() == [86_400, 12 * 86_400]


def spelt(style, start, periods, step):
    days = pd.date_range(start, periods=periods, freq=step)
    return pl.Series(list(days.strftime(style))), [day.timestamp() for day in days]


@pytest.mark.parametrize("style", ["%y-%m-%d", "%y/%m/%d", "%y-%b-%d", "%d.%m.%y", "%m/%d/%y"])
@pytest.mark.parametrize(
    "days", [("2023-01-01", 365, "D"), ("2008-01-01", 300, "17D"), ("1995-01-01", 90, "5D")]
)
def test_a_column_shows_which_end_its_short_years_are_at(style, days):
    texts, seconds = spelt(style, *days)
    assert [reading.to_list() for reading in date_readings(texts)] == [seconds]
    assert cell_readings(texts[3], proven_order(texts)) == [seconds[3]]


@pytest.mark.parametrize(
    "days",
    [
        *[("2024-01-13", 9, "D"), ("2020-01-31", 60, "ME"), ("2020-01-15", 50, "30D")],
        *[("2022-03-31", 8, "QE"), ("2005-01-15", 480, "SME")],
    ],
)
def test_a_short_or_even_series_keeps_its_year_last(days):
    texts, seconds = spelt("%d/%m/%y", *days)
    assert [reading.to_list() for reading in date_readings(texts)] == [seconds]


@pytest.mark.parametrize(
    "days", [("2023-01-01", 20, "D"), ("2015-01-01", 99, "MS"), ("2015-03-31", 36, "QE")]
)
def test_a_year_that_could_be_at_either_end_is_not_guessed(days):
    texts, seconds = spelt("%y-%m-%d", *days)
    readings = [reading.to_list() for reading in date_readings(texts)]
    assert (len(readings), readings[-1], proven_order(texts)) == (2, seconds, None)
    with pytest.raises(ValueError, match="month or year"):
        CellRule().date(texts[-1])


@pytest.mark.parametrize("days", [("2010-01-01", 14, "YS"), ("2015-12-31", 6, "YE")])
def test_yearly_dates_have_their_year_first(days):
    texts, seconds = spelt("%y-%m-%d", *days)
    assert [reading.to_list() for reading in date_readings(texts)] == [seconds]


@pytest.mark.parametrize(
    ("style", "days"),
    [
        ("%d/%m/%y", ("2001-01-01", 31, "D")),
        ("%d-%b-%y", ("2001-01-08", 7, "D")),
        ("%m/%d/%y", ("2001-01-01", 12, "MS")),
    ],
)
def test_the_days_and_months_of_2001_are_not_taken_for_years(style, days):
    texts, seconds = spelt(style, *days)
    assert seconds in [reading.to_list() for reading in date_readings(texts)]


def test_a_slip_among_a_few_dates_does_not_put_their_years_first():
    assert date_readings(pl.Series(["31/04/23"])) == []
    assert date_readings(pl.Series(["15/03/23", "29/02/23", "20/05/23"])) == []
    assert date_readings(pl.Series(["70/01/02"]))[0].to_list() == [86_400]


def test_a_lone_cell_has_its_year_first_only_if_that_is_no_day():
    assert cell_readings("31/04/23") == []
    assert cell_readings("70/01/02") == [86_400]
    assert cell_readings("01/13/70") == [12 * 86_400]
    assert cell_readings("31/04/23", "year_first") == [pd.Timestamp("2031-04-23").timestamp()]


def test_a_table_with_its_years_first_is_not_read_as_the_models_were():
    own, trained = ({"columns": {"on": {"order": o}}} for o in ("year_first", "day_first"))
    assert rule_for(own, trained, None, "on", distinct=50).date("70-01-02") == 86_400


def test_a_few_dates_do_not_overrule_the_models_order():
    own, trained = ({"columns": {"on": {"order": o}}} for o in ("day_first", "year_first"))
    assert rule_for(own, trained, None, "on", distinct=2).order == "year_first"


@pytest.mark.parametrize(("style", "slip"), [("%d/%m/%y", "31/04/23"), ("%d-%b-%y", "29-Feb-23")])
def test_one_impossible_day_does_not_put_a_columns_years_first(style, slip):
    texts, _ = spelt(style, "2023-01-01", 90, "D")
    assert date_readings(pl.Series([*texts, slip])) == []
    assert cell_readings(slip, proven_order(texts)) == []
