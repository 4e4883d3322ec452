"""What one process holds on to, whether it serves HTTP or runs jobs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import RLock
from typing import Any, TypeVar

from sqlalchemy.orm import Session, sessionmaker

from app.core.blobs.store import BlobStore
from app.core.changes import Changes
from app.core.database import connect
from app.core.reserve import reserve_for
from app.core.settings import Settings

T = TypeVar("T")


class NotReady(Exception):
    """A transaction needs slow work done first, during which it must hold no lock."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self.prepare = prepare


class Runtime:
    def __init__(self, settings: Settings, *, runs_jobs: bool = False) -> None:
        self.settings = settings
        self.engine = connect(settings, runs_jobs=runs_jobs)
        self.reserve = reserve_for(self.engine)
        self.blobs = BlobStore(self.engine, self.reserve)
        self.changes = Changes(self.engine)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self._shared: dict[Any, Any] = {}
        self._sharing = RLock()

    def transaction(self) -> AbstractContextManager[Session]:
        """A session that commits at the end of the block, or rolls back on an error."""
        return self._sessions.begin()

    def transact(self, work: Callable[[Session], T]) -> T:
        """Do the work in a transaction, and start afresh each time that it is `NotReady`."""
        while True:
            try:
                with self.transaction() as db:
                    return work(db)
            except NotReady as pause:
                pause.prepare()

    def shared(self, make: Callable[["Runtime"], T]) -> T:
        """This process's one instance of a cache or client, made on first use."""
        if make not in self._shared:
            with self._sharing:
                if make not in self._shared:
                    self._shared[make] = make(self)
        return self._shared[make]
