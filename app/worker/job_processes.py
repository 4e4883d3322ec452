"""The worker's hold on the processes that run its tasks."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from app.core.scratch import ScratchFolder
from app.core.settings import MIB, Settings
from app.jobs.queues import SMALL
from app.worker.fork_server import FORKS
from app.worker.job_process import run_tasks

#: A child that is left holding more than this is ended, to give the memory back.
MAX_IDLE_BYTES = 256 * MIB


class JobProcessDied(Exception):
    """The child ended without saying how its task went. The message says how it ended."""


class JobProcess:
    def __init__(self, settings: Settings, queue: str) -> None:
        #: Whether its last task ended well. After anything else, its state is not to be trusted.
        self.is_sound = False
        # Its temporary files go here, since a killed child cannot remove them.
        self._scratch = ScratchFolder()
        self.pipe, childs_end = FORKS.Pipe()
        arguments = (queue, settings, str(self._scratch.path), childs_end)
        self._forked = FORKS.Process(target=run_tasks, args=arguments, name="job")
        try:
            with childs_end:
                self._forked.start()
            self._process = psutil.Process(self._forked.pid)
        except (OSError, EOFError, psutil.NoSuchProcess) as error:
            self._clean_up()
            raise JobProcessDied("could not be started") from error
        self._inherited = self._resident_bytes()

    def own_bytes(self) -> int:
        """What it inherited is shared with the fork server, and so is not its own."""
        return self._resident_bytes() - self._inherited

    def is_alive(self) -> bool:
        return self._forked.is_alive()

    def describe_exit(self) -> str:
        self._forked.join(1)
        code = self._forked.exitcode
        if code == -signal.SIGKILL:
            return "was killed by SIGKILL, which often means that the machine ran out of memory"
        if code is not None and code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"

    def end(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._clean_up()

    def _clean_up(self) -> None:
        self.pipe.close()
        self._scratch.remove()

    def _resident_bytes(self) -> int:
        """Resident memory, less the pages of libraries where the system tells them apart."""
        with suppress(psutil.NoSuchProcess):
            memory = self._process.memory_info()
            return memory.rss - getattr(memory, "shared", 0)
        return 0


class JobProcesses:
    """Keeps a small task's child for the next one, since a new process doubles such a task."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[JobProcess] = []

    @contextmanager
    def lend(self, queue: str) -> Iterator[JobProcess]:
        child = (queue == SMALL and self._take_idle()) or JobProcess(self._settings, queue)
        child.is_sound = False
        try:
            yield child
        finally:
            if queue == SMALL and child.is_sound and child.own_bytes() < MAX_IDLE_BYTES:
                self._idle.append(child)
            else:
                child.end()

    def end_idle(self) -> None:
        while child := self._take_idle():
            child.end()

    def _take_idle(self) -> JobProcess | None:
        with suppress(IndexError):
            while not (child := self._idle.pop()).is_alive():
                child.end()
            return child
        return None
