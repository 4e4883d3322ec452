"""An error as a JSON reply."""

from typing import Any

from fastapi import Response

from app.core.errors import RETRY_AFTER_SECONDS
from app.core.json_values import encode_json


def problem_response(problem: dict[str, Any], other_body: Any = None) -> Response:
    status = problem["status"]
    headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if status in (429, 503) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    media_type = "application/json" if other_body else "application/problem+json"
    return Response(encode_json(other_body or problem), status, headers, media_type)
