"""Processes that read uploads, so that no file can stall predictions or crash the server."""

import signal
from multiprocessing.connection import Connection
from pathlib import Path

from app.core.errors import Unavailable
from app.core.heap import keep_freed_memory
from app.core.runtime import Runtime
from app.core.settings import MIB, Settings
from app.core.subprocess_pool import Subprocess, SubprocessDied, SubprocessPool, attempt, serve
from app.datasets.ingest import Staged, ingest
from app.reading.options import ReadOptions
from models.core.errors import BadInput, OddsmithError

#: Two, so that one huge file does not hold up every other.
READERS = 2
NICENESS = 10
#: Room for the few blocks of text that are being read at a time.
KEPT_BYTES = 80 * MIB


class UploadProcesses(SubprocessPool):
    def __init__(self, _: Runtime) -> None:
        super().__init__(__name__, READERS, NICENESS)

    async def ingest(self, upload: Path, options: ReadOptions) -> Staged:
        def exchange(reader: Subprocess) -> Staged:
            reader.connection.send((upload, options))
            return reader.outcome()

        try:
            return await self.run(exchange)
        except SubprocessDied as death:
            raise _cause_of_death(death.status) from None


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
