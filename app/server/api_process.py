"""One process that serves HTTP."""

import asyncio
import gc
import resource
import socket
import time
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from app.core.logs import configure_logging
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.jobs.replies import Waiters
from app.server.application import create_app
from app.server.connection import ScoringConnection
from app.startup.sockets import BACKLOG

#: On SIGTERM: how long requests in flight may take, and how much of that on waiting for a job.
DRAIN_SECONDS = 20
LAST_WAIT_SECONDS = 5
#: Before that: how long an open connection may still bring a request, whose reply closes it.
LAME_DUCK_SECONDS = 2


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
        await self._close_port(sockets or [])
        if not self.server_state.connections:
            self.config.timeout_lame_duck = 0
        await super().shutdown(sockets)

    async def _close_port(self, listeners: list[socket.socket]) -> None:
        """First, since a client can safely take a refused connection elsewhere, but not a cut one.

        Those that the kernel has already accepted would be reset, so they are taken in.
        """
        accepted = []
        for server, listener in zip(self.servers, listeners, strict=False):
            with listener.dup() as last, suppress(OSError):
                server.close()
                listener.close()
                last.setblocking(False)
                while True:
                    accepted.append(last.accept()[0])
        protocol: Any = self.config.http_protocol_class
        connect = partial(protocol, self.config, self.server_state, self.lifespan.state)
        for each in accepted:
            await asyncio.get_running_loop().connect_accepted_socket(connect, each)


def serve_http(listener: socket.socket) -> None:
    settings = Settings()
    configure_logging(settings)
    _allow_open_files(2 * settings.max_connections)
    _Server(http_config(Runtime(settings))).run([listener])


def _allow_open_files(wanted: int) -> None:
    """Many systems start a process with room for 1,024, and let it ask for more."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < wanted:
        granted = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (granted, most))


def http_config(runtime: Runtime) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(runtime),
        loop="uvloop",
        http=partial(ScoringConnection, runtime),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_lame_duck=LAME_DUCK_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
