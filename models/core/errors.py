"""Errors that a user can act on. The service picks an HTTP status for each kind."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

MAX_LISTED = 20


class Fault(TypedDict):
    """One place in the input: `row` counts a request's rows from 0, `line` a file's from 1."""

    message: str
    row: NotRequired[int]
    line: NotRequired[int]
    column: NotRequired[str]


class OddsmithError(Exception):
    """`code` is stable; `detail` says what came, what was expected and how to mend it."""

    def __init__(self, code: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        self.code = code
        self.detail = detail
        self.faults = list(faults[:MAX_LISTED])
        super().__init__(code, detail, self.faults)

    def __str__(self) -> str:
        return self.detail


class BadInput(OddsmithError, ValueError):
    """The data or the options cannot give a right answer."""


class DamagedArtifact(OddsmithError):
    """Stored bytes are not what was written."""

    def __init__(self, detail: str) -> None:
        super().__init__("damaged_artifact", detail)
        self.args = (detail,)
