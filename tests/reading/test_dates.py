"""A column of dates and a single cell are read alike, and as Python's calendar has them."""

from datetime import UTC, datetime

import polars as pl
import pytest

from app.reading.dates import cell_readings, date_readings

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
