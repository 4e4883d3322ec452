from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, new_id, now

UNFINISHED = ("queued", "running")


class JobRow(Base):
    """What users see of a job. This row, not DBOS, says whether the job has ended."""

    __tablename__ = "jobs"
    __table_args__ = (UniqueConstraint("created_by", "idempotency_key"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str] = mapped_column(index=True)
    status: Mapped[str] = mapped_column(index=True, default="queued")
    payload: Mapped[dict[str, Any]]
    datasets: Mapped[list[Any]]
    queue: Mapped[str]
    #: How many parts it was split into; 0 if it runs whole. While it is queued, the most.
    parts: Mapped[int]
    progress: Mapped[dict[str, Any]]
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None] = mapped_column(index=True)

    @property
    def has_ended(self) -> bool:
        return self.status not in UNFINISHED


class TaskRow(Base):
    """A started task of an unfinished job: one of its parts, or the whole of it."""

    __tablename__ = "job_tasks"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    worker_id: Mapped[str]
    #: How often a worker took it up and did not hand it back.
    starts: Mapped[int]
    output_blob: Mapped[str | None]


class WorkerRow(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    beats: Mapped[int]
