"""Starts a process by forking this one, which spares it seconds of imports.

A fork copies neither threads nor SQLite's locks, so the caller must not yet have opened the
database or imported Polars, whose allocator gives memory back from threads of its own.
In a fork, SciPy's LU (`scipy.linalg.solve`, `inv`, `det`) can hang on several threads: use NumPy's.
"""

import os
import traceback
from collections.abc import Callable, Collection
from pathlib import Path


def fork(run: Callable[[], object], passed_files: Collection[int]) -> int:
    """Returns the child's id. Like a new program, it holds only the files that it is passed."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        _let_go_of_files(kept={0, 1, 2, *passed_files})
        run()
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _let_go_of_files(kept: set[int]) -> None:
    """Their numbers stay taken, since inherited objects may still write to them or close them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in {int(file.name) for file in Path("/dev/fd").iterdir()} - kept - {nothing}:
        os.dup2(nothing, number, inheritable=False)
