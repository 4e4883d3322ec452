"""Dates, as people and programs write them."""

import re

import polars as pl

_TIME = r"[ T]\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?"
_MONTH = r"[A-Za-z]{3,9}\.?"
# For each shape of date, its formats once the separators are spaces.
_FORMATS = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": ["%Y %m %d"],
    r"\d\d?[-/.]\d\d?[-/.]\d{4}": ["%d %m %Y", "%m %d %Y"],
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d": ["%d %m %y", "%m %d %y"],
    rf"\d\d?[- ]{_MONTH}[- ]\d{{4}}": ["%d %B %Y", "%d %b %Y"],
    rf"\d\d?-{_MONTH}-\d\d": ["%d %b %y"],
    rf"{_MONTH} \d\d?,? \d{{4}}": ["%B %d %Y", "%b %d %Y"],
}
_CLOCK = (
    r"[ T](?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?[,\d]*"
    r" ?(?<half>[AaPp])?[Mm]? ?(?:(?<zone_hour>[-+]\d\d):?(?<zone_minute>\d\d))?"
)


def date_readings(texts: pl.Series) -> list[pl.Series]:
    """Each distinct way to read all the texts, none of them null, as seconds since 1970.

    There are two where day and month could be swapped, and none if some text is not a date.
    """
    if texts.is_empty() or not re.search(r"\d[-/. ,]", texts[0]):
        return []
    for shape, formats in _FORMATS.items():
        pattern = rf"^(?:{shape})(?:{_TIME})?$"
        if re.match(pattern, texts[0]) and texts.str.contains(pattern).all():
            days = texts.str.replace(f"{_TIME}$", "").str.replace_all(r"[-/., ]+", " ")
            parsed = [days.str.to_date(form, strict=False) for form in formats]
            whole = [dates for dates in parsed if not dates.has_nulls()]
            distinct = whole[:1] if len(whole) == 2 and whole[0].equals(whole[1]) else whole
            return [dates.cast(pl.Float64) * 86_400 + _seconds(texts) for dates in distinct]
    return []


def _seconds(texts: pl.Series) -> pl.Series:
    """The time of day, moved to UTC where a zone is given."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    )
    is_west = pl.col("zone_hour").str.starts_with("-").fill_null(False)
    zone = part("zone_hour") * 60 + part("zone_minute") * pl.when(is_west).then(-1).otherwise(1)
    clock = texts.str.extract_groups(_CLOCK).struct.unnest()
    return clock.select((hour * 60 + part("minute") - zone) * 60 + part("second")).to_series()
