"""Starts FastAPI, MLServer and BentoML on the models in a folder."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.harness import peer_python
from benchmarks.served_models import ONNX_RUNTIME, PEERS, onnx_python
from tests.support.server import eventually, free_port

_FAST_HTTP = "uvicorn[standard]==0.58.0"
UVICORN_FLAGS = ("--no-access-log", "--no-proxy-headers", "--no-server-header", "--port", "{port}")


@dataclass(frozen=True)
class Peers:
    """A quick run starts only FastAPI."""

    fastapi: str
    mlserver: str | None = None
    bentoml: str | None = None
    mlserver_grpc_port: int = 0


def mlserver_python() -> Path:
    return peer_python("mlserver==1.7.1", ONNX_RUNTIME, _FAST_HTTP)


@contextmanager
def peer_servers(folder: Path, quick: bool) -> Iterator[Peers]:
    with ExitStack() as stack:

        def start(ready: str, *command: object) -> str:
            return stack.enter_context(peer_server(folder, ready, [str(word) for word in command]))

        fastapi = start("/", onnx_python(), "-m", "uvicorn", "fastapi_service:app", *UVICORN_FLAGS)
        if quick:
            yield Peers(fastapi)
            return
        grpc_port, script = free_port(), PEERS / "mlserver_service.py"
        mlserver = start("/v2/health/ready", mlserver_python(), script, "{port}", grpc_port)
        python = peer_python("bentoml==1.4.40", ONNX_RUNTIME, _FAST_HTTP)
        flags = ("--host", "127.0.0.1", "--port", "{port}", "--do-not-track")
        bentoml = start(
            "/readyz", python, "-m", "bentoml", "serve", "bentoml_service:Scoring", *flags
        )
        yield Peers(fastapi, mlserver, bentoml, grpc_port)


@contextmanager
def peer_server(folder: Path, ready: str, command: list[str]) -> Iterator[str]:
    port = free_port()
    url, log = f"http://127.0.0.1:{port}", folder / f"{port}.log"
    settings = {
        "PYTHONPATH": PEERS,
        "BENTOML_HOME": folder / "bento",
        "BENTOML_DO_NOT_TRACK": "true",
        # glibc keeps freed memory for the next request, which can only help a peer.
        "MALLOC_TRIM_THRESHOLD_": 2**25,
        "MALLOC_MMAP_THRESHOLD_": 2**23,
    }
    with log.open("w") as output:
        process = subprocess.Popen(
            [word.replace("{port}", str(port)) for word in command],
            cwd=folder,
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def answers() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"A peer stopped:\n{log.read_text()}")
        with suppress(httpx.TransportError):
            return httpx.get(url + ready, trust_env=False).status_code in (200, 404)
        return False

    try:
        eventually(answers, seconds=120)
        yield url
    finally:
        process.terminate()  # BentoML's workers are in sessions of their own.
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
