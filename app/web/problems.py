"""Sends errors as problem+json, or in the form that /v2 clients expect."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.errors import RETRY_AFTER_SECONDS, problem, problem_of
from app.json_values import encode_json
from app.pages.rendering import is_browsing, problem_page
from models.errors import MAX_LISTED

_MAX_QUOTED = 80


def problem_response(content: dict[str, Any], scope: Scope | None = None) -> Response:
    status = content["status"]
    headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if status in (429, 503) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if scope and is_browsing(scope):
        return problem_page(content, scope)
    path = scope["path"] if scope else ""
    if path == "/v2" or path.startswith("/v2/"):
        body = encode_json({"error": content["detail"]})
        return Response(body, status, headers, "application/json")
    return Response(encode_json(content), status, headers, "application/problem+json")


def handle_errors(api: FastAPI) -> None:
    """Word FastAPI's errors as our own. Any other goes on to the gateway, which logs it."""

    async def respond(request: Request, error: Exception) -> Response:
        response = problem_response(_describe(request, error), request.scope)
        response.headers.update(getattr(error, "headers", None) or {})
        return response

    for kind in (RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, respond)


def _describe(request: Request, error: Exception) -> dict[str, Any]:
    if isinstance(error, RequestValidationError):
        return _invalid_request(error.errors())
    if not isinstance(error, HTTPException):
        return problem_of(error)
    if error.status_code == 405:
        return problem(405, "method_not_allowed", f"This path does not take {request.method}.")
    if error.status_code == 404:
        return problem(404, "not_found", "No route has this path. /docs lists the routes.")
    return problem(error.status_code, "malformed_request", error.detail)


def _invalid_request(errors: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    messages = [_explain(error) for error in errors[:MAX_LISTED]]
    faults = [{"message": message} for message in messages]
    return problem(422, "invalid_request", " ".join(messages[:3]), errors=faults)


def _explain(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"][1:] or error["loc"]))[: 2 * _MAX_QUOTED]
    if error["type"] == "extra_forbidden":
        return f"`{place}` is not a field of this request. Check its spelling."
    if error["type"] == "missing":
        return f"`{place}` is required."
    came = error.get("input")
    quoted = f", got {came!r:.{_MAX_QUOTED}}" if isinstance(came, str | int | float) else ""
    return f"`{place}`: {error['msg'].removeprefix('Value error, ').rstrip('.')}{quoted}."
