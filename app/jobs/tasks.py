"""The steps in a task's life. Each is one transaction, and is safe to repeat or to race.

A job in n parts has tasks 0 to n - 1, and then task n, which merges them and publishes. A job
that runs whole has only that last task.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select, update

from app.blobs.store import Blob
from app.database import autocommit
from app.errors import problem
from app.jobs.handler import Publish
from app.jobs.queues import enqueue
from app.jobs.service import end, hold_unfinished, start
from app.jobs.signals import announce
from app.jobs.tables import JobRow, TaskRow
from app.runtime import Runtime

#: Generous, because a worker's death also counts against the job in its other slot.
MAX_STARTS = 6

Progress = dict[str, Any]


@dataclass(frozen=True)
class Task:
    job_id: str
    number: int
    worker_id: str

    def claim(self, runtime: Runtime) -> JobRow | None:
        """Take the task for this worker. Returns its job, or None if nothing is left to do."""
        with runtime.transaction() as db:
            job = hold_unfinished(db, self.job_id)
            if job is None:
                return None
            row = db.get(TaskRow, (self.job_id, self.number))
            if row is None:
                row = TaskRow(job_id=self.job_id, number=self.number, starts=0)
                db.add(row)
            if row.output_blob:
                return None
            if row.starts >= MAX_STARTS:
                detail = f"The worker died each of the {row.starts} times that it ran this job."
                job.error = problem(500, "worker_lost", detail)
                end(runtime, db, job, "failed")
                return None
            row.worker_id, row.starts = self.worker_id, row.starts + 1
            if job.status == "queued":
                start(runtime, db, job)
            return job

    def hand_back(self, runtime: Runtime) -> None:
        """A worker that is asked to stop does not count against the job."""
        with runtime.transaction() as db:
            db.execute(update(TaskRow).filter_by(**vars(self)).values(starts=TaskRow.starts - 1))

    def is_wanted(self, runtime: Runtime) -> bool:
        """False once the job has ended, or another worker has taken the task over."""
        with runtime.transaction() as db:
            return db.scalar(select(TaskRow.number).filter_by(**vars(self))) is not None

    def report(self, runtime: Runtime, progress: Progress) -> None:
        """Parts are about equal, so the first one's progress stands for them all."""
        if self.number == 0:
            with autocommit(runtime.engine) as connection:
                running = update(JobRow).filter_by(id=self.job_id, status="running")
                connection.execute(running.values(progress=progress))

    def store_part(self, runtime: Runtime, output: Blob) -> None:
        """Keep a part's output. Whichever part comes last queues the task that merges them."""
        with runtime.transaction() as db:
            job = hold_unfinished(db, self.job_id)
            row = db.get(TaskRow, (self.job_id, self.number))
            if job is None or row is None or row.output_blob:
                runtime.blobs.release(db, output.id)
                return
            row.output_blob = runtime.blobs.keep(db, output)
            done = db.scalar(select(func.count(TaskRow.output_blob)).filter_by(job_id=job.id))
            if done == job.parts:
                job.progress = {**job.progress, "step": "merging the parts"}
                enqueue(runtime, db, job, job.parts)

    def read_parts(self, runtime: Runtime) -> list[bytes]:
        outputs = select(TaskRow.output_blob).filter_by(job_id=self.job_id).order_by(TaskRow.number)
        with runtime.transaction() as db:
            blobs = db.scalars(outputs).all()
        return [runtime.blobs.read(blob) for blob in blobs if blob]

    def succeed(self, runtime: Runtime, publish: Publish, progress: Progress | None) -> None:
        """Of all the copies of a job that get this far, only the first publishes."""
        with runtime.transaction() as db:
            if job := hold_unfinished(db, self.job_id):
                job.result = publish(db)
                last = progress or job.progress
                job.progress = {**last, "done": last["total"]}
                end(runtime, db, job, "succeeded")

    def fail(self, runtime: Runtime, error: dict[str, Any]) -> None:
        with runtime.transaction() as db:
            job = hold_unfinished(db, self.job_id)
            row = db.get(TaskRow, (self.job_id, self.number))
            # A worker that was given up for dead has no say any more.
            if job and row and row.worker_id == self.worker_id and not row.output_blob:
                job.error = error
                end(runtime, db, job, "failed")

    def announce_end(self, runtime: Runtime, queue: str) -> None:
        """Pass on what a child committed, since on SQLite it cannot signal for itself."""
        with runtime.transaction() as db:
            announce(db, self.job_id)
            announce(db, queue)
