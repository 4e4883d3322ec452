"""Each request's id, and its count and log line once it is answered."""

import logging
import re
import secrets
from itertools import count
from time import perf_counter
from typing import Literal

from app.access.roles import Role
from app.core.logs import request_id
from app.core.metrics import count_request
from app.server.targets import PROBES, Target

_USABLE_ID = re.compile(rb"[\w.:=/+-]{1,128}")

logger = logging.getLogger(__name__)


class RequestIds:
    def __init__(self) -> None:
        self._new_ids = map(f"{secrets.token_hex(5)}-%x".encode().__mod__, count())

    def take(self, headers: dict[bytes, bytes]) -> tuple[bytes, bool]:
        """The id that the log lines from here on carry, and whether the caller chose it."""
        traced = b"x-request-id" in headers and _USABLE_ID.fullmatch(headers[b"x-request-id"])
        taken = traced[0] if traced else next(self._new_ids)
        request_id.set(taken.decode())
        return taken, bool(traced)


def record_request(
    target: Target,
    route: str,
    status: int,
    started: float,
    caller: str | None,
    is_traced: bool,
    door: Literal["socket", "asgi"],
) -> None:
    seconds = perf_counter() - started
    count_request(route, status, seconds)
    # Writing a line takes as long as a prediction does, so routine ones are only counted.
    is_routine = status < 400 and (target.role is Role.PREDICT or target.path in PROBES)
    level = logging.DEBUG if is_routine and not is_traced else logging.INFO
    if logger.isEnabledFor(level):
        fields = {
            "method": target.method,
            "path": target.path[:200],
            "status": status,
            "milliseconds": round(seconds * 1000, 2),
            "caller": caller,
            "door": door,
        }
        logger.log(level, "request", extra={"fields": fields})
