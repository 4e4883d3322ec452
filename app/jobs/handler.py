"""What a kind of job provides, and what it is given."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from sqlalchemy.orm import Session

from app.core.runtime import Runtime

#: Runs once, in the transaction that marks the job succeeded, and returns the job's `result`.
Publish = Callable[[Session], dict[str, Any]]
#: Takes what makes a part's output. Only the last part gets an answer: the other parts' outputs.
HandIn = Callable[[Callable[[], bytes]], list[bytes] | None]

HANDLER_MODULES = {
    "training": "app.training.job",
    "evaluation": "app.evaluations.job",
    "batch": "app.batches.job",
    "import": "app.imports.job",
    "dataset": "app.monitoring.job",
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

    def run(self, job: JobContext) -> Publish:
        """Do the whole of the work. Nothing shows until `Publish`."""


class Splits(Protocol):
    """What a kind of job also provides if it is submitted in parts."""

    def run_part(self, job: JobContext, index: int, count: int, hand_in: HandIn) -> Publish | None:
        """Do one share of the work and hand it in. The last part goes on to finish the job."""


def handler_for(kind: str) -> Handler:
    return cast(Handler, importlib.import_module(HANDLER_MODULES[kind]))
