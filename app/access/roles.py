"""Which role each request needs. A route that no rule names is closed, not open."""

import re
from enum import StrEnum


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    PREDICT = "predict"
    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


RANK = {role: rank for rank, role in enumerate(Role)}

_VERSION = r"[^/]+(/versions/[^/]+)?"
_SHOWS_NO_DATA = re.compile(r"/docs(/[^/]+)?|/openapi\.json|/ui/sign-(in|out)")
_MODEL_METADATA = re.compile(rf"/v2(/models/{_VERSION}(/ready)?)?")
_MODEL_OR_VERSION = re.compile(rf"/api/v1/models/{_VERSION}")
_GATE = re.compile(r"/api/v1/models/[^/]+/aliases/[^/]+/gate")
_DELETING_FORM = re.compile(rf"/ui/models/{_VERSION}/delete")
_TRYING_FORM = re.compile(r"/ui/models/[^/]+/versions/[^/]+/try")
_LOGGED_ROWS = re.compile(r"/api/v1/models/[^/]+/logging/rows")


def required_role(method: str, path: str) -> Role | None:
    """For any route but those that score rows, which need only `predict`."""
    if _SHOWS_NO_DATA.fullmatch(path):
        return None
    if _LOGGED_ROWS.fullmatch(path):  # They may be personal.
        return Role.WRITE
    if method in ("GET", "HEAD"):
        return Role.PREDICT if _MODEL_METADATA.fullmatch(path) else Role.READ
    if path == "/v2/repository/index" or _TRYING_FORM.fullmatch(path):
        return Role.READ
    if _DELETING_FORM.fullmatch(path):
        return Role.ADMIN
    is_deletion = method == "DELETE" and _MODEL_OR_VERSION.fullmatch(path)
    return Role.ADMIN if is_deletion or _GATE.fullmatch(path) else Role.WRITE
