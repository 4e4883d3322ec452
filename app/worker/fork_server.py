"""The fork server, from which each job's process starts with everything already loaded."""

import multiprocessing
import os
import shutil
from multiprocessing.util import get_temp_dir

from app.core.errors import ServiceError
from app.core.settings import Settings

FORKS = multiprocessing.get_context("forkserver")

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def start_fork_server(settings: Settings) -> None:
    """Returns once it is warm, which on a first start takes as long as compiling the kernels."""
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


def remove_fork_servers_folder() -> None:
    """It holds the socket, and multiprocessing removes it only on a normal exit."""
    shutil.rmtree(get_temp_dir(), ignore_errors=True)
