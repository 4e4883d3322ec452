"""Dates, as people and programs write them: a whole column, or one cell."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal

import numpy as np
import polars as pl

from app.reading.centuries import USUAL_FIRST_YEAR

#: Which comes first in a date such as 03/04/24.
Order = Literal["day_first", "month_first", "year_first"]
#: The parts of a style that hold the year, the month and the day.
_PARTS: dict[Order, tuple[str, str, str]] = {
    "day_first": ("year", "month", "day"),
    "month_first": ("year", "day", "month"),
    "year_first": ("day", "month", "year"),
}

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": 9, "q1": 1, "q2": 4, "q3": 7, "q4": 10}
_DAY_SECONDS = 86_400
_LONGEST = 80
#: Days of the month, misread as years, spread this many dates over so many days at least.
TELLING_DATES, _MISREAD_SPAN = 10, 28 * 365
#: Of two readings, one is closer together only by this factor.
_CLOSER = 1.1
#: A series has so many gaps at least, which stray from the usual one by this share at most.
_SERIES_GAPS, _SERIES_STRAY = 4, 0.2

_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_MONTH = "(?P<month>[0-9]{1,2})"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_QUARTER = "(?P<month>q[1-4])"
_YEAR, _SHORT_YEAR = "(?P<year>[0-9]{4})", "(?P<year>[0-9]{2})"
#: With no day beside it, any other four digits are likelier to be part of a code.
_NEAR_YEAR = "(?P<year>(?:1[89]|2[01])[0-9]{2})"
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_TIME = (
    r"(?:(?:,? |[t:])(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?)(?:,[0-9]+)?)?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?:z|utc|gmt|(?P<zone_hour>[-+][0-9]{2})(?::?(?P<zone_minute>[0-9]{2}))?))?)?"
)
_SWAPPABLE = (
    f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_TIME}",
    f"{_DAY}/{_MONTH}/{_SHORT_YEAR}{_TIME}",
    f"(?P<day>[0-9]{{2}})[-.](?P<month>[0-9]{{2}})[-.]{_SHORT_YEAR}{_TIME}",
)
_NAMED_SHORT = f"{_DAY}[-/]?{_NAME}[-/]?{_SHORT_YEAR}{_TIME}"
_ISO = re.compile(
    r"[12]\d{3}(?:\d{4}|-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?)"
)
_EPOCH, _EPOCH_IN_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
#: Each is matched against lower case, and means the same to `re` and to Polars.
_STYLES = {
    style: re.compile(style)
    for style in (
        f"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
        *_SWAPPABLE,
        f"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/ ]?{_YEAR}{_TIME}",
        _NAMED_SHORT,
        f"{_WEEKDAY}{_NAME}[- ]{_DAY},?[- ]{_YEAR}{_TIME}",
        f"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}",
        f"{_NEAR_YEAR}[-/m]{_MONTH}",
        f"{_MONTH}[-/]{_NEAR_YEAR}",
        f"{_NAME},?[-/ ]?{_NEAR_YEAR}",
        f"{_NEAR_YEAR}[-/ ]?{_NAME}",
        f"{_NAME}-{_SHORT_YEAR}",
        f"{_NEAR_YEAR}[- ]?{_QUARTER}",
        f"{_QUARTER}[-/ ]?{_NEAR_YEAR}",
    )
}


def date_readings(
    texts: pl.Series, order: Order | None = None, first_year: int = USUAL_FIRST_YEAR
) -> list[pl.Series]:
    """Each distinct way to read all the texts, none of them null, as seconds since 1970.

    There are several where the order is in doubt, and none if some text is not a date. A month or
    a quarter stands for its first day. With an `order` that suits the style, no other is tried.
    Two digits are one of the hundred years from `first_year`.
    """
    distinct: list[pl.Series] = []
    for reading in _readings(texts, order, first_year).values():
        if not any(map(reading.equals, distinct)):
            distinct.append(reading)
    return distinct


def cell_readings(
    text: str, order: Order | None = None, first_year: int = USUAL_FIRST_YEAR
) -> list[float]:
    """`date_readings` of one text, in microseconds and not milliseconds of work.

    >>> cell_readings("Feb-1970"), cell_readings("02/01/1970 00:01"), cell_readings("31/31/1970")
    ([2678400.0], [86460.0, 2678460.0], [])
    """
    found = _match(text)
    if found is None:
        return []
    parts = {name: part for name, part in found.groupdict().items() if part}
    hour, minute, second, zone_hour, zone_minute = (
        float(parts.get(name, 0))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    zone = zone_hour * 60 + zone_minute * (-1 if "-" in parts.get("zone_hour", "") else 1)
    clock = (hour * 60 + minute - zone) * 60 + second
    readings, orders = {}, _orders(found.re.pattern, len(parts.get("day", "")), order)
    for each in orders[:1] if found.re.pattern == _NAMED_SHORT else orders:
        year, month, day = (parts.get(name, "1") for name in _PARTS[each])
        in_full = int(year) if len(year) > 2 else first_year + (int(year) - first_year) % 100
        with suppress(KeyError, ValueError):
            days = (date(in_full, _MONTHS[month], int(day)) - date(1970, 1, 1)).days
            readings[each] = days * _DAY_SECONDS + clock
    if [*readings] == ["year_first"] != orders and 1 <= int(parts["day"]) <= 31:
        return []  # A slip such as 31/04/23 is no proof that the year comes first.
    return list(dict.fromkeys(readings.values()))


def proven_order(texts: pl.Series) -> Order | None:
    """The one order that suits all these dates, if their style allows others."""
    found = _match(texts[0])
    if found is None or found.re.pattern not in (*_SWAPPABLE, _NAMED_SHORT):
        return None
    orders = list(_readings(texts, None, USUAL_FIRST_YEAR))
    is_usual = found.re.pattern == _NAMED_SHORT and orders == ["day_first"]
    return orders[0] if len(orders) == 1 and not is_usual else None


def has_short_year(text: str) -> bool:
    found = _match(text)
    return found is not None and len(found["year"]) == 2


def iso_seconds(text: str) -> float | None:
    """A quick reading of the form that programs send. None leaves it to `cell_readings`."""
    if not _ISO.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)).total_seconds()


def _readings(texts: pl.Series, order: Order | None, first_year: int) -> dict[Order, pl.Series]:
    found = None if texts.is_empty() else _match(texts[0])
    if found is None:
        return {}
    style = found.re.pattern
    parts = texts.str.to_lowercase().str.extract_groups(f"^{style}$").struct.unnest()
    if parts["year"].has_nulls():
        return {}
    digits = parts["day"].str.len_bytes().to_numpy().min() if "day" in parts else 0
    tried = {
        each: _days(
            parts.rename(dict(zip(_PARTS[each], _PARTS["day_first"], strict=True)), strict=False),
            first_year,
        )
        for each in _orders(style, digits, order)
    }
    whole = {each: days for each, days in tried.items() if not days.has_nulls()}
    # A slip such as 31/04/24 must not turn a whole column round.
    rivals = {each: d.drop_nulls() for each, d in tried.items() if 10 * d.null_count() <= len(d)}
    if "year_first" in whole and len(rivals) > 1:
        plausible = _plausible(rivals, is_named=style == _NAMED_SHORT)
        whole = {each: days for each, days in whole.items() if each in plausible}
    elif list(whole) == ["year_first"] and len(tried) > 1:
        are_few = whole["year_first"].n_unique() < TELLING_DATES
        if are_few and parts["day"].cast(pl.Int32).is_between(1, 31).all():
            return {}  # Among so few dates, one slip rules the usual orders out.
    return {each: days * _DAY_SECONDS + _clock(parts) for each, days in whole.items()}


def _orders(style: str, first_digits: int, order: Order | None) -> list[Order]:
    orders: list[Order] = ["day_first", "month_first"] if style in _SWAPPABLE else ["day_first"]
    if first_digits == 2 and style in (*_SWAPPABLE[1:], _NAMED_SHORT):
        orders.append("year_first")
    return [order] if order in orders else orders


def _plausible(readings: dict[Order, pl.Series], *, is_named: bool) -> dict[Order, pl.Series]:
    """The calendar seldom tells 24-01-31 from 31-01-24, but the wrong reading scatters a column.

    The year is usually last, so that needs less proof, and none beside a month's name.
    """
    others = dict(readings)
    first = others.pop("year_first")
    if_first, if_last = _span(first), min(map(_span, others.values()))
    is_gathered = if_last >= max(_MISREAD_SPAN, _CLOSER * if_first)
    # A whole month of 2001, or its first days that could as well be months, also look yearly.
    is_yearly = not is_named and len(others) == 1 and if_last < 27 and _is_yearly(first)
    if (is_gathered and first.n_unique() >= TELLING_DATES) or is_yearly:
        return {"year_first": first}
    is_scattered = if_first >= max(_MISREAD_SPAN - 365, _CLOSER * if_last)
    is_series = any(map(_is_series, others.values()))
    is_likelier = _CLOSER * if_last < if_first if is_series == _is_series(first) else is_series
    return others if is_named or is_scattered or is_likelier else readings


def _span(days: pl.Series) -> float:
    return float(np.ptp(days.to_numpy()))


def _is_series(days: pl.Series) -> bool:
    """Whether they come at even steps, such as months or quarters. Misread, those make clumps."""
    gaps = np.diff(np.unique(days.to_numpy()))
    return len(gaps) >= _SERIES_GAPS and np.abs(gaps / np.median(gaps) - 1).mean() < _SERIES_STRAY


def _is_yearly(days: pl.Series) -> bool:
    """On each year's first or last day. Misread, they fill one month of 2001 or 2031."""
    days_of_year = days.cast(pl.Date).dt.strftime("%m-%d")
    return _is_series(days) and days_of_year.is_in(["01-01", "12-31"]).all()


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _LONGEST:
        return None
    text = text.lower()
    return next(filter(None, (style.fullmatch(text) for style in _STYLES.values())), None)


def _days(parts: pl.DataFrame, first_year: int) -> pl.Series:
    """Since 1970, and null for a day that the calendar does not have."""
    year = pl.col("year").cast(pl.Int32)
    if len(parts["year"][0]) == 2:
        year = first_year + (year - first_year) % 100
    month = pl.col("month").replace_strict(_MONTHS, default=None, return_dtype=pl.Int32)
    first = pl.date(year, month, 1)
    day = pl.col("day").cast(pl.Int32) if "day" in parts else pl.lit(1)
    days = pl.when(day.is_between(1, first.dt.days_in_month())).then(first.cast(pl.Float64) + day)
    return parts.select(days - 1).to_series()


def _clock(parts: pl.DataFrame) -> pl.Series | float:
    """The time of day in seconds, moved to UTC where a zone is given."""
    if "hour" not in parts:
        return 0

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = (
        pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    )
    is_west = pl.col("zone_hour").str.starts_with("-").fill_null(False)
    zone = part("zone_hour") * 60 + part("zone_minute") * pl.when(is_west).then(-1).otherwise(1)
    return parts.select((hour * 60 + part("minute") - zone) * 60 + part("second")).to_series()
