"""Processes that read uploads, so that no file can stall predictions or crash the server.

One starts with the server, and another once two uploads overlap.
"""

import asyncio
import contextlib
import signal
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from app.core.errors import Unavailable
from app.core.heap import keep_freed_memory
from app.core.runtime import Runtime
from app.core.settings import MIB, Settings
from app.core.subprocess_pool import Companion, attempt, companion_threads, serve
from app.datasets.ingest import Staged, ingest
from app.reading.options import ReadOptions
from models.core.errors import BadInput, OddsmithError

#: Two, so that one huge file does not hold up every other.
READERS = 2
NICENESS = 10
#: Room for the few blocks of text that are being read at a time.
KEPT_BYTES = 80 * MIB


class Readers:
    def __init__(self, _: Runtime) -> None:
        self._turns = companion_threads(READERS, "upload")
        self._idle: deque[Companion] = deque()

    @contextlib.contextmanager
    def standing_by(self) -> Iterator[None]:
        """Let one process load in the background, so that no upload waits for its imports."""
        self._idle.append(self._turns.submit(self._take).result())
        try:
            yield
        finally:
            while self._idle:
                self._idle.pop().stop()

    async def ingest(self, upload: Path, options: ReadOptions) -> Staged:
        return await asyncio.wrap_future(self._turns.submit(self._ingest, upload, options))

    def _ingest(self, upload: Path, options: ReadOptions) -> Staged:
        reader = self._take()
        try:
            reader.connection.send((upload, options))
            return reader.outcome()
        except (EOFError, OSError):
            raise _cause_of_death(reader.stop()) from None
        finally:
            self._idle.append(reader)

    def _take(self) -> Companion:
        with contextlib.suppress(IndexError):
            while not (reader := self._idle.pop()).is_alive():
                pass
            return reader
        return Companion(__name__, NICENESS)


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


def _read_uploads(connection: Connection, settings: Settings) -> None:
    keep_freed_memory(KEPT_BYTES)
    runtime = Runtime(settings)
    while True:
        connection.send(attempt("read an upload", ingest, runtime, *connection.recv()))


if __name__ == "__main__":
    serve(_read_uploads)
