"""The fork server, from which each job's process starts with everything already loaded."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker, util

from app.core.errors import ServiceError
from app.core.forking import fork
from app.core.scratch import ScratchFolder
from app.core.settings import Settings
from app.startup.libraries import limit_blas_threads

FORKS = multiprocessing.get_context("forkserver")
LOADING_KERNELS = "Loading the kernels. A first start compiles them, which takes a minute or two."


@contextmanager
def fork_server(settings: Settings) -> Iterator[None]:
    """Sets it up. It starts as a new interpreter when it is needed, and again if it is killed."""
    limit_blas_threads(settings.job_threads)
    os.environ["POLARS_MAX_THREADS"] = str(settings.job_threads)
    FORKS.set_forkserver_preload(["app.worker.preload"])
    with ScratchFolder(in_memory=True) as folder:
        # Its socket would otherwise be in a folder that only a normal exit removes.
        multiprocessing.current_process()._config["tempdir"] = str(folder)  # type: ignore[attr-defined]
        yield


def start_from_this_process() -> None:
    """Have a fork run the program that multiprocessing would give to `python -c`."""

    def run_in_fork(_: bytes, arguments: list[str], files: list[int]) -> int:
        return fork(lambda: exec(arguments[arguments.index("-c") + 1], {}), files)

    resource_tracker.ensure_running()  # First, since it is started by the same function.
    spawn, util.spawnv_passfds = util.spawnv_passfds, run_in_fork  # type: ignore[assignment]
    try:
        forkserver.ensure_running()
    finally:
        util.spawnv_passfds = spawn


def wait_until_warm() -> None:
    """On a first start, that takes as long as compiling the kernels."""
    trial = FORKS.Process(target=os.getpid)
    try:
        trial.start()
    except (EOFError, OSError) as error:
        detail = "The process that jobs are forked from did not start. Its error is logged above."
        raise ServiceError("worker_failed", detail) from error
    trial.join()
