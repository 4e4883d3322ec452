"""What a route can ask for."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from app.core.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    return request.app.state.runtime


CurrentRuntime = Annotated[Runtime, Depends(_runtime)]


def _transaction(runtime: CurrentRuntime) -> Iterator[Session]:
    with runtime.transaction() as db:
        yield db


async def _caller(request: Request) -> str:
    return request.scope.get("caller", "local")


#: Commits once, before the response is sent, and rolls back on an error. It keeps its connection
#: while the request waits for a thread, so some of the pool must be left to the threads at work.
Db = Annotated[Session, Depends(_transaction, scope="function", max_concurrency=12)]
#: Who is asking, as `created_by` and the history record it.
Caller = Annotated[str, Depends(_caller)]
