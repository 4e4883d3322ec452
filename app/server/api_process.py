"""One process that serves HTTP."""

import gc
import socket
import time
from functools import partial
from types import FrameType

import uvicorn

from app.core.heap import keep_freed_memory
from app.core.logs import configure_logging
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.jobs.replies import Waiters
from app.server.application import create_app
from app.server.connection import ScoringConnection
from app.server.socket_fast_path import FastPath
from app.startup.sockets import BACKLOG

#: On SIGTERM: how long requests in flight may take, and how much of that on waiting for a job.
DRAIN_SECONDS = 20
LAST_WAIT_SECONDS = 5
#: Longer than the 60 s for which load balancers commonly reuse an idle connection.
KEEP_ALIVE_SECONDS = 75
#: How much freed memory each of the allocator's heaps may keep for the next request.
KEPT_BYTES = 2**25


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # A full collection over every imported module would stall requests.
        gc.enable()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Ctrl-C reaches this process twice, and uvicorn would take that as "drop every request".
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        Waiters.closing_time = time.monotonic() + LAST_WAIT_SECONDS
        await super().shutdown(sockets)


def serve_http(listener: socket.socket) -> None:
    keep_freed_memory(KEPT_BYTES)
    settings = Settings()
    configure_logging(settings)
    _Server(http_config(Runtime(settings))).run([listener])


def http_config(runtime: Runtime) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(runtime),
        loop="uvloop",
        http=partial(ScoringConnection, FastPath(runtime)),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
