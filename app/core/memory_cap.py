"""Ends a subprocess whose native decoder takes too much memory, since nothing else can stop it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from app.core.settings import MIB

#: The exit status of a process that passed its cap.
OVER_CAP = 86
#: For what a decoder needs whatever the file: its code, threads and buffers.
_ALLOWANCE = 96 * MIB
_SECONDS_BETWEEN_LOOKS = 0.01

#: Set by a process that is replaced if it ends. In any other, there is no cap.
is_expendable = threading.Event()


@contextmanager
def growing_at_most(size: int) -> Iterator[None]:
    process, done = psutil.Process(), threading.Event()
    most = process.memory_info().rss + size + _ALLOWANCE

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            if process.memory_info().rss > most:
                os._exit(OVER_CAP)

    if is_expendable.is_set():
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
