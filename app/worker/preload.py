"""Imported only by the fork server, to load once what every job would otherwise load for itself.

It must not compute: a fork hangs after Polars or OpenMP have started their threads.
"""

import gc
import importlib
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

NICENESS = 5

_MODULES = (
    "app.cli.main",  # multiprocessing runs the `oddsmith` script again in every child.
    "app.worker.job_process",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
)


@contextmanager
def _ending_with_worker() -> Iterator[None]:
    """The fork server watches for its worker's death only once it is warm."""
    worker, is_warm = os.getppid(), threading.Event()

    def watch() -> None:
        while not is_warm.wait(0.2):
            if os.getppid() != worker:
                os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield
    is_warm.set()
    watcher.join()


def _load() -> None:
    from sqlalchemy.orm import configure_mappers

    from app.core.logs import configure_logging
    from app.core.settings import Settings
    from app.jobs.handler import HANDLER_MODULES
    from app.startup.libraries import import_numerical_core
    from models.core.jit import load_kernels
    from models.training.runner import one_blas_thread

    configure_logging(Settings())
    import_numerical_core()
    for name in (*_MODULES, *HANDLER_MODULES.values()):
        importlib.import_module(name)
    configure_mappers()
    load_kernels()
    with one_blas_thread():
        pass  # Its first use searches every loaded library.


os.nice(NICENESS)
gc.disable()
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the worker to act on.
with _ending_with_worker():
    try:
        _load()
    except ImportError as error:  # multiprocessing would pass over it, and start cold.
        raise RuntimeError("Jobs need a module that cannot be imported.") from error
gc.freeze()  # A child's collector would otherwise touch, and so copy, every inherited page.
gc.enable()
