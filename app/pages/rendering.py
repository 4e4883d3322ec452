"""Turns a template into a reply that needs nothing else, and can run no script but our own."""

import base64
import hashlib
import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from starlette.types import Scope

from app.access.guard import Guard
from app.access.roles import Role
from app.pages import charts
from app.pages.curves import error_chart
from app.pages.effects import effect_charts, effect_series, region_chart
from app.pages.formatting import aligned, heading, isolated, show, with_headings
from app.pages.projections import projection_charts
from app.pages.prose import prose
from app.pages.slider import slider_of
from app.pages.testing import tested_by

#: Where a sign-in or a job may send the browser back to.
OWN_PAGE = re.compile(r"/ui/(?!sign-)[\w./-]+", re.ASCII)

_SLIDER, _FORMS = (
    (files("app.pages") / "templates" / name).read_text()
    for name in ("slider.js", "forms/forms.js")
)
_SCRIPTS = " ".join(
    f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
    for script in (_SLIDER, _FORMS)
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; "
        f"script-src {_SCRIPTS}; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader("app.pages"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {
    wording.__name__: wording
    for wording in (aligned, heading, isolated, prose, show, with_headings)
}
_templates.globals |= {
    "canvas": charts,
    "effect_charts": effect_charts,
    "effect_series": effect_series,
    "error_chart": error_chart,
    "projection_charts": projection_charts,
    "region_chart": region_chart,
    "slider_of": slider_of,
    "tested_by": tested_by,
    "forms_script": Markup(_FORMS),
    "slider_script": Markup(_SLIDER),
}


def render(scope: Scope, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    def may(role: str) -> bool:
        return scope["app"].state.runtime.shared(Guard).has_role(scope, Role(role))

    page = _templates.get_template(template).render(
        root=scope.get("path_prefix", ""),
        path=scope["path"],
        signed_in="session_role" in scope,
        may=may,
        **context,
    )
    return HTMLResponse(page, status, _HEADERS)


def is_browsing(scope: Scope) -> bool:
    is_page = scope["path"] == "/" or scope["path"].startswith("/ui/")
    return is_page and b"text/html" in dict(scope["headers"]).get(b"accept", b"")


def problem_page(problem: Mapping[str, Any], scope: Scope) -> HTMLResponse:
    if problem["status"] == 401:
        return render(scope, "sign_in.html", 401, after=scope["path"])
    return render(scope, "problem.html", problem["status"], problem=problem)
