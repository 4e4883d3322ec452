"""Processes that read uploads, so that no file can stall predictions or crash the server."""

import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from app.core.errors import Unavailable
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.core.subprocess_pool import Subprocess, SubprocessDied, SubprocessPool, attempt, serve
from app.datasets import ingest
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit
from models.core.errors import BadInput, OddsmithError

T = TypeVar("T")
#: Stages what an upload holds. The limit, if it is None, is that on any upload.
Reader = Callable[[Runtime, Path, ReadOptions, SizeLimit | None], T]

#: Two, so that one huge file does not hold up every other.
READERS = 2
NICENESS = 10


class UploadProcesses(SubprocessPool):
    def __init__(self, _: Runtime) -> None:
        super().__init__(__name__, READERS, NICENESS, [ingest.__name__])

    async def read(self, upload: Path, options: ReadOptions, reader: Reader[T]) -> T:
        def exchange(process: Subprocess) -> T:
            process.connection.send((reader, upload, options))
            return process.outcome()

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
    runtime = Runtime(settings)
    while True:
        reader, upload, options = connection.recv()
        connection.send(attempt("read an upload", reader, runtime, upload, options, None))


if __name__ == "__main__":
    serve(_read_uploads)
