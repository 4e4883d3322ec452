"""Processes that read uploads, so that no file can stall predictions or crash the server.

One starts with the server, and another once two uploads overlap. Each ends when its connection
closes.
"""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from app.datasets.ingest import Staged, ingest
from app.errors import ServiceError, StorageFull, Unavailable, problem_of
from app.observe.logs import configure_logging
from app.reading.options import ReadOptions
from app.runtime import Runtime
from app.settings import Settings
from models.errors import BadInput, OddsmithError
from models.jit import load_kernels

#: Two, so that one huge file does not hold up every other.
READERS = 2
NICENESS = 10

logger = logging.getLogger(__name__)


class Readers:
    def __init__(self, _: Runtime) -> None:
        self._turns = ThreadPoolExecutor(READERS, "upload", _block_stop_signals)
        self._idle: deque[_Reader] = deque()

    @contextlib.contextmanager
    def standing_by(self) -> Iterator[None]:
        """Let one process load in the background, so that no upload waits for its imports."""
        self._idle.append(self._turns.submit(_Reader).result())
        try:
            yield
        finally:
            while self._idle:
                process = self._idle.pop().process
                process.kill()
                process.wait()

    async def ingest(self, upload: Path, options: ReadOptions) -> Staged:
        return await asyncio.wrap_future(self._turns.submit(self._ingest, upload, options))

    def _ingest(self, upload: Path, options: ReadOptions) -> Staged:
        reader = self._take()
        try:
            reader.connection.send((upload, options))
            outcome: Staged | OddsmithError = reader.connection.recv()
        except (EOFError, OSError):
            raise _cause_of_death(reader.process.wait()) from None
        self._idle.append(reader)
        if isinstance(outcome, OddsmithError):
            raise outcome
        return outcome

    def _take(self) -> "_Reader":
        with contextlib.suppress(IndexError):
            while (reader := self._idle.pop()).process.poll() is not None:
                pass
            return reader
        return _Reader()


def _block_stop_signals() -> None:
    """A reader inherits this. The API decides when to stop, so that it can finish an upload."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])


class _Reader:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            # -P keeps an `app.py` in the working folder from being imported.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + NICENESS)


def _cause_of_death(status: int) -> OddsmithError:
    if status in (-signal.SIGABRT, -signal.SIGSEGV):
        return BadInput(
            "unreadable_file",
            "The file is damaged, or claims more cells than memory holds. Export it again.",
        )
    return Unavailable(
        "reading_interrupted",
        "The process that read the file stopped, perhaps for lack of memory. Try again.",
    )


def _serve(connection: Connection, runtime: Runtime) -> None:
    while True:
        upload, options = connection.recv()
        try:
            outcome: Staged | OddsmithError = ingest(runtime, upload, options)
        except OddsmithError as error:
            outcome = error.with_traceback(None)
        except Exception as error:
            logger.exception("Could not read an upload.")
            problem = problem_of(error)
            kind = {503: Unavailable, 507: StorageFull}.get(problem["status"], ServiceError)
            outcome = kind(problem["code"], problem["detail"])
        connection.send(outcome)


if __name__ == "__main__":
    gc.freeze()  # Or a collection would walk every imported module.
    settings = Settings()
    configure_logging(settings)
    load_kernels(serving_only=True)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])), Runtime(settings))
