"""Sends each error in the form that its client expects: problem+json, /v2's, or a page."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.core.errors import problem, problem_of
from app.pages.rendering import is_browsing, problem_page
from app.web.problems import problem_response
from app.web.validation import invalid_request
from models.core.errors import BadInput


def error_response(content: dict[str, Any], scope: Scope) -> Response:
    if is_browsing(scope):
        return problem_page(content, scope)
    if f"{scope['path']}/".startswith("/v2/"):
        return problem_response(content, {"error": content["detail"]})
    return problem_response(content)


def handle_errors(api: FastAPI) -> None:
    """Word FastAPI's errors as our own. Any other goes on to the gateway, which logs it."""

    async def respond(request: Request, error: Exception) -> Response:
        response = error_response(_describe(request, error), request.scope)
        response.headers.update(getattr(error, "headers", None) or {})
        if response.status_code == 405:
            response.headers["Allow"] = _methods_of(api, request.scope["path"])
        return response

    for kind in (RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, respond)


def _methods_of(api: FastAPI, path: str) -> str:
    """FastAPI names only those of the first route that has this path."""
    routes = [route for route in iter_route_contexts(api.routes) if route.path_regex.match(path)]
    methods = {method for route in routes for method in route.methods or ()}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))


def _describe(request: Request, error: Exception) -> dict[str, Any]:
    if isinstance(error, RequestValidationError):
        return problem_of(_invalid_request(request, error))
    if not isinstance(error, HTTPException):
        return problem_of(error)
    if error.status_code == 405:
        return problem(405, "method_not_allowed", f"This path does not take {request.method}.")
    if error.status_code == 404:
        return problem(404, "not_found", "No route has this path. /docs lists the routes.")
    return problem(error.status_code, "malformed_request", error.detail)


def _invalid_request(request: Request, error: RequestValidationError) -> BadInput:
    # FastAPI starts each `loc` with the part of the request: body, path, query or header.
    found = error.errors()
    part = found[0]["loc"][0]
    errors = [each | {"loc": each["loc"][1:]} for each in found if each["loc"][0] == part]
    parts = {"path": request.path_params, "query": request.query_params, "header": request.headers}
    return invalid_request(errors, parts.get(part, error.body))
