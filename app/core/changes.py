"""Tells in-memory caches that their source changed: at once here, within a second elsewhere."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from sqlalchemy import Engine, event, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.core.database import Base

Topic = Literal["registry", "keys"]

POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class ChangeCounter(Base):
    __tablename__ = "change_counters"

    topic: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]


class Changes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._listeners: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)
        self._seen: dict[str, int] = {}
        self._polling = threading.Lock()

    def listen(self, topic: Topic, listener: Callable[[], None]) -> None:
        """Call the listener, from any thread, after each change. It may read the database."""
        self._listeners[topic].append(listener)

    def announce(self, db: Session, topic: Topic) -> None:
        """Record a change as part of the transaction that makes it."""
        counter = update(ChangeCounter).where(ChangeCounter.topic == topic)
        db.execute(counter.values(count=ChangeCounter.count + 1))
        if self._listeners[topic]:
            event.listen(db, "after_commit", self._poll_once_released, once=True)

    def _poll_once_released(self, db: Session) -> None:
        """Were each session to keep its connection meanwhile, none might be left for the poll."""
        event.listen(db, "after_transaction_end", lambda *_: self.poll(), once=True)

    def poll(self) -> None:
        """Catch up now. While the database is down, caches keep what they have."""
        try:
            with self._polling:
                with self._engine.connect() as connection:
                    counts = connection.execute(
                        select(ChangeCounter.topic, ChangeCounter.count)
                    ).all()
                for topic, count in counts:
                    if self._seen.get(topic) != count:
                        for listener in self._listeners[topic]:
                            listener()
                        self._seen[topic] = count
        except SQLAlchemyError:
            logger.debug("Could not check for changes.")

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(POLL_SECONDS):
                try:
                    self.poll()
                except Exception:  # Without this thread, a revoked key would work on.
                    logger.exception("Could not follow a change.")

        self.poll()
        threading.Thread(target=watch, name="changes", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
