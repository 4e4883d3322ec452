"""Declares the routes that score rows, in the one table that both doors look them up in."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import APIRouter, Header
from fastapi.routing import APIRoute

from app.registry.schemas import ModelName, VersionName
from app.serving.call import Handler
from app.web.queries import query_names

_PARAMETER = re.compile(r"\{\w+\}")
_VERSION = {"version": VersionName}
_ROUTING_KEY = Annotated[
    str | None,
    Header(
        alias="Oddsmith-Routing-Key",
        description="Requests with the same key stay on the same side of a canary.",
    ),
]

#: Each path's pattern, with its operation's id, its handler and its query's parameters.
SCORING_ROUTES: dict[re.Pattern[str], tuple[str, Handler, tuple[str, ...]]] = {}


@dataclass(frozen=True, slots=True)
class ScoringRoute:
    """What one request's path asks for. `name` is the operation's id."""

    name: str
    handler: Handler
    parameters: tuple[str, ...]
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
            describe = router.post(
                path, name=name, description=f"{summary} with {which}.", **openapi
            )
            describe(_taking({"name": ModelName, **version, **parameters}))
            described = router.routes[-1]
            assert isinstance(described, APIRoute)
            pattern = re.compile(_PARAMETER.sub("([^/]+)", router.prefix + path))
            SCORING_ROUTES[pattern] = name, handler, query_names(described)
        return handler

    return declare


def find_scoring_route(path: str) -> ScoringRoute | None:
    for pattern, declared in SCORING_ROUTES.items():
        if match := pattern.fullmatch(path):
            return ScoringRoute(*declared, *match.groups())
    return None


def _taking(parameters: dict[str, Any]) -> Callable[..., None]:
    def never_called() -> None: ...

    listed = [Parameter(n, Parameter.KEYWORD_ONLY, annotation=a) for n, a in parameters.items()]
    listed.append(Parameter("key", Parameter.KEYWORD_ONLY, annotation=_ROUTING_KEY, default=None))
    never_called.__signature__ = Signature(listed)  # type: ignore[attr-defined]
    return never_called
