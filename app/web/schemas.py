"""The request and reply shapes that several resources share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9._-]{0,63}$"
NO_NUL_PATTERN = r"^[^\x00]*$"

#: The name of a model or an alias.
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
#: Short text that goes into a text column, where PostgreSQL cannot hold a NUL.
ShortText = Annotated[str, StringConstraints(max_length=1000, pattern=NO_NUL_PATTERN)]


class RequestBody(BaseModel):
    """An unknown field is an error, so that a typo cannot pass for a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True)


def _is_absent(value: object) -> bool:
    return value is None


class WarningOut(Reply):
    code: str
    message: str
    column: str | None = Field(default=None, exclude_if=_is_absent)
    rows: list[int] | None = Field(default=None, exclude_if=_is_absent)


class FaultOut(Reply):
    message: str
    row: int | None = Field(default=None, exclude_if=_is_absent, description="Counted from 0.")
    line: int | None = Field(default=None, exclude_if=_is_absent, description="Counted from 1.")
    column: str | None = Field(default=None, exclude_if=_is_absent)


class Problem(Reply):
    """An error, as in RFC 9457. Programs can rely on `code`."""

    title: str
    status: int
    code: str
    detail: str
    errors: list[FaultOut] | None = Field(default=None, exclude_if=_is_absent)
    job: str | None = Field(
        default=None, exclude_if=_is_absent, description="The job that failed during a `wait`."
    )
