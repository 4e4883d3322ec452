"""Lets a DELETE through on a full disk, since deleting is the way out."""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.errors import is_disk_full
from app.core.reserve import Reserve


class RetryDeletes:
    """A DELETE has no body and commits before it answers, so one that failed can run again."""

    def __init__(self, app: ASGIApp, reserve: Reserve) -> None:
        self._app = app
        self._reserve = reserve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        while True:
            try:
                return await self._app(scope, receive, send)
            except Exception as error:
                needs_room = scope.get("method") == "DELETE" and is_disk_full(error)
                if not (needs_room and await asyncio.to_thread(self._reserve.draw)):
                    raise
