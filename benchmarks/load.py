"""Puts a server under load with wrk, each on a core of its own."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = _CORES[0], _CORES[-1]


@dataclass(frozen=True)
class Traffic:
    url: str
    bodies: list[bytes]
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_ms: float


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes that start inside the block stay on this core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def move_to_core(processes: list[psutil.Process], core: int) -> None:
    for process in processes:
        for thread in process.threads():
            with suppress(ProcessLookupError):  # It has just ended.
                os.sched_setaffinity(thread.id, {core})


def measure(traffic: Traffic, connections: int, seconds: int, pause_ms: int = 0) -> Load:
    headers = {"Content-Type": "application/json", **traffic.headers}
    with httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
        for body in traffic.bodies[:5]:
            client.post(traffic.url, content=body).raise_for_status()
    with tempfile.NamedTemporaryFile() as file, on_core(CLIENT_CORE):
        file.writelines(b"%d\n%b" % (len(body), body) for body in traffic.bodies)
        file.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
        command += [f"--header={name}: {value}" for name, value in headers.items()]
        command += ["-s", str(Path(__file__).with_name("wrk.lua")), traffic.url]
        output = subprocess.check_output([*command, "--", file.name, str(pause_ms)], text=True)
    result = json.loads(output.splitlines()[-1])
    if result.pop("failed"):
        raise RuntimeError(f"Requests to {traffic.url} failed:\n{output}")
    return Load(**result)
