from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from app.web.schemas import Problem, Reply

Kind = Literal["training", "evaluation", "batch", "import", "dataset"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class ProgressOut(Reply):
    done: int
    total: int
    step: str


class JobOut(Reply):
    id: str
    kind: Kind
    status: Status
    progress: ProgressOut
    result: dict[str, Any] | None = Field(description="Set once the job has succeeded.")
    error: Problem | None = Field(description="Set once the job has failed.")
    created_by: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
