"""A process beside the API's, for work that could stall it or crash it.

It ends when its connection closes. Signals to stop are left to the API process, so that one sent
to the whole group cannot cut a request short.
"""

import gc
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from app.core.errors import ServiceError, StorageFull, Unavailable, problem_of
from app.core.logs import configure_logging
from app.core.settings import Settings
from models.core.errors import OddsmithError
from models.core.jit import load_kernels

T = TypeVar("T")

logger = logging.getLogger(__name__)


def companion_threads(count: int, name: str) -> ThreadPoolExecutor:
    """Start a companion from one of these, so that it inherits their blocked signals."""
    blocked = (signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    return ThreadPoolExecutor(count, name, signal.pthread_sigmask, blocked)


class Companion:
    """Runs a module that calls `serve`. It loads in the background."""

    def __init__(self, module: str, niceness: int) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            # -P keeps an `app.py` in the working folder from being imported.
            command = [sys.executable, "-P", "-m", module, str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + niceness)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def outcome(self) -> Any:
        """What `attempt` gave there, raised if it is an error. EOFError or OSError if it died."""
        outcome = self.connection.recv()
        if isinstance(outcome, OddsmithError):
            raise outcome
        return outcome

    def stop(self) -> int:
        """Returns the exit status, which is that of its own death if it was already dying."""
        self._process.kill()
        return self._process.wait()


def serve(answer: Callable[[Connection, Settings], None]) -> None:
    """The companion's own side: `answer` takes requests until the connection closes."""
    settings = Settings()
    configure_logging(settings)
    load_kernels(serving_only=True)
    gc.freeze()  # Or a collection would walk every imported module.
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
