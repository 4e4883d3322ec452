"""The server's problems as exceptions, and its warnings as Python's."""

import warnings
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]


class OddsmithError(Exception):
    """A refusal or a failure. Programs can rely on `status` and `code`.

    `problem` is all that the server said, and `errors` the places that it listed.
    """

    def __init__(self, problem: Json) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status: int | None = problem.get("status")
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]
        self.errors: list[Json] = problem.get("errors") or []

    def __str__(self) -> str:
        return self.detail


class InvalidRequest(OddsmithError):
    """The request or its data must change."""


class AccessDenied(OddsmithError):
    """The key is absent or unknown, or its role is too low."""


class NotFound(OddsmithError):
    """Nothing has that name or id."""


class Conflict(OddsmithError):
    """What is stored stands in the way, as when a gate refuses a promotion."""


class Unavailable(OddsmithError):
    """The server was busy or out of reach on every try."""


class OddsmithWarning(UserWarning):
    """There is an answer, and something to know before trusting it."""


_BY_STATUS: dict[int, type[OddsmithError]] = {
    **dict.fromkeys((400, 413, 415, 422), InvalidRequest),
    **dict.fromkeys((401, 403), AccessDenied),
    404: NotFound,
    409: Conflict,
    **dict.fromkeys((429, 502, 503, 504), Unavailable),
}


def error_for(problem: Json) -> OddsmithError:
    return _BY_STATUS.get(problem["status"], OddsmithError)(problem)


def invalid(code: str, detail: str) -> InvalidRequest:
    """For what the client refuses without asking the server."""
    return InvalidRequest({"code": code, "detail": detail})


def pass_on(notices: Iterable[Json]) -> None:
    """Issue the server's warnings at the line that called the client."""
    for notice in notices:
        warnings.warn(f"{notice['code']}: {notice['message']}", OddsmithWarning, stacklevel=3)
