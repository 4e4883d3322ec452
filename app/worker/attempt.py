"""One try at a task: gives it to a child, and watches until it ends or has to be stopped."""

import json
import threading
import time
from contextlib import suppress
from typing import Any

from pydantic import ByteSize
from sqlalchemy.exc import SQLAlchemyError

from app.core.capacity import MemoryLimit, container
from app.core.errors import problem
from app.core.runtime import Runtime
from app.core.settings import MIB
from app.worker.job_processes import JobProcess, JobProcessDied
from app.worker.tasks import Progress, Task

#: How often the limits are checked: more often where passing one would kill the container.
LIMITS_SECONDS, CONTAINER_LIMITS_SECONDS = 0.05, 0.01
CHECK_IN_SECONDS = 0.5

Problem = dict[str, Any]


class Attempt:
    def __init__(self, runtime: Runtime, task: Task, stopping: threading.Event) -> None:
        self._runtime = runtime
        self._task = task
        self._stopping = stopping
        self._progress: Progress | None = None
        self._is_over = threading.Event()

    def run(self, child: JobProcess) -> Problem | None:
        """Why the task failed; or None if it is done, is no longer wanted or was interrupted."""
        # A thread of its own, so that a slow database does not hold up the limits.
        threading.Thread(target=self._check_in, name="check-in", daemon=True).start()
        try:
            child.pipe.send(self._task)
            return self._watch(child)
        except (EOFError, OSError):
            raise JobProcessDied(child.describe_exit()) from None
        finally:
            self._is_over.set()

    def _watch(self, child: JobProcess) -> Problem | None:
        settings = self._runtime.settings
        deadline = time.monotonic() + settings.job_seconds
        ceiling = child.own_bytes() + settings.job_memory_bytes
        limit = container().memory
        while not (self._is_over.is_set() or self._stopping.is_set()):
            if child.pipe.poll(CONTAINER_LIMITS_SECONDS if limit else LIMITS_SECONDS):
                message = json.loads(child.pipe.recv_bytes())
                if "error" in message:
                    child.is_sound = message["error"] is None
                    return message["error"]
                self._progress = message
            if time.monotonic() > deadline:
                return _past_time_limit(settings.job_seconds)
            if child.own_bytes() > ceiling:
                return _past_memory_limit(settings.job_memory_bytes)
            if limit and _is_about_to_fill(limit, child):
                return _past_container_limit(ByteSize(limit.size))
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


def _is_about_to_fill(limit: MemoryLimit, child: JobProcess) -> bool:
    """The other slot and the API share the container, and Kubernetes kills all of it at once.

    A job that holds less than is left is spared for now, so that the larger one goes first.
    """
    margin = min(max(limit.size // 10, 96 * MIB), 1024 * MIB)
    return limit.available() < min(margin, child.own_bytes())


def _past_container_limit(limit: ByteSize) -> Problem:
    detail = (
        f"The job was stopped as its container neared its {limit.human_readable(separator=' ')} "
        "of memory. Use fewer rows, columns or trees, or give the container more."
    )
    return problem(422, "memory_limit", detail)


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
