"""Compiled kernels: declared with their types, cached on disk, and loadable ahead of use.

A kernel's cache follows its `from package.module import name` lines, so import compiled steps that
way. No kernel may use `parallel=True`, which hangs after a fork.
"""

import re
import zlib
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike

_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(r"^from ((?:app|models)\.[\w.]+) import", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy"}
BYTES = numba.typeof(b"")

#: For a function that only kernels call.
subroutine = numba.njit(**_OPTIONS)
#: For a step of a kernel's inner loop. It counts no references, so it cannot allocate.
inlined = numba.njit(
    forceinline=True,
    error_model="numpy",
    _nrt=False,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


class Kernel:
    """A function compiled for fixed signatures, so that no later call waits for the compiler."""

    def __init__(
        self, function: Callable[..., Any], signatures: list[Any], options: dict[str, Any]
    ) -> None:
        self._function = function
        self._signatures = signatures
        self._options = options

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        # numba watches only the kernel's own file, but names its cache after the function.
        checksum = _checksum(_ROOT, self._function.__module__)
        self._function.__qualname__ = f"{self._function.__name__}_{checksum:x}"
        return numba.njit(self._signatures, cache=True, **_OPTIONS, **self._options)(self._function)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)


@cache
def _checksum(root: Path, module: str) -> int:
    """Of a module that holds compiled code, and of every such module that it imports."""
    path = root / f"{module.replace('.', '/')}.py"
    source = path.read_text("utf-8") if path.exists() else ""
    if "numba" not in source and __name__ not in source:
        return 0
    imported = [_checksum(root, name) for name in _OWN_IMPORT.findall(source)]
    return zlib.crc32(f"{source}{imported}".encode())


_KERNELS: list[tuple[Kernel, bool]] = []


def kernel(
    *signatures: tuple[Any, ...], serving: bool = False, **options: Any
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare a kernel by its argument types. `serving` marks those that an API process runs."""

    def declare(function: Callable[..., Any]) -> Kernel:
        declared = Kernel(function, list(signatures), options)
        _KERNELS.append((declared, serving))
        return declared

    return declare


def reads(dtype: DTypeLike, dimensions: int = 1) -> Any:
    """The type of a C-ordered array that a kernel only reads."""
    return writes(dtype, dimensions).copy(readonly=True)


def writes(dtype: DTypeLike, dimensions: int = 1) -> Any:
    """The type of a C-ordered array that a kernel changes."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


def load_kernels(*, serving_only: bool = False) -> None:
    """Compile, or read from the cache, the kernels of every module imported so far."""
    for declared, serving in _KERNELS:
        if serving or not serving_only:
            _ = declared.compiled
