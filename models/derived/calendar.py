"""Where a date falls in the year, the week and the day."""

import numpy as np

from models.core.arrays import Floats
from models.core.dates import DAY
from models.core.jit import inlined, kernel, reads
from models.data.table import Column

DAY_OF_YEAR, WEEKDAY, HOUR = range(3)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
#: Over fewer days than this, a cycle does not come round, and only repeats the elapsed time.
_SHORTEST_SPANS = (300, 7, 1)


def useful_parts(seconds: Floats) -> list[int]:
    """The parts that can tell these dates apart."""
    known = seconds[~np.isnan(seconds)]
    if not len(known):
        return []
    days = np.ptp(known) / DAY
    varies = np.ptp(parts_of(known), axis=0) > 0
    return [part for part, least in enumerate(_SHORTEST_SPANS) if days >= least and varies[part]]


def part_column(name: str, part: int) -> Column:
    if part == WEEKDAY:
        return Column(f"weekday({name})", "category", WEEKDAYS)
    return Column(f"hour({name})" if part == HOUR else f"day_of_year({name})")


@inlined
def part_of(seconds: float, part: int) -> float:
    """NaN stays NaN. The year starts with day 1, and the week with Monday at 0."""
    days = np.floor(seconds / DAY)
    if part == HOUR:
        return float((seconds - days * DAY) / 3600)
    if part == WEEKDAY:
        return float(days + 3 - 7 * np.floor((days + 3) / 7))
    # From 1 January 1601, take out whole cycles of 400, 100, 4 and 1 years. The last century of a
    # cycle, and the last year of four, are a day longer.
    days += 134_774
    days -= 146_097 * np.floor(days / 146_097)
    days -= 36_524 * np.minimum(np.floor(days / 36_524), 3.0)
    days -= 1_461 * np.floor(days / 1_461)
    return float(days - 365 * np.minimum(np.floor(days / 365), 3.0) + 1)


@kernel((reads(float),))
def parts_of(seconds: Floats) -> Floats:
    """Each date's day of the year, weekday and hour."""
    parts = np.empty((len(seconds), 3))
    for row in range(len(seconds)):
        for part in range(3):
            parts[row, part] = part_of(seconds[row], part)
    return parts
