from datetime import datetime

from pydantic import Field

from app.registry.schemas import VersionReference
from app.registry.service import PRODUCTION
from app.serving.options import ScoringOptions
from app.web.schemas import Name, Reply, ShortText


class BatchRequest(ScoringOptions):
    model: Name
    version: VersionReference = PRODUCTION
    dataset: ShortText
    keep: list[str] = Field(
        default=[], fail_fast=True, description="Columns to copy into the result, such as an id."
    )


class BatchOut(Reply):
    id: str = Field(description="The id of the job that made it.")
    model: str
    version: int
    dataset: str
    rows: int
    columns: list[str]
    created_at: datetime
    created_by: str
