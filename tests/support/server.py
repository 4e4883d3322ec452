"""Real Oddsmith processes, and a client for the steps that most tests take."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx

ODDSMITH = Path(sys.executable).with_name("oddsmith")


def free_port():
    """It is left in TIME_WAIT, so a server can take it, but no other test is given it meanwhile."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    """Wait for a truthy value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def environment(settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ODDSMITH_")}
    # Every process also gets what Kubernetes injects for a Service named oddsmith.
    settings = {"port": "tcp://127.0.0.1:80", "service_host": "127.0.0.1", **settings}
    return inherited | {f"ODDSMITH_{name.upper()}": str(value) for name, value in settings.items()}


def checked(response):
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()


class Api(httpx.Client):
    """Paths are relative to /api/v1; `url` is the server's root."""

    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=150, trust_env=False)
        self.url = url

    def upload(self, data, **params):
        """Store a path, text, bytes, a list of rows or a pandas frame. Returns the id."""
        if isinstance(data, Path):
            data = data.read_bytes()
        elif hasattr(data, "to_csv"):
            data = data.to_csv(index=False)
        body = {"json": {"rows": data}} if isinstance(data, list) else {"content": data}
        return checked(self.post("/datasets", params=params, **body))["id"]

    def train(self, dataset, target, algorithm=None, model=None, **request):
        """Train to the end. Returns the version's path, to which /report and so on are added."""
        if algorithm:
            request["algorithm"] = {"name": algorithm} if isinstance(algorithm, str) else algorithm
        versions = f"/models/{model or f'm{uuid.uuid4().hex[:12]}'}/versions"
        body = {"dataset": dataset, "target": target, **request}
        job = checked(self.post(versions, params={"wait": 120}, json=body))
        assert job["status"] == "succeeded", job
        return f"{versions}/{job['result']['version']}"

    def read(self, path, **params):
        return checked(self.get(path, params=params))

    def predict(self, version, rows, **request):
        return checked(self.post(f"{version}/predict", json={"rows": rows, **request}))


class Process:
    """`oddsmith ARGUMENTS`, in a process group of its own."""

    def __init__(self, *arguments, cwd=None, **settings):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115  (read after the process ends)
        self.process = subprocess.Popen(
            [ODDSMITH, *arguments],
            env=environment(settings),
            cwd=cwd,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def output(self):
        self._log.seek(0)
        return self._log.read()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    """`oddsmith serve`. Entering the block waits until it is ready."""

    def __init__(self, *flags, port=None, **settings):
        self.port, self.data_dir = port or free_port(), settings.get("data_dir")
        self.database_url = settings.get("database_url")
        super().__init__("serve", "--port", str(self.port), *flags, **settings)
        self.api = Api(f"http://127.0.0.1:{self.port}", settings.get("api_key"))

    def __enter__(self):
        try:
            eventually(self._is_ready, seconds=240)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.output()
        with contextlib.suppress(httpx.TransportError):
            return self.api.get(f"{self.api.url}/readyz").is_success
        return False
