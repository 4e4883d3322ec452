"""The calls that `train` and `predict` make to a server, with progress bars on a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.cli.terminal import printable
from models.core.errors import OddsmithError

_UPLOAD_CHUNK_BYTES = 2**20
_POLL_SECONDS = 1


class Client:
    def __init__(self, http: httpx.Client, progress: Progress) -> None:
        self._http = http
        self._progress = progress

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        return _checked(self._http.request(method, path, **request))

    @contextmanager
    def stream(self, method: str, path: str, **request: Any) -> Iterator[Iterator[bytes]]:
        with self._http.stream(method, path, **request) as response:
            yield _checked(response).iter_bytes()

    def upload(self, file: Path) -> dict[str, Any]:
        with file.open("rb") as source:
            # A pipe has no size.
            size = file.stat().st_size or None
            task = self._progress.add_task("upload", total=size)

            def chunks() -> Iterator[bytes]:
                while chunk := source.read(_UPLOAD_CHUNK_BYTES):
                    yield chunk
                    self._progress.advance(task, len(chunk))

            headers = {"Content-Length": str(size)} if size else {}
            params = {"name": printable(file.name)}
            return self.call(
                "POST", "/datasets", params=params, headers=headers, content=chunks()
            ).json()

    def run_job(self, path: str, request: dict[str, Any]) -> dict[str, Any]:
        """Start a job and follow it until it succeeds. Ctrl-C cancels it."""
        job = self.call("POST", path, json=request).json()
        task = self._progress.add_task("queued", total=None)
        try:
            while job["status"] in ("queued", "running"):
                job = self.call("GET", f"/jobs/{job['id']}", params={"wait": _POLL_SECONDS}).json()
                progress = job["progress"] or {}
                self._progress.update(
                    task,
                    completed=progress.get("done"),
                    total=progress.get("total") or None,
                    description=progress.get("step") or job["status"],
                )
        except KeyboardInterrupt:
            self._http.post(f"/jobs/{job['id']}/cancel")
            raise
        if job["status"] != "succeeded":
            raise _failure(job["error"] or {"detail": f"The job was {job['status']}."})
        return job

    def discard(self, path: str) -> None:
        """Delete something temporary, without hiding the error that may be on its way."""
        with suppress(httpx.HTTPError):
            self._http.delete(path)


@contextmanager
def connect(url: str) -> Iterator[Client]:
    if not url.lower().startswith(("http://", "https://")):
        raise OddsmithError("invalid_url", f"--url must start with http:// or https://, got {url}.")
    key = os.environ.get("ODDSMITH_API_KEY", "").strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    timeout = httpx.Timeout(None, connect=10)
    api = f"{url.rstrip('/')}/api/v1"
    try:
        with (
            httpx.Client(base_url=api, headers=headers, timeout=timeout) as http,
            _progress_bars() as progress,
        ):
            yield Client(http, progress)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        advice = "Start `oddsmith serve`, or pass --url."
        detail = f"No answer from {url} ({type(error).__name__}). {advice}"
        raise OddsmithError("unreachable", detail) from None


def _progress_bars() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
        transient=True,
    )


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    if response.headers.get("content-type") == "application/problem+json":
        raise _failure(response.json())
    raise _failure({"detail": f"The server answered {response.status_code}. Is it Oddsmith?"})


def _failure(problem: dict[str, Any]) -> OddsmithError:
    detail = problem["detail"]
    if problem.get("code") == "missing_key":
        detail = "The server needs a key. Put one in ODDSMITH_API_KEY."
    return OddsmithError(problem.get("code", "failed"), detail)
