"""Times as the monitor counts them: whole hours since 1970, and periods of those in UTC."""

from datetime import UTC, datetime, timedelta

import numpy as np

from app.monitoring.labelled import Span
from app.monitoring.schemas import Period
from app.monitoring.traffic import HOUR_NANOSECONDS
from models.core.errors import BadInput

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: Nanoseconds fit 64 bits until 2262.
_LAST = 2**63 // HOUR_NANOSECONDS * HOUR_NANOSECONDS
#: The first Monday was 5 January 1970.
_MONDAY = 4 * 24


def span_of(since: datetime | None, until: datetime | None) -> Span:
    """A time that names no zone is in UTC."""
    span = Span(_nanoseconds(since) if since else 0, _nanoseconds(until) if until else _LAST)
    if span.start > span.end:
        raise BadInput("invalid_request", "`since` is later than `until`. Swap them.")
    return span


def whole_hours(span: Span) -> Span:
    return Span(span.start - span.start % HOUR_NANOSECONDS, span.end + -span.end % HOUR_NANOSECONDS)


def time_of(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def period_of(hour: int, by: Period) -> int:
    """The first hour of the period. Weeks start on Monday.

    >>> [str(time_of(period_of(500_000, by) * HOUR_NANOSECONDS))[:13] for by in ("week", "month")]
    ['2027-01-11 00', '2027-01-01 00']
    """
    if by == "month":
        return int(np.datetime64(hour, "h").astype("M8[M]").astype("M8[h]").astype(np.int64))
    return hour - (hour - _MONDAY) % {"hour": 1, "day": 24, "week": 7 * 24}[by]


def _nanoseconds(moment: datetime) -> int:
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return min(max(elapsed // timedelta(microseconds=1) * 1000, 0), _LAST)
