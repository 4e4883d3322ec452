"""A date is a number of seconds since 1970."""

import numpy as np

DAY = 86_400


def spell_date(seconds: float) -> str:
    """In the form of ISO 8601.

    >>> spell_date(86_400), spell_date(-1.5)
    ('1970-01-02', '1969-12-31T23:59:58')
    """
    return str(np.datetime64(int(seconds // 1), "s")).removesuffix("T00:00:00")
