"""The DBOS queues that hand each task to one worker."""

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Engine
from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.jobs.signals import announce
from app.jobs.tables import JobRow

APPLICATION = "oddsmith"
WORKFLOW = "task"

#: Every worker has one slot on each queue, so a small job never waits for a large one.
SMALL, LARGE = QUEUES = ("small", "large")
#: A signal usually wakes the queue; this is how late a task starts without one.
POLL_SECONDS = 1.0
#: The lower goes first, so that a job's parts do not wait behind later jobs.
_CONTINUES_A_JOB, _STARTS_A_JOB = 1, 2


def register_queues(engine: Engine) -> None:
    client = _client(engine)
    for queue in QUEUES:
        client.register_queue(queue, worker_concurrency=1, polling_interval_sec=POLL_SECONDS)


def enqueue(runtime: Runtime, db: Session, job: JobRow, number: int) -> None:
    """Queue one of a job's tasks, if and when the transaction commits."""
    options = EnqueueOptions(
        workflow_name=WORKFLOW,
        queue_name=job.queue,
        workflow_id=f"{job.id}-{number}",
        priority=_STARTS_A_JOB if number == 0 else _CONTINUES_A_JOB,
    )
    runtime.shared(_shared_client).enqueue_in_transaction(db, options, job.id, number)
    announce(db, job.queue)


def _shared_client(runtime: Runtime) -> DBOSClient:
    return _client(runtime.engine)


def _client(engine: Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=DBOSPortableJSONSerializer(),
        retry_connection_errors=False,
        lazy=True,
    )
