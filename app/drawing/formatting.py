"""How values and field names read on a page."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Undefined
from markupsafe import Markup

_NAMES = {
    "aic": "AIC", "auc": "AUC", "ci": "95% interval", "d2": "D²", "f": "F", "mae": "MAE",
    "p_value": "p", "r2": "R²", "rmse": "RMSE", "sd": "SD", "vif": "VIF", "z": "z", "ks": "KS",
    "odds_ratio_ci": "95% interval", "auc_ci": "95% interval", "psi": "PSI",
    "df": "df", "df1": "df1", "df2": "df2", "lda": "LDA", "logistic": "Logistic regression",
    "qda": "QDA", "rda": "RDA", "adaboost": "AdaBoost", "naive_bayes": "Naive Bayes",
    "additive": "Additive model", "std_error": "Standard error", "chi_square": "χ²",
    "wilks_lambda": "Wilks' Λ", "brier": "Brier score", "positive_rate": "Called positive",
    "skewness_p_value": "p of skewness", "kurtosis_p_value": "p of kurtosis",
    "a": "One class", "b": "The other", "nonlinear_p_value": "p of its bends",
    "not_needed": "Stopped early: a simpler one was near perfect", "finished": "Not chosen",
    "dropped": "Dropped after a first round", "untried": "Not tried",
}  # fmt: skip
_LEAST_P_VALUE = 1e-4
# Right-to-left scripts, and the controls that would turn the text after them.
_TURNS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_TURNS += "\u200f\u202a-\u202e\u2066-\u2069"
_RIGHT_TO_LEFT = re.compile(rf"([{_TURNS}](?:[{_TURNS}\d_\u200c\u200d]| (?=[{_TURNS}]))*)")


def show(value: Any, key: str = "") -> str:
    """A JSON value as a table's cell shows it, perhaps as the field `key`.

    >>> show(0.949), show(2.0), show(150_000.5), show(3e-9, "p_value")
    ('0.9490', '2', '150,000', '< 0.0001')
    """
    if value is None or isinstance(value, Undefined):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        is_negligible = key.endswith("p_value") and value < _LEAST_P_VALUE
        return f"< {_LEAST_P_VALUE}" if is_negligible else _number(value)
    if isinstance(value, list):
        is_interval = len(value) == 2 and not isinstance(value[0], str)
        return (" to " if is_interval else ", ").join(map(show, value))
    if isinstance(value, Mapping):
        shown = (f"{name} {show(item)}" for name, item in value.items() if item is not None)
        return ", ".join(shown)
    return str(value)


def _number(value: float) -> str:
    if isinstance(value, int) or (abs(value) < 1e12 and (abs(value) >= 999.95 or value % 1 == 0)):
        return f"{value:z,.0f}"
    # Near 1, the digits that matter come late: an odds ratio for one dollar, or an AUC.
    return f"{value:#.{7 if 0.99995 <= value < 1.001 else 4}g}"


def aligned(values: Sequence[Any], keys: Sequence[str]) -> list[Markup]:
    """A table's column, in which numbers are padded so that their decimal points line up."""
    cells = [show(value, key) for value, key in zip(values, keys, strict=True)]
    tails = [
        len(cell.partition(".")[2]) + ("." in cell) / 2 if isinstance(value, int | float) else None
        for value, cell in zip(values, cells, strict=True)
    ]
    longest = max(filter(None, tails), default=0)
    number = Markup('<span class="number" style="--pad: {:g}ch">{}</span>')
    return [
        Markup("<bdi>{}</bdi>").format(cell)
        if tail is None
        else number.format(longest - tail, cell)
        for cell, tail in zip(cells, tails, strict=True)
    ]


def isolated(text: str) -> Markup:
    """A phrase that holds users' names, none of which can reorder what stands around it."""
    pieces, apart = _RIGHT_TO_LEFT.split(text), Markup("<bdi>{}</bdi>")
    return Markup().join(apart.format(part) if at % 2 else part for at, part in enumerate(pieces))


def heading(key: str) -> str:
    return _NAMES.get(key) or key.replace("_", " ").capitalize()


def with_headings(sentence: str) -> str:
    """
    >>> with_headings("Chose `gradient_boosting` over `lda`.")
    'Chose Gradient boosting over LDA.'
    """
    return re.sub(r"`(\w+)`", lambda found: heading(found[1]), sentence)
