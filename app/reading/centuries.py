"""Which hundred years a column's two-digit years stand for. Each is named by its first year."""

import numpy as np

from models.core.arrays import Integers

#: As in POSIX, for a column that says nothing else.
USUAL_FIRST_YEAR = 1969
#: Due dates and the like lie mostly within so many years of today.
YEARS_AHEAD = 10
_EARLIEST = 1900
#: A placeholder such as 1900-01-01 or 9999-12-31 must not move the century.
_TAIL_SHARE = 0.02


def first_year_around(years: Integers) -> int:
    """For a column of whole years, whose later rows may come with only two digits.

    >>> first_year_around(np.arange(1930, 1954)), first_year_around(np.arange(2015, 2025))
    (1900, 1969)
    """
    near = years[abs(years - np.quantile(years, 0.5, method="lower")) < 100]
    low, high = np.quantile(near, [_TAIL_SHARE, 1 - _TAIL_SHARE], method="nearest")
    return first_year_holding(int(low), int(high))


def first_year_of_short(years: Integers, this_year: int) -> int:
    """For a column of two-digit years, which are taken to be past or not far ahead.

    A run of years is never cut, so one that crosses that limit goes where its middle is.

    >>> first_year_of_short(np.arange(30, 54), 2027), first_year_of_short(np.arange(15, 50), 2027)
    (1900, 1969)
    """
    last = this_year + YEARS_AHEAD
    ordered = np.unique(last - (last - years) % 100)
    gaps = np.diff(ordered, prepend=ordered[-1] - 100)
    if gaps[0] <= YEARS_AHEAD / 2:
        # Of equal gaps, as in a whole century of births, the one that follows this year.
        ordered[: np.lexsort(((ordered - this_year - 1) % 100, -gaps))[0]] += 100
        ordered -= 100 * (ordered.min() + ordered.max() > 2 * last)
    return first_year_holding(int(ordered.min()), int(ordered.max()))


def first_year_holding(low: int, high: int) -> int:
    centred = min(max((low + high) // 2 - 50, _EARLIEST), USUAL_FIRST_YEAR)
    return max(min(centred, low), high - 99)
