"""The DBOS side of a worker: takes tasks from the queues, and sees each to an end."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer
from sqlalchemy.exc import SQLAlchemyError

from app.core.errors import problem, problem_of
from app.core.runtime import Runtime
from app.jobs import signals
from app.jobs.queues import APPLICATION, QUEUES, WORKFLOW
from app.worker.attempt import Attempt, Problem
from app.worker.job_processes import JobProcessDied, JobProcesses
from app.worker.tasks import Task

T = TypeVar("T")

MAX_CRASHES = 3
MAX_OUTAGES = 10
RETRY_SECONDS = 1.0
#: One poll can come too soon: a slot frees just after its signal, or another worker has the lock.
WAKE_AGAIN_AFTER = (0.015, 0.1)

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, runtime: Runtime, worker_id: str) -> None:
        self._runtime = runtime
        self._worker_id = worker_id
        self._stopping = threading.Event()
        self._children = JobProcesses(runtime.settings)
        self._in_hand: set[Task] = set()
        self._signalled = {queue: threading.Event() for queue in QUEUES}

    def start(self) -> None:
        logging.getLogger("dbos").addHandler(logging.NullHandler())  # Or it adds its own format.
        DBOS(config=self._config())

        @DBOS.step(name="run")
        def run(job_id: str, number: int) -> None:
            self._run(Task(job_id, number, self._worker_id))

        # A task counts its own starts, so that the job can say why it failed.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        def task(job_id: str, number: int) -> None:
            run(job_id, number)

        DBOS.launch()
        for queue in QUEUES:
            threading.Thread(target=self._wake_on_signal, args=(queue,), daemon=True).start()
        signals.listen(self._runtime.engine, self.wake)
        self.wake(signals.ANYTHING)

    def wake(self, message: str) -> None:
        for queue, signalled in self._signalled.items():
            if message in (queue, signals.ANYTHING):
                signalled.set()

    def stop(self, seconds: float) -> None:
        """Stop the children. Their tasks stay pending in DBOS, for the next worker."""
        self._stopping.set()
        deadline = time.monotonic() + seconds
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.01)
        self._children.end_idle()

    def _config(self) -> DBOSConfig:
        return DBOSConfig(
            name=APPLICATION,
            system_database_engine=self._runtime.engine,
            system_database_url=self._runtime.engine.url.render_as_string(),
            executor_id=self._worker_id,
            # Fixed, so that a new release resumes the tasks that the old one left.
            application_version="1",
            serializer=DBOSPortableJSONSerializer(),
            run_migrations=False,
            enable_otlp=False,
            log_level="WARNING",
        )

    def _wake_on_signal(self, queue: str) -> None:
        signalled = self._signalled[queue]
        while signalled.wait():
            signalled.clear()
            DBOS.wake_queue(queue)
            for pause in WAKE_AGAIN_AFTER:
                if signalled.wait(pause):
                    break
                DBOS.wake_queue(queue)

    def _run(self, task: Task) -> None:
        self._in_hand.add(task)
        if not self._stopping.is_set():
            self._see_through(task)
        self._in_hand.discard(task)
        if self._stopping.is_set():
            threading.Event().wait()  # Returning would tell DBOS that the task is done.

    def _see_through(self, task: Task) -> None:
        runtime = self._runtime
        job = _patiently(lambda: task.claim(runtime))
        if job is None:
            self.wake(signals.ANYTHING)
            return
        logger.info("Started task %d of %s job %s.", task.number, job.kind, job.id)
        try:
            error = self._try_repeatedly(task, job.queue)
        except Exception as unexpected:
            logger.exception("Could not run job %s.", job.id)
            error = problem_of(unexpected)
        if self._stopping.is_set():
            _patiently(lambda: task.hand_back(runtime))
        elif error:
            logger.warning("Job %s failed: %s.", job.id, error["code"])
            _patiently(lambda: runtime.reserve.spend_on(lambda: task.fail(runtime, error)))
        with suppress(SQLAlchemyError):
            task.announce_end(runtime, job.queue)

    def _try_repeatedly(self, task: Task, queue: str) -> Problem | None:
        """Run the task again after a crash or an outage, since neither need be its fault."""
        crashes = outages = 0
        while True:
            try:
                with self._children.lend(queue) as child:
                    error = Attempt(self._runtime, task, self._stopping).run(child)
            except JobProcessDied as death:
                crashes += 1
                logger.warning("The process of job %s %s.", task.job_id, death)
                if crashes == MAX_CRASHES:
                    detail = f"The job was tried {crashes} times. Its last process {death}."
                    return problem(500, "job_crashed", detail)
                # Or a fork server that is still dying could use up every try.
                self._stopping.wait((crashes - 1) * RETRY_SECONDS)
            else:
                outages += 1
                if not error or error["code"] != "database_unavailable" or outages == MAX_OUTAGES:
                    return error
                self._stopping.wait(RETRY_SECONDS)
            if self._stopping.is_set() or not _patiently(lambda: task.is_wanted(self._runtime)):
                return None


def _patiently(transaction: Callable[[], T]) -> T:
    """Wait out an outage or a full disk, since giving up would leave the job unfinished."""
    while True:
        try:
            return transaction()
        except SQLAlchemyError as error:
            logger.warning("Waiting for the database: %s.", problem_of(error)["code"])
            time.sleep(RETRY_SECONDS)
