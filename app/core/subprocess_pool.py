"""Processes beside the API's, for work that could stall it or crash it.

Each ends when its connection closes. Signals to stop are left to the API process, so that one sent
to the whole group cannot cut a request short.
"""

import asyncio
import gc
import importlib
import logging
import os
import runpy
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar, cast

import psutil

from app.core.errors import ServiceError, StorageFull, TooLarge, Unavailable, problem_of
from app.core.forking import fork
from app.core.logs import configure_logging
from app.core.memory_cap import OVER_CAP, is_expendable
from app.core.settings import Settings
from models.core.errors import OddsmithError
from models.core.jit import load_kernels

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: Forks that wait to be told which module to run.
_spares: deque[tuple[Connection, psutil.Process]] = deque()

logger = logging.getLogger(__name__)


class SubprocessDied(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def fork_spares(count: int) -> None:
    """The first subprocesses will be these. Later ones must be new interpreters: see `fork`."""
    for _ in range(count):
        ours, theirs = Pipe()
        with theirs:
            pid = fork(partial(_run_as_told, theirs), [theirs.fileno()])
        _spares.append((ours, psutil.Process(pid)))


def _run_as_told(connection: Connection) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    with suppress(EOFError):
        module, others = connection.recv()
        sys.argv = [module, str(connection.fileno()), *others]
        runpy.run_module(module, run_name="__main__")


def _launch(module: str, others: Iterable[str]) -> tuple[Connection, psutil.Process]:
    with suppress(IndexError, OSError):  # No spare is left, or this one was killed.
        ours, spare = _spares.popleft()
        ours.send((module, others))
        return ours, spare
    ours, theirs = Pipe()
    with theirs:
        # -P keeps an `app.py` in the working folder from being imported.
        command = [sys.executable, "-P", "-m", module, str(theirs.fileno()), *others]
        return ours, psutil.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])


class Subprocess:
    """Runs a module that calls `serve`, which first imports `others`, all in the background."""

    def __init__(self, module: str, others: Iterable[str], niceness: int) -> None:
        #: What the pool's user has left in it for the next exchange.
        self.holds: object = None
        self.connection, self._process = _launch(module, others)
        os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + niceness)

    def is_alive(self) -> bool:
        try:
            self._process.wait(0)
        except psutil.TimeoutExpired:
            return True
        return False

    def outcome(self) -> Any:
        """What `attempt` gave there, raised if it is an error. EOFError or OSError if it died."""
        outcome = self.connection.recv()
        if isinstance(outcome, OddsmithError):
            raise outcome
        return outcome

    def stop(self) -> int:
        """Returns the exit status, which is that of its own death if it was already dying."""
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        return cast(int, self._process.wait())


class SubprocessPool:
    """One process starts with the server, and more, up to `size`, once exchanges overlap."""

    def __init__(self, module: str, size: int, niceness: int, others: Iterable[str] = ()) -> None:
        self._start = partial(Subprocess, module, sorted(others), niceness)
        # Processes start from these threads, and so inherit their blocked signals.
        blocked = (signal.SIG_BLOCK, _STOP_SIGNALS)
        self._turns = ThreadPoolExecutor(size, module, signal.pthread_sigmask, blocked)
        self._idle: deque[Subprocess] = deque()

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """Let one process load in the background, so that no request waits for its imports."""
        self._idle.append(self._turns.submit(self._start).result())
        try:
            yield
        finally:
            while self._idle:
                self._idle.pop().stop()

    async def run(self, exchange: Callable[[Subprocess], T]) -> T:
        """Wait for a free process, and talk to it in a thread. May raise `SubprocessDied`."""
        return await asyncio.wrap_future(self._turns.submit(self._lend, exchange))

    def _lend(self, exchange: Callable[[Subprocess], T]) -> T:
        process = self._take()
        try:
            return exchange(process)
        except (EOFError, OSError) as error:
            if (status := process.stop()) == OVER_CAP:
                detail = "The file inflates past the limit on its size. Send a smaller table."
                raise TooLarge("too_large", detail) from None
            raise SubprocessDied(status) from error
        finally:
            self._idle.append(process)

    def _take(self) -> Subprocess:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive():
                pass
            return process
        return self._start()


def serve(answer: Callable[[Connection, Settings], None]) -> None:
    """The subprocess's own side: `answer` takes requests until the connection closes."""
    settings = Settings()
    configure_logging(settings)
    is_expendable.set()
    for module in sys.argv[2:]:
        importlib.import_module(module)
    load_kernels(serving_only=True)
    gc.freeze()  # Or a collection would walk every imported module.
    gc.enable()
    with suppress(EOFError, ConnectionError):
        answer(Connection(int(sys.argv[1])), settings)


def attempt(what: str, work: Callable[..., T], *arguments: Any) -> T | OddsmithError:
    """The work's result, or an error that can be sent back and shown."""
    try:
        return work(*arguments)
    except OddsmithError as error:
        return error.with_traceback(None)
    except Exception as error:
        logger.exception("Could not %s.", what)
        problem = problem_of(error)
        kind = {503: Unavailable, 507: StorageFull}.get(problem["status"], ServiceError)
        return kind(problem["code"], problem["detail"])
