"""Turns a template into a reply that needs nothing else, and can run no script but our own."""

import base64
import hashlib
import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from markupsafe import Markup
from starlette.types import Scope

from app.access.guard import Guard
from app.access.roles import Role
from app.drawing.environment import SLIDER, environment

#: Where a sign-in or a job may send the browser back to.
OWN_PAGE = re.compile(r"/ui/(?!sign-)[\w./-]+", re.ASCII)

_FORMS = (files("app.pages") / "templates" / "forms/forms.js").read_text()
_SCRIPTS = " ".join(
    f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
    for script in (SLIDER, _FORMS)
)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; "
        f"script-src {_SCRIPTS}; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_templates = environment("app.pages")
_templates.globals["forms_script"] = Markup(_FORMS)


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
