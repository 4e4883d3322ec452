"""Dates, as people and programs write them: a whole column, or one cell."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal, TypeVar

import polars as pl

#: Which comes first in a date such as 03/04/2024.
Order = Literal["day_first", "month_first"]
ORDERS: tuple[Order, Order] = ("day_first", "month_first")
_T = TypeVar("_T")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": 9, "q1": 1, "q2": 4, "q3": 7, "q4": 10}
#: Two digits from here on are a year of the 1900s, as in POSIX.
_PIVOT = 69
_DAY_SECONDS = 86_400
_LONGEST = 80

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
_STARTS_SWAPPABLE = "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]"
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
        f"{_DAY}[-/]?{_NAME}[-/]?{_SHORT_YEAR}{_TIME}",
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


def date_readings(texts: pl.Series, order: Order | None = None) -> list[pl.Series]:
    """Each distinct way to read all the texts, none of them null, as seconds since 1970.

    There are two where day and month could be swapped, the day first in the first, and none if
    some text is not a date. A month or a quarter stands for its first day. With an `order`, the
    other one is not tried.
    """
    found = None if texts.is_empty() else _match(texts[0])
    if found is None:
        return []
    style = found.re.pattern
    parts = texts.str.to_lowercase().str.extract_groups(f"^{style}$").struct.unnest()
    if parts["year"].has_nulls():
        return []
    orders = [parts]
    if style in _SWAPPABLE:
        orders = _in_order([parts, parts.with_columns(day="month", month="day")], order)
    whole = [days for days in map(_days, orders) if not days.has_nulls()]
    distinct = whole[:1] if len(whole) == 2 and whole[0].equals(whole[1]) else whole
    return [days * _DAY_SECONDS + _clock(parts) for days in distinct]


def cell_readings(text: str, order: Order | None = None) -> list[float]:
    """`date_readings` of one text, in microseconds and not milliseconds of work.

    >>> cell_readings("Feb-1970"), cell_readings("02/01/1970 00:01"), cell_readings("31/31/1970")
    ([2678400.0], [86460.0, 2678460.0], [])
    """
    found = _match(text)
    if found is None:
        return []
    parts = {name: part for name, part in found.groupdict().items() if part}
    year, day, month = int(parts["year"]), parts.get("day", "1"), parts["month"]
    if len(parts["year"]) == 2:
        year += 1900 if year >= _PIVOT else 2000
    hour, minute, second, zone_hour, zone_minute = (
        float(parts.get(name, 0))
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    zone = zone_hour * 60 + zone_minute * (-1 if "-" in parts.get("zone_hour", "") else 1)
    clock = (hour * 60 + minute - zone) * 60 + second
    readings, pairs = [], [(day, month), (month, day)]
    for d, m in _in_order(pairs, order) if found.re.pattern in _SWAPPABLE else pairs[:1]:
        with suppress(KeyError, ValueError):
            days = (date(year, _MONTHS[m], int(d)) - date(1970, 1, 1)).days
            readings.append(days * _DAY_SECONDS + clock)
    return list(dict.fromkeys(readings))


def proven_order(texts: pl.Series) -> Order | None:
    """The one order in which all these dates can be read, if the other fails."""
    swappable = texts.filter(texts.str.contains(_STARTS_SWAPPABLE))
    possible = [order for order in ORDERS if date_readings(swappable, order)]
    return possible[0] if len(possible) == 1 else None


def iso_seconds(text: str) -> float | None:
    """A quick reading of the form that programs send. None leaves it to `cell_readings`."""
    if not _ISO.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)).total_seconds()


def _in_order(both: list[_T], order: Order | None) -> list[_T]:
    return both if order is None else [both[ORDERS.index(order)]]


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _LONGEST:
        return None
    text = text.lower()
    return next(filter(None, (style.fullmatch(text) for style in _STYLES.values())), None)


def _days(parts: pl.DataFrame) -> pl.Series:
    """Since 1970, and null for a day that the calendar does not have."""
    year = pl.col("year").cast(pl.Int32)
    if len(parts["year"][0]) == 2:
        year += pl.when(year >= _PIVOT).then(1900).otherwise(2000)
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
