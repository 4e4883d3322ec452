"""A coefficient with its test, its interval and its odds ratio."""

import math
from typing import Any

#: The normal quantile of a two-sided 95% interval.
Z_95 = 1.959963984540054


def wald(estimate: float, error: float) -> dict[str, Any]:
    """NaN in, or an overflow, is `None` out.

    >>> round(wald(1.96, 1)["p_value"], 3), wald(0, math.nan)["ci"]
    (0.05, None)
    """
    estimate, error = float(estimate), float(error)
    z = estimate / error if error > 0 else math.nan
    ends = [estimate - Z_95 * error, estimate + Z_95 * error]
    tested = all(map(math.isfinite, [z, *ends]))
    return {
        "estimate": figure(estimate),
        "std_error": figure(error),
        "z": figure(z),
        "p_value": figure(math.erfc(abs(z) / math.sqrt(2))),
        "ci": ends if tested else None,
        "odds_ratio": _odds(estimate),
        "odds_ratio_ci": [_odds(end) for end in ends] if tested else None,
    }


def figure(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _odds(log_odds: float) -> float | None:
    return math.exp(log_odds) if log_odds < 709 else None
