"""What a kind of job also provides if it is submitted in parts."""

from collections.abc import Callable
from typing import Protocol

from app.jobs.handler import JobContext, Publish

#: Takes what makes a part's output. Only the last part gets an answer: the other parts' outputs.
HandIn = Callable[[Callable[[], bytes]], list[bytes] | None]


class Splits(Protocol):
    def run_part(self, job: JobContext, index: int, count: int, hand_in: HandIn) -> Publish | None:
        """Do one share of the work and hand it in. The last part goes on to finish the job."""
