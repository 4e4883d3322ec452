"""A coefficient with its test, its interval and its odds ratio."""

import math
from typing import Any

from scipy import special

from models.reports.intervals import Z_95, two_sided_p
from models.reports.metrics import defined


def wald(estimate: float, error: float, freedom: float = math.inf) -> dict[str, Any]:
    """NaN in, or an overflow, is `None` out. An error of finite `freedom` gets a t.

    >>> round(wald(1.96, 1)["p_value"], 3), wald(0, math.nan)["ci"]
    (0.05, None)
    """
    estimate, error = float(estimate), float(error)
    z = estimate / error if error > 0 else math.nan
    p_value, reach = two_sided_p(z), Z_95 * error
    if math.isfinite(freedom):
        p_value = 2 * special.stdtr(freedom, -abs(z))
        reach = float(special.stdtrit(freedom, 0.975)) * error
    ends = [estimate - reach, estimate + reach]
    tested = all(map(math.isfinite, [z, *ends]))
    return {
        "estimate": defined(estimate),
        "std_error": defined(error),
        "z": defined(z),
        "p_value": defined(p_value),
        "ci": ends if tested else None,
        "odds_ratio": _odds(estimate),
        "odds_ratio_ci": [_odds(end) for end in ends] if tested else None,
    }


def _odds(log_odds: float) -> float | None:
    return math.exp(log_odds) if log_odds < 709 else None
