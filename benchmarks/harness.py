"""What every benchmark shares: the result row, timing, and environments for peers."""

import hashlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.server import Server

ROOT = Path(__file__).resolve().parents[1]
KEY = "benchmark-key-for-a-throwaway-server"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@dataclass(frozen=True)
class Comparison:
    """Our figure beside a peer's (or a stated bound), taken in the same run.

    The ratio is above 1 where Oddsmith does better, and `target` is the least that it should be.
    """

    work: str
    ours: float
    peer: str
    theirs: float
    unit: str = "s"
    target: float = 2.0
    higher_is_better: bool = False

    @property
    def ratio(self) -> float:
        better, worse = (
            (self.ours, self.theirs) if self.higher_is_better else (self.theirs, self.ours)
        )
        return better / worse if worse else float("inf")


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least wall time of a few runs, which is the one that noise touched least."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peer_python(*requirements: str, python: str = sys.executable) -> Path:
    """The interpreter of an environment that holds just these packages, made on first use."""
    folder = ROOT / ".venvs" / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    own, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        uv = [Path(sys.executable).with_name("uv"), "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", python, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", own, *requirements], check=True)
        ready.touch()
    return own


@contextmanager
def oddsmith(*flags: str, **settings: Any) -> Iterator[Server]:
    """`oddsmith serve` on an empty database, with its defaults and a key."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(*flags, **{"data_dir": folder, "api_key": KEY, **settings}) as server,
    ):
        yield server
