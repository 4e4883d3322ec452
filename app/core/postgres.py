"""Keeps either end of a PostgreSQL connection from waiting long on an end that has gone."""

import os
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import psycopg
from psycopg.pq import ConnStatus, Format
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import InvalidatePoolError
from sqlalchemy.pool import ConnectionPoolEntry

ANSWER_SECONDS = 3

#: A server that drops off the network is noticed in about ten seconds, not in TCP's many minutes.
_CONNECT_ARGUMENTS = {
    "connect_timeout": ANSWER_SECONDS,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}

#: The source `client` marks what the URL's `options`, or PGOPTIONS, has set.
_SET_DEFAULTS = """
    SELECT set_config(name, value, false)
    FROM (VALUES ('tcp_keepalives_idle', '4'), ('tcp_keepalives_interval', '2'),
        ('tcp_keepalives_count', '3'), ('idle_in_transaction_session_timeout', %s)
    ) AS ours (name, value) JOIN pg_settings USING (name)
    WHERE source <> 'client'
"""


def default_arguments() -> dict[str, int]:
    """Less the one that libpq also reads from a variable, if that is set."""
    given = ["connect_timeout"] if os.environ.get("PGCONNECT_TIMEOUT") else []
    return {name: value for name, value in _CONNECT_ARGUMENTS.items() if name not in given}


def watch_connections(engine: Engine, idle_seconds: float) -> None:
    event.listen(engine, "connect", partial(_have_server_watch_us, idle_seconds))
    event.listen(engine, "checkout", _ping)
    event.listen(engine, "before_cursor_execute", _choose_format)


def _choose_format(connection: Connection, cursor: psycopg.Cursor[Any], *_: Any) -> None:
    """Bytes otherwise come as hexadecimal text, which takes over twice as long."""
    if connection.get_execution_options().get("binary_results"):
        cursor.format = Format.BINARY


def _have_server_watch_us(
    idle_seconds: float, connection: psycopg.Connection[Any], entry: ConnectionPoolEntry
) -> None:
    """Or a dead machine's transaction would keep its locks for hours, and a frozen one's always."""
    connection.execute(_SET_DEFAULTS, [str(round(min(idle_seconds * 1000, 2**31 - 1)))])
    connection.commit()
    # A server that is allowed longer to connect is allowed as long to answer. Zero is for ever.
    seconds = float(connection.info.get_parameters().get("connect_timeout", ANSWER_SECONDS))
    entry.info["answer_seconds"] = seconds if seconds > 0 else None


def _ping(connection: psycopg.Connection[Any], entry: ConnectionPoolEntry, _: Any) -> None:
    """Like SQLAlchemy's `pool_pre_ping`, which would wait for ever on a server that has stalled."""
    wire = connection.pgconn
    try:
        wire.send_query(b"")
        while _next_result(wire, entry.info["answer_seconds"]):
            pass
    except psycopg.OperationalError as error:
        raise InvalidatePoolError("The connection was lost.") from error
    if wire.status != ConnStatus.OK:
        raise InvalidatePoolError("The connection was closed.")


def _next_result(wire: PGconn, seconds: float | None) -> PGresult | None:
    while wire.is_busy():
        if not wait([wire.socket], seconds):
            raise InvalidatePoolError("The database did not answer.")
        wire.consume_input()
    return wire.get_result()
