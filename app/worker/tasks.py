"""The steps in a task's life. Each is one transaction, and is safe to repeat or to race.

A job in n parts has tasks 0 to n - 1. Each stores its output, except the last to finish: that
one merges them and publishes, and so stays unfinished for as long as the job does. A job that
runs whole has only task 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.core.blobs.store import Blob
from app.core.database import autocommit
from app.core.errors import problem
from app.core.runtime import Runtime
from app.jobs.handler import Publish
from app.jobs.service import end, hold_unfinished, start
from app.jobs.signals import announce
from app.jobs.tables import JobRow, TaskRow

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
        with autocommit(runtime.engine) as connection:
            return connection.scalar(select(TaskRow.number).filter_by(**vars(self))) is not None

    def report(self, runtime: Runtime, progress: Progress) -> None:
        """Parts are about equal, so the first one's progress stands for them all."""
        if self.number == 0:
            with autocommit(runtime.engine) as connection:
                running = update(JobRow).filter_by(id=self.job_id, status="running")
                connection.execute(running.values(progress=progress))

    def hand_in(self, runtime: Runtime, output: Callable[[], bytes]) -> list[bytes] | None:
        """Store this part's output; or if it is the last, return the other parts' in order."""
        others = self._store_unless_last(runtime, None)
        if others is None:
            others = self._store_unless_last(runtime, runtime.blobs.stage(output()))
        return None if others is None else [runtime.blobs.read(blob) for blob in others]

    def succeed(self, runtime: Runtime, publish: Publish, progress: Progress | None) -> None:
        """Of all the copies of a job that get this far, only the first publishes."""

        def finish(db: Session) -> None:
            if job := hold_unfinished(db, self.job_id):
                job.result = publish(db)
                last = progress or job.progress
                job.progress = {**last, "done": last["total"]}
                end(runtime, db, job, "succeeded")

        runtime.transact(finish)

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

    def _store_unless_last(self, runtime: Runtime, output: Blob | None) -> list[str] | None:
        """The job's lock sees to it that, of parts that finish together, exactly one is last."""
        with runtime.transaction() as db:
            job = hold_unfinished(db, self.job_id)
            row, others = db.get(TaskRow, (self.job_id, self.number)), self._other_outputs(db)
            is_last = job is not None and len(others) == job.parts - 1
            if job and is_last:
                job.progress = {**job.progress, "step": "merging the parts"}
            if output and row and not row.output_blob and not is_last:
                row.output_blob = runtime.blobs.keep(db, output)
            elif output:
                runtime.blobs.release(db, output.id)
            return others if is_last else None

    def _other_outputs(self, db: Session) -> list[str]:
        others = select(TaskRow.output_blob).filter_by(job_id=self.job_id).order_by(TaskRow.number)
        return [blob for blob in db.scalars(others.where(TaskRow.number != self.number)) if blob]
