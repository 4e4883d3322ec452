"""Turns a template into a reply that needs nothing else, and can run no script but our own."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, Undefined
from markupsafe import Markup
from starlette.types import Scope

from app.pages import charts
from app.pages.curves import error_chart
from app.pages.projections import projection_charts

_SLIDER = (files("app.pages") / "templates" / "slider.js").read_text()
_SLIDER_HASH = base64.b64encode(hashlib.sha256(_SLIDER.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{_SLIDER_HASH}'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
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


_templates = Environment(
    loader=PackageLoader("app.pages"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {"show": show, "heading": heading}
_templates.globals |= {
    "canvas": charts,
    "error_chart": error_chart,
    "projection_charts": projection_charts,
    "slider_script": Markup(_SLIDER),
}


def render(scope: Scope, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    is_signed_in = scope.get("caller") not in (None, "local", "anonymous")
    root = scope.get("path_prefix", "")
    page = _templates.get_template(template).render(root=root, signed_in=is_signed_in, **context)
    return HTMLResponse(page, status, _HEADERS)


def is_browsing(scope: Scope) -> bool:
    is_page = scope["path"] == "/" or scope["path"].startswith("/ui/")
    return is_page and b"text/html" in dict(scope["headers"]).get(b"accept", b"")


def problem_page(problem: Mapping[str, Any], scope: Scope) -> HTMLResponse:
    if problem["status"] == 401:
        return render(scope, "sign_in.html", 401, after=scope["path"])
    return render(scope, "problem.html", problem["status"], problem=problem)
