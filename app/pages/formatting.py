"""How values and field names read on a page."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Undefined

_NAMES = {
    "aic": "AIC", "auc": "AUC", "ci": "95% interval", "d2": "D²", "f": "F", "mae": "MAE",
    "p_value": "p", "r2": "R²", "rmse": "RMSE", "sd": "SD", "vif": "VIF", "z": "z",
    "odds_ratio_ci": "95% interval", "auc_ci": "95% interval",
    "df": "df", "df1": "df1", "df2": "df2", "lda": "LDA",
    "qda": "QDA", "rda": "RDA", "adaboost": "AdaBoost", "naive_bayes": "Naive Bayes",
}  # fmt: skip


def show(value: Any) -> str:
    """A JSON value as a table's cell shows it."""
    if value is None or isinstance(value, Undefined):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        is_count = 1000 <= abs(value) < 1e9 or isinstance(value, int)
        # Near 1, the digits that matter come late: an odds ratio for one dollar, or an AUC.
        digits = 7 if 0.99995 <= value < 1.001 else 4
        return f"{value:,.0f}" if is_count else f"{value:.{digits}g}"
    if isinstance(value, list):
        is_interval = len(value) == 2 and not isinstance(value[0], str)
        return (" to " if is_interval else ", ").join(map(show, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {show(item)}" for key, item in value.items() if item is not None)
    return str(value)


def heading(key: str) -> str:
    return _NAMES.get(key) or key.replace("_", " ").capitalize()
