"""A coefficient with its test, its interval and its odds ratio."""

import math
from typing import Any

from models.reports.intervals import Z_95, two_sided_p
from models.reports.metrics import defined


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
        "estimate": defined(estimate),
        "std_error": defined(error),
        "z": defined(z),
        "p_value": defined(two_sided_p(z)),
        "ci": ends if tested else None,
        "odds_ratio": _odds(estimate),
        "odds_ratio_ci": [_odds(end) for end in ends] if tested else None,
    }


def _odds(log_odds: float) -> float | None:
    return math.exp(log_odds) if log_odds < 709 else None
