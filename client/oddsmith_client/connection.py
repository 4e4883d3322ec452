"""Calls to a server: retries that cannot repeat work, pages, and jobs followed to their end."""

import json
import os
import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx

from oddsmith_client.errors import Json, NotFound, OddsmithError, Unavailable, error_for, invalid
from oddsmith_client.progress import progress_bar

_CHUNK_BYTES = 2**20
_POLL_SECONDS = 1
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
#: A server that has never answered is more likely a wrong address than a restart.
_FIRST_CONTACT_SECONDS = 1.0


def path(*segments: str | int) -> str:
    """Names stay names: none can reach another route.

    >>> path("models", "a/b", "versions", 2)
    '/models/a%2Fb/versions/2'
    """
    for segment in segments:
        if segment in ("", ".", ".."):
            raise invalid("invalid_request", f"{segment!r} is not a name or an id.")
    return "".join(f"/{quote(str(segment), safe='')}" for segment in segments)


class Connection:
    def __init__(self, url: str, key: str | None, retry_seconds: float, progress: bool) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise invalid("invalid_url", f"The URL must start with http:// or https://, got {url}.")
        self.url = url.rstrip("/")
        self._retry_seconds = retry_seconds
        self._progress = progress
        self._has_answered = False
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(600, connect=10),
            )
        except httpx.InvalidURL as error:
            raise invalid("invalid_url", f"{url} is not a URL: {error}") from None

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, route: str, **request: Any) -> Any:
        """The reply's JSON. The keywords are those of `stream`."""
        content = b"".join(self.stream(method, route, **request))
        return json.loads(content) if content else None

    def stream(
        self, method: str, route: str, *, repeatable: bool = True, **request: Any
    ) -> Iterator[bytes]:
        """Send a request now, and give its reply's body as it arrives.

        Takes httpx's keywords, and `body`, a file to send. A request that is not `repeatable`
        is tried again only when the server cannot have acted on it.
        """
        started, pause, may_have_acted = time.monotonic(), _FIRST_PAUSE_SECONDS, False
        while True:
            try:
                return self._chunks(self._send(method, route, **request))
            except NotFound:
                if method == "DELETE" and may_have_acted:
                    return iter(())
                raise
            except Unavailable as error:
                may_have_acted |= error.problem.get("may_have_acted", False)
                wait = max(error.problem.get("retry_after", 0), random.uniform(pause / 2, pause))
                is_late = time.monotonic() + wait > started + self._patience()
                if is_late or (may_have_acted and not repeatable):
                    raise
            time.sleep(wait)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def items(self, route: str, **filters: Any) -> list[Json]:
        """Every item of a listing."""
        items: list[Json] = []
        params = {"limit": 1000, **filters}
        while True:
            page = self.call("GET", route, params=params)
            items += page["items"]
            if page["next"] is None:
                return items
            params["after"] = page["next"]

    def run_job(self, route: str, **request: Any) -> Json:
        """Start a job and follow it until it succeeds. Ctrl-C cancels it."""
        job = self.call("POST", route, headers={"Idempotency-Key": uuid.uuid4().hex}, **request)
        address = path("jobs", job["id"])
        try:
            with progress_bar("queued", None, wanted=self._progress) as show:
                while job["status"] in ("queued", "running"):
                    job = self.call("GET", address, params={"wait": _POLL_SECONDS})
                    done, total, step = (job["progress"][k] for k in ("done", "total", "step"))
                    show(completed=done, total=total or None, description=step or job["status"])
        except KeyboardInterrupt:
            self.try_once("POST", f"{address}/cancel")
            raise
        if job["status"] == "cancelled":
            raise OddsmithError({"code": "cancelled", "detail": "The job was cancelled."})
        if job["status"] == "failed":
            raise error_for(job["error"] | {"job": job["id"]})
        return job

    def try_once(self, method: str, route: str) -> None:
        """Clean up, without hiding or delaying the error that may be on its way."""
        with suppress(httpx.HTTPError):
            self._http.request(method, route, timeout=10)

    def _patience(self) -> float:
        if self._has_answered:
            return self._retry_seconds
        return min(self._retry_seconds, _FIRST_CONTACT_SECONDS)

    def _send(
        self,
        method: str,
        route: str,
        *,
        body: BinaryIO | None = None,
        params: Json | None = None,
        **request: Any,
    ) -> httpx.Response:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        with self._naming_silence(), self._sending(body, request) as keywords:
            built = self._http.build_request(method, route, params=given, **keywords)
            response = self._http.send(built, stream=True)
            self._has_answered = True
            if not response.is_success:
                response.read()
                raise error_for(_problem_in(response))
        return response

    @contextmanager
    def _sending(self, body: BinaryIO | None, request: Json) -> Iterator[Json]:
        """httpx's keywords, with the whole of `body` however much an earlier try read."""
        if body is None:
            yield request
            return
        size = body.seek(0, os.SEEK_END)
        body.seek(0)
        headers = {**request.get("headers", {}), "Content-Length": str(size)}
        with progress_bar("upload", size, wanted=self._progress) as show:
            yield request | {"headers": headers, "content": _read(body, show)}

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        with self._naming_silence(), closing(response):
            yield from response.iter_bytes()

    @contextmanager
    def _naming_silence(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            never_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            detail = (
                f"No answer from {self.url} ({type(error).__name__}). Is Oddsmith running there?"
            )
            raise Unavailable(
                {"code": "unreachable", "detail": detail, "may_have_acted": not never_sent}
            ) from error


def _read(body: BinaryIO, show: Callable[..., None]) -> Iterator[bytes]:
    while chunk := body.read(_CHUNK_BYTES):
        yield chunk
        show(completed=body.tell())


def _problem_in(response: httpx.Response) -> Json:
    if response.headers.get("content-type") == "application/problem+json":
        seconds = response.headers.get("retry-after", "")
        return response.json() | {"retry_after": int(seconds) if seconds.isdecimal() else 0}
    status = response.status_code
    # A proxy's own reply: nginx, for one, takes only 1 MB unless it is told otherwise.
    return {
        "status": status,
        "code": "body_too_large" if status == 413 else "not_oddsmith",
        "detail": f"The server answered {status} {response.reason_phrase}. Is it Oddsmith?",
        "may_have_acted": True,
    }
