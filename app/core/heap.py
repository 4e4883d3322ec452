"""Lets a process reuse its large buffers."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory(size: int) -> None:
    """Each of glibc's heaps may keep this much, or every buffer would pay for its pages anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, size // 4)
        mallopt(_M_TRIM_THRESHOLD, size)
