"""Shows that a worker is alive, and takes over the tasks of workers that are not.

A worker is given up after its count has stood still for several of another's beats. That needs no
shared clock, and an outage, which stops every heartbeat, cannot pass for a death.
"""

import logging

from dbos import DBOS
from sqlalchemy import delete, insert, select, update

from app.core.database import autocommit
from app.core.runtime import Runtime
from app.jobs.queues import QUEUES
from app.jobs.signals import announce
from app.jobs.tables import WorkerRow

BEATS_PER_TIMEOUT = 5

logger = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, runtime: Runtime, worker_id: str) -> None:
        self.seconds = runtime.settings.worker_timeout_seconds / BEATS_PER_TIMEOUT
        self._runtime = runtime
        self._worker_id = worker_id
        #: For each (worker, count) seen at the last beat, for how many beats it has stood.
        self._silences: dict[tuple[str, int], int] = {}

    def beat(self) -> None:
        """Count a beat, and strike silent workers off."""
        before, self._silences = self._silences, {}  # After an error, counting starts again.
        with autocommit(self._runtime.engine) as db:
            own = update(WorkerRow).filter_by(id=self._worker_id).values(beats=WorkerRow.beats + 1)
            if not db.execute(own).rowcount:
                db.execute(insert(WorkerRow).values(id=self._worker_id, beats=0))
            counts = db.execute(select(WorkerRow.id, WorkerRow.beats)).all()
        silences = {(name, beats): before.get((name, beats), -1) + 1 for name, beats in counts}
        for (name, beats), silence in silences.items():
            if silence >= BEATS_PER_TIMEOUT:
                logger.warning("Worker %s has gone silent.", name)
                with self._runtime.transaction() as db:
                    db.execute(delete(WorkerRow).filter_by(id=name, beats=beats))
        self._silences = silences

    def take_over(self) -> None:
        """Queue again every task held by a worker that has left or was struck off."""
        pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        holders = {workflow.executor_id for workflow in pending if workflow.executor_id}
        if not holders - {self._worker_id}:
            return
        with self._runtime.transaction() as db:
            gone = holders - set(db.scalars(select(WorkerRow.id)))
        if gone and (recovered := DBOS.recover_workflows(sorted(gone))):
            logger.warning("Took over %d tasks from workers that are gone.", len(recovered))
            with self._runtime.transaction() as db:
                for queue in QUEUES:
                    announce(db, queue)

    def leave(self) -> None:
        with self._runtime.transaction() as db:
            db.execute(delete(WorkerRow).filter_by(id=self._worker_id))
