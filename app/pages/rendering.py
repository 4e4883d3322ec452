"""Turns a template into a reply that needs nothing else, and can run no script but our own."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from starlette.types import Scope

from app.pages import charts
from app.pages.curves import error_chart
from app.pages.formatting import heading, show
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
