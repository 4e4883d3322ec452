"""What was typed into a form, what was wrong with it, and where the browser goes next."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.core.database import new_id
from app.core.errors import problem_of
from app.core.runtime import Runtime
from app.jobs.replies import JobStarter, wait_for
from app.pages.rendering import render
from app.web.dependencies import Caller, CurrentRuntime
from models.core.errors import OddsmithError

#: The field that an error belongs beside: by its code, by a name that it quotes, or else by `""`.
Clues = Mapping[str, str]

_QUOTED_NAME = re.compile(r"`([^`]+)`")
_TOKEN = re.compile(r"[0-9a-f]{26}")
#: Proxies refuse a much longer `Location`.
_LONGEST_WAY_BACK = 2000
#: Beside a file, the body's own limit is too wide to bound the fields, which are held in memory.
_BESIDE_A_FILE = {"max_files": 1, "max_fields": 100, "max_part_size": 2**13}


@dataclass
class Form:
    """`typed` holds no blanks, so a blank field gets the API's default."""

    request: Request
    runtime: Runtime
    caller: str
    typed: dict[str, str]
    file: UploadFile | None = None
    #: Tells one drawing of a form from another, so that sending it twice does the work once.
    token: str = field(default_factory=new_id)
    problem: Mapping[str, Any] | None = None

    def pick(self, *names: str) -> dict[str, str]:
        return {name: self.typed[name] for name in names if name in self.typed}

    def number(self, name: str) -> float | str | None:
        """What is no number is passed on as it is, for the API to refuse in its own words."""
        try:
            return float(self.typed[name])
        except (KeyError, ValueError):
            return self.typed.get(name)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Keeps a refusal for `page` to show."""
        try:
            yield
        except OddsmithError as error:
            self.problem = problem_of(error)

    def digest(self, *more: str) -> str:
        """The same for the same drawing of a form with the same content, and else different."""
        sent = [self.token, self.caller, self.request.scope["path"], *self.typed.items(), *more]
        return hashlib.sha256(ascii(sent).encode()).hexdigest()

    def jobs(self, *more: str) -> JobStarter:
        return JobStarter(self.runtime, self.caller, idempotency_key=self.digest(*more))

    def go(self, path: str, **query: Any) -> Response:
        address = self.runtime.settings.path_prefix + path
        return RedirectResponse(f"{address}?{urlencode(query)}" if query else address, 303)

    def follow(self, started: Response) -> Response:
        """Go to the job that a route has started. If it fails, it leads back here."""
        job_id = started.headers["Location"].rpartition("/")[2]
        path = self.request.scope["path"]
        back = f"{path}?{urlencode(self.typed)}"
        is_short = len(urlencode({"back": back})) <= _LONGEST_WAY_BACK
        return self.go(f"/ui/jobs/{job_id}", back=back if is_short else f"{path}?")

    def page(self, template: str, clues: Clues | None = None, **context: Any) -> Response:
        errors = _place(self.problem, clues or {}) if self.problem else {}
        status = self.problem["status"] if self.problem and self.request.method == "POST" else 200
        fields = {"typed": self.typed, "problem": self.problem, "errors": errors, "token": new_id()}
        limit = int(self.runtime.settings.max_upload_bytes)
        scope = self.request.scope
        return render(scope, f"forms/{template}", status, upload_limit=limit, **fields, **context)

    async def again(self, show: Any, *arguments: Any) -> Response:
        """Draw the form once more, with the route that first drew it."""
        return await run_in_threadpool(show, *arguments, self)


def _place(problem: Mapping[str, Any], clues: Clues) -> dict[str, list[str]]:
    """The messages for each field. Those under `""` are about the whole form."""
    faults, detail = problem.get("errors") or [], problem["detail"]
    if problem["code"] == "invalid_request" and faults:
        errors: dict[str, list[str]] = {}
        for message in (fault["message"] for fault in faults):
            name = _field_of(message, [], clues)
            errors.setdefault(name, []).append(message.removeprefix(f"`{name}`: "))
        return errors
    first = [problem["code"], *(fault["column"] for fault in faults if "column" in fault)]
    return {_field_of(detail, first, clues): [detail]}


def _field_of(message: str, first: list[str], clues: Clues) -> str:
    quoted = _QUOTED_NAME.findall(message)
    names = [*first, *quoted, *(step for name in quoted for step in name.split(".")[::-1]), ""]
    return next((clues[name] for name in names if name in clues), "")


def own_names(*names: str) -> dict[str, str]:
    """The clues for fields that have the API's names."""
    return {name: name for name in names}


async def _read(request: Request, runtime: CurrentRuntime, caller: Caller) -> AsyncIterator[Form]:
    """A link fills a form in from its query, and may name the job that it failed as."""
    if request.method != "POST":
        form = Form(request, runtime, caller, _filled(request.query_params))
        if job_id := form.typed.pop("failed", None):
            form.problem = (await wait_for(runtime, job_id, 0)).error
        yield form
        return
    takes_file = request.scope["target"].body_limit == "max_upload_bytes"
    bounds = _BESIDE_A_FILE if takes_file else {"max_files": 0, "max_fields": 2**15}
    async with request.form(**bounds) as sent:
        form = Form(request, runtime, caller, _filled(sent))
        if _TOKEN.fullmatch(token := form.typed.pop("token", "")):
            form.token = token
        if isinstance(file := sent.get("file"), UploadFile) and file.filename:
            form.file = file
        yield form


def _filled(sent: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name, value in sent.items() if value and isinstance(value, str)}


Typed = Annotated[Form, Depends(_read)]
