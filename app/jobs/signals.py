"""Wakes other processes when a queue has work or a job has ended, so that none polls fast.

A message is a queue's name or a job's id. It travels by NOTIFY on PostgreSQL, and on SQLite
between the processes of one `oddsmith serve`. It may be lost, so every listener also polls.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psycopg
from sqlalchemy import Engine, event, func, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.core.database import autocommit

CHANNEL = "oddsmith_jobs"
#: What a listener gets when messages may have been missed.
ANYTHING = "*"
RECONNECT_SECONDS = 1.0

Listener = Callable[[str], None]

logger = logging.getLogger(__name__)


class Mailboxes:
    """A datagram socket for each process that is about to be forked. Any can write to all."""

    def __init__(self) -> None:
        self._pairs: list[tuple[socket.socket, socket.socket]] = []
        self._own: socket.socket | None = None

    def create(self, count: int) -> None:
        self._pairs = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(count)]

    def claim(self, position: int) -> None:
        self._own = self._pairs[position][0]

    def send(self, message: str) -> None:
        for _, slot in self._pairs:
            with suppress(OSError):  # Full, since its process does not listen.
                slot.send(message.encode(), socket.MSG_DONTWAIT)

    def receive(self, listener: Listener) -> None:
        while self._own:
            listener(self._own.recv(256).decode())


mailboxes = Mailboxes()


def announce(db: Session, message: str) -> None:
    """Send a message when the transaction commits."""
    if db.get_bind().dialect.name == "postgresql":
        db.execute(select(func.pg_notify(CHANNEL, message)))
    else:
        event.listen(db, "after_commit", lambda _: mailboxes.send(message), once=True)


def listen(engine: Engine, listener: Listener) -> None:
    """Call the listener with each message, from a thread that lasts as long as the process."""

    def receive() -> None:
        if engine.dialect.name == "postgresql":
            _receive_notifications(engine, listener)
        else:
            mailboxes.receive(listener)

    threading.Thread(target=receive, name="signals", daemon=True).start()


def _receive_notifications(engine: Engine, listener: Listener) -> None:
    while True:
        try:
            with autocommit(engine) as connection:
                driver = connection.connection.driver_connection
                assert driver is not None
                connection.detach()
                connection.exec_driver_sql(f"LISTEN {CHANNEL}")
                listener(ANYTHING)
                for notification in driver.notifies():
                    listener(notification.payload)
        except (SQLAlchemyError, psycopg.Error):
            logger.debug("Lost the connection that listens for jobs.")
        time.sleep(RECONNECT_SECONDS)
