"""Declares the routes that score rows, in the one table that both doors look them up in."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from fastapi import APIRouter

from app.registry.schemas import ModelName, VersionName
from app.serving.call import Handler

_PARAMETER = re.compile(r"\{\w+\}")
_VERSION = {"version": VersionName}

#: Each path's pattern, with its operation's id and its handler.
SCORING_ROUTES: dict[re.Pattern[str], tuple[str, Handler]] = {}


@dataclass(frozen=True, slots=True)
class ScoringRoute:
    """What one request's path asks for. `name` is the operation's id."""

    name: str
    handler: Handler
    model: str
    version: str | None = None


def scoring_route(
    router: APIRouter, parameters: dict[str, Any], **openapi: Any
) -> Callable[[Handler], Handler]:
    """Serve a handler at `/models/{name}/ITS_NAME`, and the same with a version.

    The handler reads the request itself, since FastAPI would cost more than the scoring. So the
    annotations in `parameters`, and the route options in `openapi`, only describe it.
    """

    def declare(handler: Handler) -> Handler:
        action, summary = handler.__name__, str(handler.__doc__).rstrip(".")
        for name, path, version, which in (
            (action, "", {}, "the production version"),
            (f"{action}_with_version", "/versions/{version}", _VERSION, "any version"),
        ):
            path = f"/models/{{name}}{path}/{action}"
            SCORING_ROUTES[re.compile(_PARAMETER.sub("([^/]+)", router.prefix + path))] = (
                name,
                handler,
            )
            describe = router.post(
                path, name=name, description=f"{summary} with {which}.", **openapi
            )
            describe(_taking({"name": ModelName, **version, **parameters}))
        return handler

    return declare


def find_scoring_route(path: str) -> ScoringRoute | None:
    for pattern, (name, handler) in SCORING_ROUTES.items():
        if match := pattern.fullmatch(path):
            return ScoringRoute(name, handler, *match.groups())
    return None


def _taking(parameters: dict[str, Any]) -> Callable[..., None]:
    def never_called() -> None: ...

    listed = [Parameter(n, Parameter.KEYWORD_ONLY, annotation=a) for n, a in parameters.items()]
    never_called.__signature__ = Signature(listed)  # type: ignore[attr-defined]
    return never_called
