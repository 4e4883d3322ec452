"""Brings the database's schema up to this release, or checks that it is."""

import fcntl
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from dbos import DBOS
from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError

from app.core.database import SQLITE_PAGE_BYTES, autocommit
from app.core.errors import ServiceError, is_disk_full
from app.core.reserve import reserve_for
from app.jobs.queues import register_queues

_LOCK_ID = 0x0DD5
#: The first with RETURNING.
_OLDEST_SQLITE = (3, 35)

logger = logging.getLogger(__name__)


def prepare_database(engine: Engine, *, upgrade: bool) -> None:
    reserve = reserve_for(engine)
    try:
        _check_database(engine)
        reserve.spend_on(lambda: migrate(engine) if upgrade else check_schema(engine))
        reserve.refill()
    except DBAPIError as error:
        place = engine.url.set(query={}).render_as_string(hide_password=True)
        reason = str(error.orig).partition("\n")[0]
        detail = f"Cannot use the database at {place}: {reason}"
        raise ServiceError("database_unavailable", detail) from error


def migrate(engine: Engine) -> None:
    """Replicas that start together take turns, so that only the first has anything to do."""
    with _exclusive(engine):
        needs_upgrade = is_behind(engine)
        if engine.dialect.name == "sqlite":
            _prepare_file(engine)
        try:
            DBOS.migrate(engine.url.render_as_string(hide_password=False))
            register_queues(engine)
        except DBAPIError as error:
            if needs_upgrade or not is_disk_full(error):
                raise
            logger.warning("The database's disk is full. Delete datasets, batches or models.")
        # Ours go last, so that a current revision vouches for DBOS's tables too.
        if needs_upgrade:
            with _schema_transaction(engine) as connection:
                command.upgrade(alembic_config(connection), "head")


def check_schema(engine: Engine) -> None:
    if is_behind(engine):
        raise ServiceError(
            "schema_behind",
            "The database's schema is behind this release. Run `oddsmith migrate` first.",
        )


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:.")
    return config


def _check_database(engine: Engine) -> None:
    """Refuses, before anything is written, one that would fail only once it is in use."""
    if engine.dialect.name == "sqlite":
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ServiceError(
                "unsupported_database",
                f"This Python has SQLite {sqlite3.sqlite_version}, and Oddsmith needs 3.35 or "
                "later. Use a newer Python, such as uv or conda installs, or use PostgreSQL.",
            )
        return
    with engine.connect() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        raise ServiceError(
            "unsupported_database",
            f"The database's encoding is {encoding}, and Oddsmith needs UTF8 (UTF-8). Make one "
            "with `createdb --encoding=UTF8 --locale=C --template=template0 NAME`.",
        )


def is_behind(engine: Engine) -> bool:
    """Refuses a schema from a later release, which this one could damage."""
    with engine.connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
        scripts = ScriptDirectory.from_config(alembic_config(connection))
    known = [script.revision for script in scripts.walk_revisions()]
    if current is not None and current not in known:
        raise ServiceError(
            "schema_ahead",
            f"The database's schema ({current}) is ahead of this release ({known[0]}). "
            "Upgrade Oddsmith, or restore a backup that this release made.",
        )
    return current != known[0]


@contextmanager
def _exclusive(engine: Engine) -> Iterator[None]:
    """A lock that ends with its process, however that ends."""
    if engine.dialect.name == "sqlite":
        with Path(f"{engine.url.database}-migrating").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
        return
    with autocommit(engine) as connection:
        connection.detach()
        # DBOS builds indexes concurrently, which would wait for ever on a blocked statement.
        while not connection.scalar(select(func.pg_try_advisory_lock(_LOCK_ID))):
            time.sleep(0.05)
        yield


def _prepare_file(engine: Engine) -> None:
    with engine.connect() as connection:
        if not connection.exec_driver_sql("PRAGMA page_count").scalar():
            # These can only be chosen while the file is empty. Large pages suit blob chunks.
            connection.exec_driver_sql(f"PRAGMA page_size = {SQLITE_PAGE_BYTES}")
            connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


@contextmanager
def _schema_transaction(engine: Engine) -> Iterator[Connection]:
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":  # Its driver begins no transaction for DDL.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
