"""Watching a job, which leads on to what it made, or back to its form."""

from contextlib import suppress
from dataclasses import replace

from fastapi import APIRouter, Response
from sqlalchemy import select

from app.core.errors import Conflict
from app.jobs.endpoints import cancel_job
from app.jobs.replies import wait_for
from app.jobs.tables import JobRow
from app.pages.forms.form import Typed
from app.pages.rendering import OWN_PAGE
from app.web.dependencies import Db
from app.web.paging import Paging

#: Most jobs end so soon that their progress is not worth a page.
_WAIT_SECONDS = 0.7
_PAGE = 25

router = APIRouter(prefix="/ui/jobs")


@router.get("")
def show_jobs(db: Db, paging: Paging, form: Typed) -> Response:
    paging = replace(paging, limit=min(paging.limit, _PAGE))
    jobs, after = paging.fetch(db, select(JobRow), JobRow.id, descending=True)
    return form.page("jobs.html", jobs=jobs, after=after)


@router.get("/{job_id}")
async def show_job(job_id: str, form: Typed) -> Response:
    job = await wait_for(form.runtime, job_id, _WAIT_SECONDS)
    path, _, query = form.typed.get("back", "").partition("?")
    back = f"{path}?{query}" if OWN_PAGE.fullmatch(path) else None
    if job.error and back:
        return form.go(f"{back}&failed={job.id}")
    if job.status == "succeeded" and (made := _page_of_result(job)):
        return form.go(made)
    return form.page("job.html", job=job, back=back)


@router.post("/{job_id}")
def stop_job(job_id: str, form: Typed) -> Response:
    with suppress(Conflict):  # It has just ended, and its page says how.
        cancel_job(job_id, form.runtime)
    return form.go(f"/ui/jobs/{job_id}", **form.pick("back"))


def _page_of_result(job: JobRow) -> str | None:
    """None for a batch, whose job's page offers its file."""
    match job.kind, job.result:
        case "batch", _:
            return None
        case "evaluation", _:
            return f"/ui/evaluations/{job.id}"
        case _, {"model": model, "version": version}:
            return f"/ui/models/{model}/versions/{version}"
        case _, {"dataset": dataset}:
            return f"/ui/datasets/{dataset}?like={job.payload['model']}"
    return None
