"""Sends errors as problem+json, or in the form that /v2 clients expect."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.errors import RETRY_AFTER_SECONDS, problem, problem_of
from app.json_values import encode_json
from models.errors import MAX_LISTED, OddsmithError


def problem_response(content: dict[str, Any], path: str = "") -> Response:
    status = content["status"]
    headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if status in (429, 503) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if path == "/v2" or path.startswith("/v2/"):
        body = encode_json({"error": content["detail"]})
        return Response(body, status, headers, "application/json")
    return Response(encode_json(content), status, headers, "application/problem+json")


def handle_errors(api: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        return problem_response(_describe(error), request.scope["path"])

    for kind in (OddsmithError, RequestValidationError, HTTPException):
        api.add_exception_handler(kind, respond)


def _describe(error: Exception) -> dict[str, Any]:
    if isinstance(error, RequestValidationError):
        messages = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        faults = [{"message": message} for message in messages[:MAX_LISTED]]
        return problem(422, "invalid_request", messages[0], errors=faults)
    if isinstance(error, HTTPException):
        return problem(error.status_code, "http_error", error.detail)
    return problem_of(error)
