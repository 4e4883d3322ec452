"""Accepting, finding and ending jobs."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import delete, false, func, select, update
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.errors import Conflict, NotFound, TooBusy
from app.core.json_values import encode_json
from app.core.runtime import Runtime
from app.jobs.queues import LARGE, SMALL, enqueue
from app.jobs.signals import announce
from app.jobs.tables import UNFINISHED, JobRow, TaskRow, WorkerRow
from models.core.errors import BadInput

SMALL_JOB_SECONDS = 1.0
#: The key, in a payload, of a kept blob that the job reads. It is released when the job ends.
INPUT_BLOB = "input_blob"
_ADMISSION_LOCK_ID = 0x0DD6


class JobOrder(NamedTuple):
    """`seconds` is an estimate that picks the queue, and `parts` the most that the job splits into.

    `payload` may hold things looked up at the time, such as the version behind an alias.
    """

    payload: dict[str, Any]
    datasets: Sequence[str]
    seconds: float
    parts: int = 1


def submit(
    runtime: Runtime,
    db: Session,
    kind: str,
    request: Any,
    prepare: Callable[[Session], JobOrder],
    caller: str,
    idempotency_key: str | None,
) -> JobRow:
    """Accept the job that `prepare` checks and describes, as part of the caller's transaction.

    A retry repeats `request`. It is not checked again, since what it names may have been deleted.
    """
    if earlier := _earlier_job(db, kind, request, caller, idempotency_key):
        return earlier
    payload, datasets, seconds, parts = prepare(db)
    _take_turn(db)
    if earlier := _earlier_job(db, kind, request, caller, idempotency_key):
        return earlier
    _check_room(db, runtime.settings.max_queued_jobs)
    is_small = seconds < SMALL_JOB_SECONDS
    job = JobRow(
        kind=kind,
        payload=payload,
        datasets=list(datasets),
        queue=SMALL if is_small else LARGE,
        parts=0 if is_small else parts,
        progress={"done": 0, "total": 1, "step": "waiting for a worker"},
        idempotency_key=idempotency_key or None,
        request_sha256=_digest(kind, request),
        created_by=caller,
    )
    db.add(job)
    db.flush()
    enqueue(runtime, db, job, 0)
    return job


def _earlier_job(
    db: Session, kind: str, request: Any, caller: str, key: str | None
) -> JobRow | None:
    if not key:
        return None
    job = db.scalar(select(JobRow).filter_by(created_by=caller, idempotency_key=key))
    if job and job.request_sha256 != _digest(kind, request):
        raise BadInput(
            "idempotency_key_reused",
            f"This Idempotency-Key started job {job.id} with a different request. "
            "Send that same request to get its job, or use a new key.",
        )
    return job


def start(runtime: Runtime, db: Session, job: JobRow) -> None:
    """Start a job that this transaction holds, with a part for each worker that is alive now."""
    job.status, job.started_at = "running", now()
    job.progress = {"done": 0, "total": 1, "step": "starting"}
    shares = job.parts and min(job.parts, db.scalar(select(func.count(WorkerRow.id))) or 1)
    job.parts = shares if shares > 1 else 0
    for number in range(1, job.parts):
        enqueue(runtime, db, job, number)


def get(db: Session, job_id: str) -> JobRow:
    job = db.get(JobRow, job_id) if job_id.isascii() and job_id.isalnum() else None
    if job is None:
        raise NotFound("job_not_found", f"There is no job {job_id!r}. GET /jobs lists them.")
    return job


def uses_dataset(db: Session, dataset_id: str) -> bool:
    in_use = db.scalars(select(JobRow.datasets).where(JobRow.status.in_(UNFINISHED)))
    return any(dataset_id in datasets for datasets in in_use.all())


def cancel(runtime: Runtime, db: Session, job_id: str) -> JobRow:
    """Nothing can be published after this commits; the worker then stops the child."""
    job = get(db, job_id)
    if hold_unfinished(db, job_id):
        end(runtime, db, job, "cancelled")
        return job
    db.refresh(job)
    if job.status != "cancelled":
        raise Conflict("job_ended", f"The job has already {job.status}, so it cannot be cancelled.")
    return job


def remove(db: Session, job_id: str) -> None:
    job = get(db, job_id)
    if not job.has_ended:
        raise Conflict("job_not_ended", f"The job is {job.status}. Wait for it, or cancel it.")
    db.execute(delete(JobRow).filter_by(id=job.id))


def hold_unfinished(db: Session, job_id: str) -> JobRow | None:
    """The job, locked until the transaction ends; or None if the job has ended."""
    unfinished = update(JobRow).where(JobRow.id == job_id, JobRow.status.in_(UNFINISHED))
    held = unfinished.values(parts=JobRow.parts).returning(JobRow)
    return db.scalar(held, execution_options={"populate_existing": True})


def end(runtime: Runtime, db: Session, job: JobRow, status: str) -> None:
    """End a job that this transaction holds, and give up its input and what its parts stored."""
    job.status, job.finished_at = status, now()
    tasks = delete(TaskRow).where(TaskRow.job_id == job.id).returning(TaskRow.output_blob)
    if blobs := [blob for blob in (*db.scalars(tasks), job.payload.get(INPUT_BLOB)) if blob]:
        runtime.blobs.release(db, *blobs)
    announce(db, job.id)


def _digest(kind: str, request: Any) -> str:
    canonical = json.dumps([kind, json.loads(encode_json(request))], sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _take_turn(db: Session) -> None:
    """Admit one job at a time, so that neither a key nor the last place is given out twice."""
    if db.get_bind().dialect.name == "postgresql":
        db.execute(select(func.pg_advisory_xact_lock(_ADMISSION_LOCK_ID)))
    else:  # Any write takes SQLite's one lock.
        db.connection().execute(delete(WorkerRow).where(false()))


def _check_room(db: Session, limit: int) -> None:
    waiting = db.scalar(select(func.count(JobRow.id)).filter_by(status="queued")) or 0
    if waiting >= limit:
        raise TooBusy(
            "too_many_jobs",
            f"{waiting} jobs are waiting, and ODDSMITH_MAX_QUEUED_JOBS allows {limit}. "
            "Try again later, cancel some, or start more workers.",
        )
