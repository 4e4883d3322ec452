"""What a request's method and path lead to. Both doors ask here, so they cannot disagree."""

import re
from dataclasses import dataclass
from functools import lru_cache

from app.access.roles import Role, required_role
from app.serving.routes import ScoringRoute, find_scoring_route

#: Orchestrators probe these by address, with no key and any Host.
PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_UPLOAD = re.compile(r"/api/v1/(datasets|models/[^/]+/(imports|outcomes))")
_UPLOAD_FORM = re.compile(
    r"/ui/(datasets|import|models/[^/]+/(compare|outcomes|versions/[^/]+/score))"
)


@dataclass(frozen=True, slots=True)
class Target:
    """`path` has no prefix, and `body_limit` names the setting that bounds the body."""

    method: str
    path: str
    role: Role | None
    body_limit: str
    scoring: ScoringRoute | None = None
    #: For a page whose address was typed loosely: its own path.
    moved_to: str | None = None


@lru_cache(maxsize=256)
def find_target(method: str, path: str, prefix: str = "") -> Target:
    path = _without_prefix(path, prefix)
    if path == "/v2/":  # The protocol's own OpenAPI document spells it so.
        path = "/v2"
    if method == "POST" and (scoring := find_scoring_route(path)):
        return Target(method, path, Role.PREDICT, "max_prediction_bytes", scoring)
    takes_file = _UPLOAD.fullmatch(path) or _UPLOAD_FORM.fullmatch(path)
    body_limit = "max_upload_bytes" if takes_file else "max_request_bytes"
    return Target(method, path, required_role(method, path), body_limit, moved_to=_page(path))


def _page(path: str) -> str | None:
    bare = path.rstrip("/")
    if bare == "/ui":
        return "/"
    return bare if bare != path and (bare == "/docs" or bare.startswith("/ui/")) else None


def _without_prefix(path: str, prefix: str) -> str:
    """A proxy may pass the prefix on or take it off; routes never see it."""
    has_prefix = prefix and (path == prefix or path.startswith(f"{prefix}/"))
    # Under the prefix /api, a path that starts with /api/v1/ has already lost it.
    if has_prefix and not path.startswith("/v1/", len(prefix)):
        return path.removeprefix(prefix) or "/"
    return path
