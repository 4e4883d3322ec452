"""What a kind of job provides, and what it is given."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from sqlalchemy.orm import Session

from app.runtime import Runtime

#: Runs once, in the transaction that marks the job succeeded, and returns the job's `result`.
Publish = Callable[[Session], dict[str, Any]]

HANDLER_MODULES = {
    "training": "app.training.job",
    "evaluation": "app.evaluations.job",
    "batch": "app.batches.job",
}


@dataclass(frozen=True)
class JobContext:
    runtime: Runtime
    job_id: str
    payload: dict[str, Any]
    caller: str
    threads: int
    #: `progress(done, total, step)`: cheap, and safe to call from any thread.
    progress: Callable[[int, int, str], None]


class Handler(Protocol):
    """A module whose functions run in a child process, perhaps more than once."""

    def run(self, job: JobContext, parts: Sequence[bytes]) -> Publish:
        """Do the work, or what is left of it after the parts. Nothing shows until `Publish`."""

    def run_part(self, job: JobContext, index: int, count: int) -> bytes:
        """Do one share of the work. Only kinds that are submitted in parts need this."""


def handler_for(kind: str) -> Handler:
    return cast(Handler, importlib.import_module(HANDLER_MODULES[kind]))
