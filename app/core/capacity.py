"""The memory and cores of the machine, and how much of them a container's cgroup allows."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

#: For cgroup v2 and v1: the files of the limit and of the use, and the figures in `memory.stat`
#: for cached files, which the system gives up before it kills anything.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
#: Together, each one's files hold a quota and its period.
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


@dataclass(frozen=True)
class MemoryLimit:
    size: int
    usage_file: Path
    cache_figures: tuple[str, ...]

    def available(self) -> int:
        """The bytes that all the container's processes together can still take."""
        words = self.usage_file.with_name("memory.stat").read_text().split()
        figures = dict(zip(words[::2], words[1::2], strict=True))
        cached = sum(int(figures.get(name, 0)) for name in self.cache_figures)
        return self.size - int(self.usage_file.read_text()) + cached


@dataclass(frozen=True)
class Container:
    """The tightest limits on a process. None stands for no limit below the machine's own."""

    memory: MemoryLimit | None
    cores: int | None

    @classmethod
    def of(cls, process: Path) -> "Container":
        """Read a process's limits.

        Parameters
        ----------
        process
            Its folder in /proc.
        """
        memories = [
            limit
            for folder in _cgroups(process, "memory")
            for limit in _memory_limits(folder)
            if limit.size < machine_memory()
        ]
        quotas = [quota for folder in _cgroups(process, "cpu") for quota in _cpu_quotas(folder)]
        return cls(
            # Of equal limits the outermost counts, since it sees the most use.
            min(reversed(memories), key=lambda limit: limit.size, default=None),
            min((quota for quota in quotas if quota < machine_cores()), default=None),
        )


@cache
def container() -> Container:
    return Container.of(Path("/proc/self"))


def machine_memory() -> int:
    return psutil.virtual_memory().total


def machine_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cgroups(process: Path, controller: str) -> Iterator[Path]:
    """The process's own cgroup, and those above it that are mounted. See cgroups(7)."""
    with suppress(OSError):
        memberships = [line.split(":", 2) for line in _lines(process / "cgroup")]
        # v2 has one hierarchy, which lists no controllers.
        paths = {name: Path(path) for _, names, path in memberships for name in names.split(",")}
        for line in _lines(process / "mountinfo"):
            _, _, _, root, mount, *_, kind, _, options = line.split(" ")
            is_v1 = kind == "cgroup" and controller in options.split(",")
            if (is_v1 or kind == "cgroup2") and (path := paths.get(controller if is_v1 else "")):
                inside = path.relative_to(root) if path.is_relative_to(root) else Path()
                yield from (mount / folder for folder in (inside, *inside.parents))


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()


def _memory_limits(folder: Path) -> Iterator[MemoryLimit]:
    for limit, usage, cache_figures in _MEMORY_FILES:
        with suppress(OSError, ValueError):  # The other version's file, or the word `max`.
            yield MemoryLimit(int((folder / limit).read_text()), folder / usage, cache_figures)


def _cpu_quotas(folder: Path) -> Iterator[int]:
    for names in _CPU_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0:
                yield math.ceil(quota / period)
