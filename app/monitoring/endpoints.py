import asyncio
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.core.changes import POLL_SECONDS
from app.core.runtime import Runtime
from app.datasets import upload
from app.datasets.schemas import UPLOAD_BODY
from app.jobs.replies import JOB_RESPONSES, Jobs
from app.jobs.schemas import JobOut
from app.monitoring import job, outcomes, segments, service
from app.monitoring.monitor import monitor
from app.monitoring.periods import span_of
from app.monitoring.recorder import Recorder
from app.monitoring.schemas import LoggedOut, LoggingIn, LoggingOut, MonitorOut, OutcomesOut, Period
from app.reading.options import ReadOptions
from app.registry.logs import erase_log
from app.registry.schemas import ModelName
from app.registry.service import lock_model
from app.web.dependencies import Caller, CurrentRuntime, Db
from app.web.schemas import WarningOut

router = APIRouter(prefix="/api/v1/models/{name}", tags=["Monitoring"])

Since = Annotated[datetime | None, Query(description="A date or a time; in UTC if it has no zone.")]
Until = Annotated[datetime | None, Query(description="The same. It is not itself included.")]

_LOGGING: dict[str, Any] = {"log": {"value": {"id_column": "patient", "keep_days": 90}}}
_OUTCOMES: Any = UPLOAD_BODY["content"]
_OUTCOMES = _OUTCOMES | {
    "application/json": _OUTCOMES["application/json"]
    | {"example": {"rows": [{"patient": 7, "diagnosis": "benign"}]}}
}


@router.get("/monitor")
def get_monitor(
    name: ModelName,
    runtime: CurrentRuntime,
    since: Since = None,
    until: Until = None,
    by: Period = "day",
) -> MonitorOut:
    """Each version's traffic, drift and estimated performance; and with outcomes, its metrics."""
    return monitor(runtime, name, since, until, by)


# Among the examples it comes before the predictions, so that there are rows to join outcomes to.
@router.put("/logging", tags=["Predicting"])
async def set_logging(
    name: ModelName,
    body: Annotated[LoggingIn, Body(openapi_examples=_LOGGING)],
    runtime: CurrentRuntime,
    caller: Caller,
) -> LoggingOut:
    """Start to keep each scored row with its answer, or change how. The rows may be personal."""

    def put() -> LoggingOut:
        runtime.shared(Recorder).flush()
        with runtime.transaction() as db:
            return service.describe(db, service.put_log(runtime, db, name, body, caller))

    described = await run_in_threadpool(put)
    await asyncio.sleep(1.2 * POLL_SECONDS)  # By then, every other process logs too.
    return described


@router.get("/logging")
def get_logging(name: ModelName, runtime: CurrentRuntime) -> LoggingOut:
    """Read how a model is logged, and how much its log holds."""
    runtime.shared(Recorder).flush()
    with runtime.transaction() as db:
        return service.describe(db, service.get_log(db, name))


@router.delete("/logging", status_code=204)
def delete_logging(name: ModelName, runtime: CurrentRuntime, db: Db) -> None:
    """Stop logging, and erase the logged rows, their outcomes and the datasets made of them."""
    lock_model(db, name)
    service.get_log(db, name)
    erase_log(runtime, db, name)


@router.get("/logging/rows")
def get_logged_rows(
    name: ModelName,
    runtime: CurrentRuntime,
    id: Annotated[str, Query(max_length=1000, openapi_examples={"id": {"value": "7"}})],
) -> LoggedOut:
    """Find what was sent and answered for one id, and its outcome. This needs the role `write`."""
    runtime.shared(Recorder).flush()
    return service.look_up(runtime, name, id)


@router.post("/outcomes", openapi_extra={"requestBody": {"required": True, "content": _OUTCOMES}})
async def add_outcomes(
    name: ModelName,
    request: Request,
    options: Annotated[ReadOptions, Query()],
    runtime: CurrentRuntime,
) -> OutcomesOut:
    """Send any table with the id column and the target. A later outcome replaces an earlier."""
    async with upload.receive(request) as (path, _):
        return await store_outcomes(runtime, name, path, options)


async def store_outcomes(
    runtime: Runtime, name: str, file: Path, options: ReadOptions
) -> OutcomesOut:
    received = await upload.read(runtime, file, options, partial(outcomes.receive, name))
    await run_in_threadpool(
        runtime.transact, lambda db: segments.publish(runtime, db, received.segments)
    )
    warnings = [WarningOut(**notice.to_json()) for notice in received.notices]
    return OutcomesOut(rows=sum(each.rows for each in received.segments), warnings=warnings)


@router.post("/logging/dataset", status_code=202, response_model=JobOut, responses=JOB_RESPONSES)
async def make_logged_dataset(
    name: ModelName, runtime: CurrentRuntime, jobs: Jobs, since: Since = None, until: Until = None
) -> Response:
    """Start a job that makes a dataset of the logged rows that have an outcome, one for each id."""
    span = span_of(since, until)
    await run_in_threadpool(runtime.shared(Recorder).flush)
    return await jobs.start("dataset", [name, *span], lambda db: job.prepare(db, name, span))
