"""Keeps child processes running, and makes sure that none outlives this one.

It has no threads, so it can fork: the children then share what it has already imported.
"""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from app.core.errors import ServiceError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: A child that keeps dying is started no more often than this.
RESTART_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass
class SupervisedProcess:
    name: str
    run: Callable[[], None]
    #: How long it may take to stop when asked, before it is killed.
    stop_seconds: float
    process: BaseProcess | None = None
    started_at: float = 0.0
    starts: int = 0


class Supervisor:
    def __init__(self) -> None:
        # Only this process holds the writing end, so children see it close however this one ends.
        self._lifeline, self._lifeline_holder = os.pipe()
        self._signalled, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)

    def keep_running(self, children: Sequence[SupervisedProcess]) -> None:
        """Start the children, and again whenever one ends. Returns on SIGTERM or Ctrl-C."""
        while True:
            for child in children:
                if not (child.process and child.process.is_alive()):
                    self._start(child)
            ends = [child.process.sentinel for child in children if child.process]
            wait([self._signalled, *ends])
            # A stop sent to the whole process group may reach a child first.
            if wait([self._signalled], 0.05):
                return

    def stop(self, children: Sequence[SupervisedProcess]) -> None:
        running = [(child, child.process) for child in children if child.process]
        for _, process in running:
            process.terminate()
        asked_at = time.monotonic()
        for child, process in running:
            process.join(max(0, asked_at + child.stop_seconds - time.monotonic()))
            process.kill()
            process.join()

    def _start(self, child: SupervisedProcess) -> None:
        if child.process:
            status = child.process.exitcode or 0
            if child.starts == 1 and status > 0:  # It gave up by itself, and would again.
                raise ServiceError("start_failed", f"The {child.name} failed. Its error is above.")
            logger.error("The %s ended with status %d. Starting it again.", child.name, status)
            time.sleep(max(0, child.started_at + RESTART_SECONDS - time.monotonic()))
        child.process = multiprocessing.get_context("fork").Process(
            target=self._run_child, args=(child,), name=child.name
        )
        child.started_at, child.starts = time.monotonic(), child.starts + 1
        # Until the child has its own handlers, its signals would be taken for this process's.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        child.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _run_child(self, child: SupervisedProcess) -> None:
        os.close(self._lifeline_holder)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        threading.Thread(target=self._stop_when_orphaned, args=(child,), daemon=True).start()
        child.run()

    def _stop_when_orphaned(self, child: SupervisedProcess) -> None:
        os.read(self._lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(child.stop_seconds)
        os._exit(1)
