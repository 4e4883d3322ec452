"""The connection to SQLite or PostgreSQL, and the types that all tables share.

On both, a read sees what was committed before that statement. To guard a check against a
concurrent change, first UPDATE the row that the check is about.
"""

import sqlite3
import uuid
from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec
from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    Engine,
    MetaData,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import DeclarativeBase
from sqlalchemy.types import TypeDecorator

from app.core import postgres
from app.core.json_values import encode_json
from app.core.settings import Settings

SQLITE_BUSY_SECONDS = 30
SQLITE_PAGE_BYTES = 16 * 2**10
SQLITE_LOG_BYTES = 8 * 2**20
#: How long PostgreSQL lets a transaction hold its locks in silence. A request's may stay open
#: while its reply is worked out, whereas a worker's must end for another to take its job over.
IDLE_REQUEST_SECONDS, LEAST_IDLE_SECONDS = 120, 5


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite forgets a time's zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    # Named constraints let a migration alter them on SQLite.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """Random, but ordered by time, so that an id also serves as a page cursor."""
    return f"{int(now().timestamp() * 1e6):014x}{uuid.uuid4().hex[-12:]}"


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "oddsmith.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ValueError:  # Its text would quote the port, where part of a password may have landed.
        raise ArgumentError("The database's port is not a number.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.update_query_dict({"client_encoding": "utf8"})  # Python's text needs it.
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise ArgumentError("The database is neither PostgreSQL nor SQLite.")
    return url


def connect(settings: Settings, *, runs_jobs: bool = False) -> Engine:
    url = database_url(settings)
    is_sqlite = url.get_backend_name() == "sqlite"
    defaults = {"timeout": SQLITE_BUSY_SECONDS} if is_sqlite else postgres.default_arguments()
    engine = create_engine(
        url,
        connect_args={name: value for name, value in defaults.items() if name not in url.query},
        max_overflow=15,
        hide_parameters=True,
        json_serializer=lambda value: encode_json(value).decode(),
        json_deserializer=msgspec.json.decode,
    )
    if is_sqlite:
        event.listen(engine, "connect", _configure_sqlite)
    else:
        patience = settings.worker_timeout_seconds if runs_jobs else IDLE_REQUEST_SECONDS
        postgres.watch_connections(engine, max(patience, LEAST_IDLE_SECONDS))
    return engine


def autocommit(engine: Engine) -> Connection:
    """A connection that holds no lock between statements, even if its process freezes."""
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute(f"PRAGMA wal_autocheckpoint = {SQLITE_LOG_BYTES // 2 // SQLITE_PAGE_BYTES}")
    connection.execute(f"PRAGMA journal_size_limit = {SQLITE_LOG_BYTES}")
