from fastapi import APIRouter, Response
from sqlalchemy import select
from sqlalchemy.orm import defer

from app.jobs import service
from app.jobs.replies import Wait, job_response, wait_for
from app.jobs.schemas import JobOut, Kind, Status
from app.jobs.tables import JobRow
from app.web.dependencies import CurrentRuntime, Db
from app.web.paging import Page, Paging

router = APIRouter(prefix="/api/v1/jobs", tags=["Jobs"])


@router.get("")
def list_jobs(
    db: Db, paging: Paging, status: Status | None = None, kind: Kind | None = None
) -> Page[JobOut]:
    """List jobs, newest first."""
    filters = {name: value for name, value in (("status", status), ("kind", kind)) if value}
    query = select(JobRow).filter_by(**filters).options(defer(JobRow.payload))
    jobs, after = paging.fetch(db, query, JobRow.id, descending=True)
    return Page(items=[JobOut.model_validate(job) for job in jobs], next=after)


@router.get(
    "/{job_id}",
    response_model=JobOut,
    responses={202: {"model": JobOut, "description": "The job did not end within `wait`."}},
)
async def get_job(job_id: str, runtime: CurrentRuntime, wait: Wait = 0) -> Response:
    """Show a job's progress, and its result or error once it has ended."""
    job = await wait_for(runtime, job_id, wait)
    return job_response(job, 202 if wait and not job.has_ended else 200)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, runtime: CurrentRuntime) -> JobOut:
    """Stop a job that is queued or running. It leaves nothing behind."""

    def cancel() -> JobOut:
        with runtime.transaction() as db:
            return JobOut.model_validate(service.cancel(runtime, db, job_id))

    return runtime.reserve.spend_on(cancel)  # A job keeps its dataset from being deleted.


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, db: Db) -> None:
    """Delete the record of a job that has ended, and its Idempotency-Key. What it made stays."""
    service.remove(db, job_id)
