"""Keeps either end of a PostgreSQL connection from waiting long on an end that has gone."""

from multiprocessing.connection import wait
from typing import Any

import psycopg
from psycopg.pq import ConnStatus, Format
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import InvalidatePoolError

ANSWER_SECONDS = 3

#: A server that drops off the network is noticed in about ten seconds, not in TCP's many minutes.
CONNECT_ARGUMENTS = {
    "connect_timeout": ANSWER_SECONDS,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def watch_connections(engine: Engine) -> None:
    event.listen(engine, "connect", _have_server_watch_us)
    event.listen(engine, "checkout", _ping)
    event.listen(engine, "before_cursor_execute", _choose_format)


def _choose_format(connection: Connection, cursor: psycopg.Cursor[Any], *_: Any) -> None:
    """Bytes otherwise come as hexadecimal text, which takes over twice as long."""
    if connection.get_execution_options().get("binary_results"):
        cursor.format = Format.BINARY


def _have_server_watch_us(connection: psycopg.Connection[Any], _: Any) -> None:
    """Or a machine that dies in a transaction would keep its locks for two hours."""
    connection.execute(
        "SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3"
    )
    connection.commit()


def _ping(connection: psycopg.Connection[Any], *_: Any) -> None:
    """Like SQLAlchemy's `pool_pre_ping`, which would wait for ever on a server that has stalled."""
    wire = connection.pgconn
    try:
        wire.send_query(b"")
        while _next_result(wire):
            pass
    except psycopg.OperationalError as error:
        raise InvalidatePoolError("The connection was lost.") from error
    if wire.status != ConnStatus.OK:
        raise InvalidatePoolError("The connection was closed.")


def _next_result(wire: PGconn) -> PGresult | None:
    while wire.is_busy():
        if not wait([wire.socket], ANSWER_SECONDS):
            raise InvalidatePoolError("The database did not answer.")
        wire.consume_input()
    return wire.get_result()
