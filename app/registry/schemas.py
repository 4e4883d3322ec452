from datetime import datetime
from typing import Annotated, Any

from fastapi import Path
from pydantic import Field, StrictInt

from app.registry.report_schemas import Metrics
from app.web.schemas import Name, Reply, WarningOut
from models.data.table import Kind


def _path(description: str, example: str) -> Any:
    return Path(description=description, openapi_examples={example: {"value": example}})


_ANY_VERSION = "A number, an alias or `latest`."

ModelName = Annotated[Name, _path("The model's name.", "breast-cancer")]
AliasName = Annotated[Name, _path("The alias's name.", "production")]
VersionName = Annotated[str, _path(_ANY_VERSION, "latest")]

#: How a request's body names a version.
VersionReference = Annotated[
    Annotated[StrictInt, Field(ge=1, lt=10**9)]
    | Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,64}$")],
    Field(description=_ANY_VERSION),
]


class CanaryOut(Reply):
    version: int
    share: float


class ModelOut(Reply):
    name: str
    version_count: int
    latest_version: int | None
    aliases: dict[str, int] = Field(description="The version that each alias points at.")
    canaries: dict[str, CanaryOut] = Field(description="For each alias that has one.")
    shadows: dict[str, int] = Field(description="For each alias that has one.")
    created_at: datetime
    updated_at: datetime


class FeatureOut(Reply):
    name: str
    type: Kind


class VersionOut(Reply):
    model: str
    version: int
    aliases: list[str]
    algorithm: dict[str, Any] = Field(description="With every default filled in.")
    dataset: str = Field(description="Empty for a model that was imported without one.")
    target: str = Field(description="Likewise.")
    features: list[FeatureOut] = Field(description="The columns that a prediction needs.")
    classes: list[str] = Field(description="Empty for a regression.")
    positive_class: str | None
    threshold: float | None
    metrics: Metrics
    warnings: list[WarningOut]
    request: dict[str, Any] = Field(
        description="A training request that gives this model again; or an import's parameters."
    )
    from_version: int | None = Field(description="The version whose fit this one shares.")
    dataset_sha256: str
    example: dict[str, Any] = Field(description="A prediction request that works.")
    created_at: datetime
    created_by: str
