"""What an export says of its version. The rest follows from its model and its report."""

from typing import Annotated, Any, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from app.reading.cells import Mark
from app.reading.dates import Order

_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{0,100}$")]
_OPEN, _CLOSED = ConfigDict(extra="allow"), ConfigDict(extra="forbid")


@with_config(_OPEN)
class _Algorithm(TypedDict):
    name: _Id


@with_config(_OPEN)
class _Evaluation(TypedDict, total=False):
    dataset: str | None
    group: str | None
    time: str | None


@with_config(_OPEN)
class _Request(TypedDict, total=False):
    """The fields by which a model's page groups its versions."""

    evaluation: _Evaluation
    weights: str | None
    seed: int


@with_config(_OPEN)
class _Example(TypedDict):
    """The row that the form for trying a version starts from."""

    rows: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=1)]


@with_config(_CLOSED)
class _Notice(TypedDict):
    code: str
    message: str
    column: NotRequired[str]
    rows: NotRequired[list[int]]


@with_config(_CLOSED)
class _ColumnRule(TypedDict, total=False):
    spellings: dict[str, str]
    unit: str
    is_flag: bool
    order: Order | None
    first_year: Annotated[int, Field(ge=0, le=9999)]


@with_config(_OPEN)
class _Reading(TypedDict, total=False):
    encoding: _Id | None
    delimiter: str | None
    decimal: Mark | None
    missing: list[str]
    columns: dict[str, _ColumnRule]


class Described(BaseModel):
    """Each field is that of a `VersionRow`."""

    model_config = ConfigDict(strict=True, extra="forbid")

    dataset: _Id
    dataset_sha256: _Id
    target: str
    threshold: Annotated[float, Field(ge=0, le=1)] | None
    algorithm: _Algorithm
    request: _Request
    reading: _Reading
    example: _Example
    notices: list[_Notice]
