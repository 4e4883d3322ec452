"""`oddsmith serve`: the API's processes and a worker, under one supervisor."""

import gc
import importlib
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from app.access.startup import check_can_listen
from app.core.capacity import machine_cores, machine_memory
from app.core.database import new_id
from app.core.logs import configure_logging
from app.core.runtime import Runtime
from app.core.scratch import ScratchFolder, sweep_scratch
from app.core.settings import Settings, default_job_memory, default_model_cache
from app.core.subprocess_pool import fork_spares
from app.jobs.signals import mailboxes
from app.server.supervisor import SupervisedProcess, Supervisor
from app.startup.libraries import import_numerical_core
from app.startup.migrate import prepare_database
from app.startup.sockets import listen_on
from app.worker.fork_server import LOADING_KERNELS, fork_server, start_from_this_process
from models.core.jit import load_kernels

#: Together they stay within the 30 s that Kubernetes allows by default.
API_STOP_SECONDS = 24
WORKER_STOP_SECONDS = 5

logger = logging.getLogger(__name__)


def serve(*, host: str, port: int, processes: int, worker: bool, migrate: bool) -> None:
    sweep_scratch()
    _set_defaults(processes, worker=worker)
    runtime = Runtime(Settings())
    configure_logging(runtime.settings)
    prepare_database(runtime.engine, upgrade=migrate)
    check_can_listen(runtime, host)
    runtime.engine.dispose()  # A connection must not cross a fork.
    listeners = _listen(host, port, processes)
    logger.info(LOADING_KERNELS)
    _load_for_children()
    address = f"[{host}]" if ":" in host else host
    logger.info("Listening on http://%s:%d", address, listeners[0].getsockname()[1])
    with _shared_metrics() if processes > 1 else nullcontext():
        _supervise(listeners, worker=worker)


def _set_defaults(processes: int, *, worker: bool) -> None:
    """Those that depend on the flags. Every process below reads them from the environment."""
    defaults: dict[str, int] = {"model_cache_bytes": default_model_cache(processes)}
    if not worker:  # Jobs run elsewhere, so a small container must not refuse them by its own size.
        defaults["job_memory_bytes"] = default_job_memory(machine_memory())
        defaults["job_threads"] = machine_cores()
    for name in defaults.keys() - Settings().model_fields_set:
        os.environ[f"ODDSMITH_{name.upper()}"] = str(int(defaults[name]))


def _load_for_children() -> None:
    """They share its time and memory. Polars is left to each, for the reason in `forking.py`."""
    gc.disable()  # Until a child has started: importing makes many objects and no garbage.
    importlib.import_module("fastapi")
    import_numerical_core()
    load_kernels(serving_only=True)
    gc.freeze()  # A child's collector would otherwise touch, and so copy, every inherited page.


def _supervise(listeners: list[socket.socket], *, worker: bool) -> None:
    mailboxes.create(len(listeners) + 1)
    apis = [
        SupervisedProcess("API process", partial(_run_api, listeners, position), API_STOP_SECONDS)
        for position in range(len(listeners))
    ]
    # A restarted worker keeps its id, and so resumes its tasks at once.
    run_worker = partial(_run_worker, listeners, new_id())
    workers = [SupervisedProcess("worker", run_worker, WORKER_STOP_SECONDS)] if worker else []
    supervisor = Supervisor()
    try:
        supervisor.keep_running([*apis, *workers])
    finally:
        _close(listeners)
        supervisor.stop(apis)
        supervisor.stop(workers)  # Last, since requests in flight may be waiting for jobs.


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """prometheus_client reads this variable on import, so only the children may import it."""
    with ScratchFolder(in_memory=True) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        yield


def _listen(host: str, port: int, processes: int) -> list[socket.socket]:
    """Linux deals connections out over several sockets; on one, a single process hogs them."""
    alone = listen_on(host, port)  # Unshared first, or a second server could join the first.
    if processes == 1 or sys.platform != "linux":
        return [alone, *(alone.dup() for _ in range(processes - 1))]
    port = alone.getsockname()[1]
    alone.close()
    return [listen_on(host, port, shared=True) for _ in range(processes)]


def _close(listeners: list[socket.socket]) -> None:
    for listener in listeners:
        listener.close()


def _run_api(listeners: list[socket.socket], position: int) -> None:
    own = listeners.pop(position)
    _close(listeners)
    fork_spares(2)  # For the upload process and the scoring process.
    from app.server.api_process import serve_http

    mailboxes.claim(position)
    sweep_scratch()  # This process may be the replacement of a killed one.
    serve_http(own)


def _run_worker(listeners: list[socket.socket], worker_id: str) -> None:
    _close(listeners)
    mailboxes.claim(len(listeners))
    settings = Settings()
    with fork_server(settings):
        start_from_this_process()
        from app.worker.main import Worker

        gc.enable()
        Worker(Runtime(settings, runs_jobs=True), worker_id).run()
    os._exit(0)  # A normal exit would wait for DBOS's threads, which hold the tasks.
