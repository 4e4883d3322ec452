"""Deletes the records of jobs that ended long ago. What the jobs made stays."""

from datetime import timedelta
from typing import Any

from dbos import DBOS
from sqlalchemy import Row, delete, exists, select
from sqlalchemy.orm import Session

from app.batches.tables import BatchRow
from app.core.database import now
from app.core.runtime import Runtime
from app.datasets.tables import DatasetRow
from app.evaluations.tables import EvaluationRow
from app.jobs.tables import JobRow
from app.registry.tables import VersionRow

JOBS_AT_ONCE = 500
#: A longer time than this would reach back before the year 1.
_MOST_DAYS = 500_000


def expire_jobs(runtime: Runtime) -> None:
    """A job with an Idempotency-Key stays as long as its product, which a retry would duplicate."""
    cutoff = now() - timedelta(days=min(runtime.settings.keep_jobs_days, _MOST_DAYS))
    old = select(JobRow.id, JobRow.kind, JobRow.idempotency_key, JobRow.result)
    old = old.where(JobRow.finished_at < cutoff).order_by(JobRow.id).limit(JOBS_AT_ONCE)
    after = ""
    while True:
        with runtime.transaction() as db:
            jobs = db.execute(old.where(JobRow.id > after)).all()
            expired = [
                job.id for job in jobs if not (job.idempotency_key and _has_product(db, job))
            ]
            if expired:
                db.execute(delete(JobRow).where(JobRow.id.in_(expired)))
        if len(jobs) < JOBS_AT_ONCE:
            return
        after = jobs[-1].id


def _has_product(db: Session, job: Row[str, str, str | None, dict[str, Any] | None]) -> bool:
    if job.result is None:
        return False
    if job.kind == "batch":
        product = BatchRow.id == job.id
    elif job.kind == "evaluation":
        product = EvaluationRow.id == job.id
    elif "version" in job.result:
        model, number = job.result["model"], job.result["version"]
        product = (VersionRow.model == model) & (VersionRow.number == number)
    else:
        product = DatasetRow.id == job.result.get("dataset")
    return bool(db.scalar(select(exists().where(product))))


def prune_workflows() -> None:
    """The jobs table keeps the history, so DBOS need not."""
    while finished := DBOS.list_workflows(
        status=["SUCCESS", "ERROR", "CANCELLED"],
        end_time=(now() - timedelta(hours=1)).isoformat(),
        limit=JOBS_AT_ONCE,
        load_input=False,
        load_output=False,
    ):
        DBOS.delete_workflows([workflow.workflow_id for workflow in finished])
