"""Temporary folders that do not outlast a killed process for long.

Each is locked while it is in use. The system drops a lock when its process ends, however that
ends, so a folder that is not locked has been abandoned.
"""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "oddsmith-tmp-"
_SHARED_MEMORY = Path("/dev/shm")


class ScratchFolder:
    """As a context manager, it gives its path and is removed at the end of the block."""

    def __init__(self, *, in_memory: bool = False) -> None:
        """Make the folder, and lock it.

        Parameters
        ----------
        in_memory
            For small files that a full disk must not stop, if the system has such a place.
        """
        parent = _SHARED_MEMORY if in_memory and os.access(_SHARED_MEMORY, os.W_OK) else None
        while True:  # A sweep may take it before it is locked.
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            with suppress(FileNotFoundError):
                self._lock = os.open(self.path, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
                if self.path.exists():
                    return
                os.close(self._lock)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def sweep_scratch() -> None:
    """Remove the folders that no live process holds, whichever server made them."""
    # On a full disk `gettempdir` passes over the usual folder, since it cannot write there.
    for parent in (Path(os.environ.get("TMPDIR") or "/tmp"), _SHARED_MEMORY):
        _sweep(parent)
    with suppress(FileNotFoundError):
        _sweep(Path(tempfile.gettempdir()))


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # It is in use, is another user's, or has just gone.
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
            finally:
                os.close(lock)
