"""One try at a task: starts a child, and watches it until it ends or has to be stopped."""

import json
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from pydantic import ByteSize
from sqlalchemy.exc import SQLAlchemyError

from app.errors import problem
from app.jobs.child import run_in_child
from app.jobs.tasks import Progress, Task
from app.processes.forks import FORKS
from app.runtime import Runtime

LIMITS_SECONDS = 0.05
CHECK_IN_SECONDS = 0.25

Problem = dict[str, Any]


class ChildDied(Exception):
    """The child ended without saying how its task went. The message says how it ended."""


class Attempt:
    def __init__(self, runtime: Runtime, task: Task, queue: str, stopping: threading.Event) -> None:
        self._runtime = runtime
        self._task = task
        self._queue = queue
        self._stopping = stopping
        self._progress: Progress | None = None
        self._is_over = threading.Event()

    def run(self) -> Problem | None:
        """Why the task failed; or None if it is done, is no longer wanted or was interrupted."""
        # The child's temporary files go here, since a killed child cannot remove them.
        with TemporaryDirectory(prefix="oddsmith-job-", ignore_cleanup_errors=True) as scratch:
            return self._run_child(scratch)

    def _run_child(self, scratch: str) -> Problem | None:
        pipe, childs_end = FORKS.Pipe(duplex=False)
        arguments = (self._task, self._queue, self._runtime.settings, scratch, childs_end)
        child = FORKS.Process(target=run_in_child, args=arguments, name="job")
        with pipe:
            try:
                with childs_end:
                    child.start()
                process = psutil.Process(child.pid)
            except (OSError, EOFError, psutil.NoSuchProcess) as error:
                raise ChildDied("could not be started") from error
            # A thread of its own, so that a slow database does not hold up the limits.
            threading.Thread(target=self._check_in, name="check-in", daemon=True).start()
            try:
                return self._watch(process, pipe)
            except (EOFError, OSError):
                child.join(1)
                raise ChildDied(_describe_exit(child.exitcode)) from None
            finally:
                self._is_over.set()
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def _watch(self, process: psutil.Process, pipe: Connection) -> Problem | None:
        settings = self._runtime.settings
        deadline = time.monotonic() + settings.job_seconds
        # What the child inherited is shared with the fork server, and so is not the job's.
        ceiling = _resident_memory(process) + settings.job_memory_bytes
        while not (self._is_over.is_set() or self._stopping.is_set()):
            if pipe.poll(LIMITS_SECONDS):
                message = json.loads(pipe.recv_bytes())
                if "error" in message:
                    return message["error"]
                self._progress = message
            if time.monotonic() > deadline:
                return _past_time_limit(settings.job_seconds)
            if _resident_memory(process) > ceiling:
                return _past_memory_limit(settings.job_memory_bytes)
        return None

    def _check_in(self) -> None:
        """Store progress, and notice a cancel or a takeover. An outage does not stop the fit."""
        stored = None
        while not self._is_over.wait(CHECK_IN_SECONDS):
            with suppress(SQLAlchemyError):
                if not self._task.is_wanted(self._runtime):
                    self._is_over.set()
                elif (latest := self._progress) and latest != stored:
                    self._task.report(self._runtime, latest)
                    stored = latest


def _resident_memory(process: psutil.Process) -> int:
    """Resident memory, less the pages of libraries where the system tells them apart."""
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)
    return 0


def _describe_exit(code: int | None) -> str:
    if code == -signal.SIGKILL:
        return "was killed by SIGKILL, which often means that the machine ran out of memory"
    if code is not None and code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def _past_time_limit(seconds: float) -> Problem:
    detail = (
        f"The job was stopped at its time limit of {seconds:g} s. "
        "Use fewer rows, folds or trees, or raise ODDSMITH_JOB_SECONDS."
    )
    return problem(422, "time_limit", detail)


def _past_memory_limit(limit: ByteSize) -> Problem:
    detail = (
        f"The job was stopped at its memory limit of {limit.human_readable(separator=' ')}. "
        "Use fewer rows, columns or trees, or raise ODDSMITH_JOB_MEMORY_BYTES."
    )
    return problem(422, "memory_limit", detail)
