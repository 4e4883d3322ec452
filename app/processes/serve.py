"""`oddsmith serve`: the API's processes and a worker, under one supervisor."""

import logging
import os
import socket
import sys
from functools import partial

from app.database import new_id
from app.jobs.signals import mailboxes
from app.processes.startup import listen_on, prepare_database
from app.processes.supervisor import Child, Supervisor
from app.runtime import Runtime
from app.settings import Settings

#: Together they stay within the 30 s that Kubernetes allows by default.
API_STOP_SECONDS = 22
WORKER_STOP_SECONDS = 5

logger = logging.getLogger(__name__)


def serve(*, host: str, port: int, processes: int, worker: bool, migrate: bool) -> None:
    runtime = Runtime(Settings())
    prepare_database(runtime.engine, upgrade=migrate)
    runtime.engine.dispose()  # A connection must not cross a fork.
    listeners = _listen(host, port, processes)
    # Helper processes must not import an `app.py` or `models/` from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    mailboxes.create(processes + 1)
    apis = [
        Child("API process", partial(_run_api, listeners, position), API_STOP_SECONDS)
        for position in range(processes)
    ]
    # A restarted worker keeps its id, and so resumes its tasks at once.
    run_worker = partial(_run_worker, listeners, new_id())
    workers = [Child("worker", run_worker, WORKER_STOP_SECONDS)] if worker else []
    address = f"[{host}]" if ":" in host else host
    logger.info("Listening on http://%s:%d", address, listeners[0].getsockname()[1])
    supervisor = Supervisor()
    try:
        supervisor.keep_running([*apis, *workers])
    finally:
        _close(listeners)
        supervisor.stop(apis)
        supervisor.stop(workers)  # Last, since requests in flight may be waiting for jobs.


def _listen(host: str, port: int, processes: int) -> list[socket.socket]:
    """A socket a process, which Linux deals connections to. On one socket, one process hogs them."""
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
    from app.processes.api import serve_http

    own = listeners.pop(position)
    _close(listeners)
    mailboxes.claim(position)
    serve_http(own)


def _run_worker(listeners: list[socket.socket], worker_id: str) -> None:
    from app.processes.worker import Worker

    _close(listeners)
    mailboxes.claim(len(listeners))
    Worker(Runtime(Settings()), worker_id).run()
