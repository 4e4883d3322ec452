"""What runs in a child process: each task, from reading its data to committing its outcome."""

import logging
import multiprocessing
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from app.core.errors import problem, problem_of
from app.core.json_values import encode_json
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.jobs import service
from app.jobs.handler import JobContext, Publish, Splits, handler_for
from app.jobs.queues import LARGE
from app.worker.tasks import Progress, Task
from models.core.errors import OddsmithError

#: Added to the fork server's, so that large jobs yield to small ones and both to requests.
LARGE_JOB_NICENESS = 5

logger = logging.getLogger(__name__)


class Reporter:
    """Sends the worker progress, and at last `{"error": problem or null}`."""

    def __init__(self, pipe: Connection) -> None:
        self.latest: Progress | None = None
        self._pipe = pipe
        self._sending = threading.Lock()

    def progress(self, done: int, total: int, step: str) -> None:
        self.latest = {"done": done, "total": total, "step": step}
        self.send(self.latest)

    def send(self, message: dict[str, Any]) -> None:
        with self._sending:
            self._pipe.send_bytes(encode_json(message))


def run_tasks(queue: str, settings: Settings, scratch: str, pipe: Connection) -> None:
    tempfile.tempdir = scratch
    if queue == LARGE:
        os.nice(LARGE_JOB_NICENESS)
    with suppress(OSError):  # If the machine runs out of memory, Linux should pick this process.
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_exit_with_worker, args=(scratch,), daemon=True).start()
    runtime = Runtime(settings, runs_jobs=True)
    with suppress(EOFError, ConnectionError):
        while True:
            _run_and_report(pipe.recv(), runtime, Reporter(pipe))
    _exit_with_worker(scratch)


def _run_and_report(task: Task, runtime: Runtime, reporter: Reporter) -> None:
    try:
        _run(task, runtime, reporter)
    except Exception as error:
        if not isinstance(error, OddsmithError):
            logger.exception("Job %s raised an error.", task.job_id)
        reporter.send({"error": _problem(error)})
    else:
        reporter.send({"error": None})


def _run(task: Task, runtime: Runtime, reporter: Reporter) -> None:
    with runtime.transaction() as db:
        job = service.get(db, task.job_id)
    threads = runtime.settings.job_threads
    context = JobContext(runtime, job.id, job.payload, job.created_by, threads, reporter.progress)
    handler = handler_for(job.kind)
    publish: Publish | None
    if task.number < job.parts:
        hand_in = partial(task.hand_in, runtime)
        publish = cast(Splits, handler).run_part(context, task.number, job.parts, hand_in)
    else:
        publish = handler.run(context)
    if publish:
        task.succeed(runtime, publish, reporter.latest)


def _problem(error: Exception) -> dict[str, Any]:
    if isinstance(error, MemoryError):
        detail = (
            "The job needed more memory than the machine has. Use less data or a smaller model."
        )
        return problem(422, "memory_limit", detail)
    return problem_of(error)


def _exit_with_worker(scratch: str) -> None:
    worker = multiprocessing.parent_process()
    assert worker is not None
    worker.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
