"""The fork server, from which each job's process starts with everything already loaded."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager

from app.core.errors import ServiceError
from app.core.scratch import ScratchFolder
from app.core.settings import Settings

FORKS = multiprocessing.get_context("forkserver")

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@contextmanager
def fork_server(settings: Settings) -> Iterator[None]:
    """Enters once it is warm, which on a first start takes as long as compiling the kernels."""
    with ScratchFolder(in_memory=True) as folder:
        # Its socket would otherwise be in a folder that only a normal exit removes.
        multiprocessing.current_process()._config["tempdir"] = str(folder)  # type: ignore[attr-defined]
        _start(settings)
        yield


def _start(settings: Settings) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(settings.job_threads)))
    # Or it would import an `app.py` or `models/` that the user keeps in the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    FORKS.set_forkserver_preload(["app.worker.preload"])
    trial = FORKS.Process(target=os.getpid)
    try:
        trial.start()
    except (EOFError, OSError) as error:
        detail = "The process that jobs are forked from did not start. Its error is logged above."
        raise ServiceError("worker_failed", detail) from error
    trial.join()
