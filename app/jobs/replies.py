"""Answers a request with its job, holding the answer for as long as the caller will wait."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.jobs import service, signals
from app.jobs.schemas import JobOut
from app.jobs.tables import JobRow
from app.web.dependencies import Caller, CurrentRuntime
from app.web.problems import problem_response

MAX_WAIT_SECONDS = 300
RECHECK_SECONDS = 0.5

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=MAX_WAIT_SECONDS,
        allow_inf_nan=False,
        description="Hold the answer until the job ends, for at most this many seconds.",
        openapi_examples={"wait": {"summary": "Wait for the job", "value": 60}},
    ),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="A retry of the same request with the same key returns the same job.",
    ),
]

#: For the decorator of a route that starts a job, beside `status_code=202, response_model=JobOut`.
JOB_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": JobOut, "description": "The job ended within `wait`."},
    202: {"model": JobOut, "description": "The job goes on; follow `Location`."},
}


class Waiters:
    """The requests of this process that are waiting for a job to end."""

    #: No request is held past this moment. A server that is stopping brings it forward.
    closing_time = math.inf

    def __init__(self, runtime: Runtime) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Event, str] = {}
        signals.listen(runtime.engine, self._receive)

    @contextmanager
    def watching(self, job_id: str) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        self._waiting[woken] = job_id
        try:
            yield woken
        finally:
            del self._waiting[woken]

    def _receive(self, message: str) -> None:
        if self._waiting:
            self._loop.call_soon_threadsafe(self._wake, message)

    def _wake(self, message: str) -> None:
        for woken, job_id in self._waiting.items():
            if message in (job_id, signals.ANYTHING):
                woken.set()


@dataclass(frozen=True)
class JobStarter:
    runtime: CurrentRuntime
    caller: Caller
    wait: Wait = 0
    idempotency_key: IdempotencyKey = None

    async def start(
        self, kind: str, request: Any, prepare: Callable[[Session], service.JobOrder]
    ) -> Response:
        """Submit a job, in a thread and a transaction of its own, and answer with it."""
        runtime, key = self.runtime, self.idempotency_key

        def commit() -> str:
            with runtime.transaction() as db:
                return service.submit(runtime, db, kind, request, prepare, self.caller, key).id

        job = await wait_for(runtime, await run_in_threadpool(commit), self.wait)
        if self.wait and job.error:
            response = problem_response({**job.error, "job": job.id})
        else:
            response = job_response(job, 200 if self.wait and job.has_ended else 202)
        response.headers["Location"] = f"{runtime.settings.path_prefix}/api/v1/jobs/{job.id}"
        return response


#: What a route that starts a job asks for. It brings `wait` and `Idempotency-Key` with it.
Jobs = Annotated[JobStarter, Depends()]


def job_response(job: JobRow, status: int) -> Response:
    content = JobOut.model_validate(job).model_dump_json()
    return Response(content, status, media_type="application/json")


async def wait_for(runtime: Runtime, job_id: str, seconds: float) -> JobRow:
    """The job once it has ended, or as it stands when the time is up."""
    if not seconds:
        return await run_in_threadpool(_read, runtime, job_id)
    deadline = time.monotonic() + seconds
    with runtime.shared(Waiters).watching(job_id) as woken:
        job = await run_in_threadpool(_read, runtime, job_id)
        while not job.has_ended:
            remaining = min(deadline, Waiters.closing_time) - time.monotonic()
            if remaining <= 0:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), min(remaining, RECHECK_SECONDS))
            woken.clear()
            with suppress(SQLAlchemyError):  # The job outlasts an outage, so the wait does too.
                job = await run_in_threadpool(_read, runtime, job_id)
    return job


def _read(runtime: Runtime, job_id: str) -> JobRow:
    with runtime.transaction() as db:
        job = service.get(db, job_id)
    if job.status == "succeeded":
        runtime.changes.poll()  # What the job made must be usable by the next request.
    return job
