"""Copies a whole SQLite database into an empty PostgreSQL one: all of it, or nothing.

It learns the tables from the databases, so a new table needs no line here.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any, get_args

import msgspec
import psycopg
from psycopg import sql
from sqlalchemy import (
    JSON,
    Connection,
    LargeBinary,
    MetaData,
    NullPool,
    StaticPool,
    Table,
    Text,
    cast,
    column,
    create_engine,
    exists,
    func,
    inspect,
    select,
    table,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from app.core.changes import Topic
from app.core.errors import ServiceError
from app.core.runtime import Runtime
from app.core.scratch import ScratchFolder
from app.jobs.queues import enqueue
from app.jobs.tables import UNFINISHED, JobRow
from app.startup.migrate import is_behind, migrate, prepare_database

#: These describe a database and its processes, and hold nothing of a user's.
_BOOKKEEPING = {"alembic_version", "change_counters", "reserve", "workers"}

Rows = Iterable[Sequence[Any]]


def copy_database(file: Path, runtime: Runtime) -> dict[str, int]:
    """Copy the file into the runtime's database. Returns the number of rows in each table."""
    if runtime.engine.dialect.name != "postgresql":
        raise _refusal("Set ODDSMITH_DATABASE_URL to the PostgreSQL database to copy into.")
    try:
        with _open_source(file) as source:
            with runtime.engine.connect() as target:  # First, so that a full one is not upgraded.
                _require_empty(target, _tables_of(target))
            prepare_database(runtime.engine, upgrade=True)
            with runtime.transaction() as db:
                return _copy_all(source, runtime, db)
    except (DBAPIError, sqlite3.Error, psycopg.Error) as error:
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        raise _refusal(f"A database failed: {reason.rstrip('.')}.") from error


@contextmanager
def _open_source(file: Path) -> Iterator[Connection]:
    """An earlier release's file is upgraded in a copy, so that that release can still open it."""
    with ExitStack() as stack:
        held = stack.enter_context(closing(_hold(file)))
        engine = create_engine("sqlite://", creator=lambda: held, poolclass=StaticPool)
        if not inspect(engine).has_table("change_counters"):
            raise _refusal(f"{file} is not an Oddsmith database.")
        if is_behind(engine):
            upgraded = stack.enter_context(ScratchFolder()) / "oddsmith.db"
            held.execute("VACUUM INTO ?", [str(upgraded)])
            engine = create_engine(f"sqlite:///{upgraded}", poolclass=NullPool)
            migrate(engine)
        yield stack.enter_context(engine.connect())


def _hold(file: Path) -> sqlite3.Connection:
    """Alone, since whatever a server accepted during the copy would be left behind."""
    if not file.is_file():
        raise _refusal(f"There is no SQLite database at {file}.")
    connection = sqlite3.connect(file, timeout=1)
    try:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise _refusal(f"{file} is in use. Stop its server and workers first.") from error
        raise _refusal(f"Cannot read {file}: {error}.") from error
    return connection


def _tables_of(target: Connection) -> list[Table]:
    """Each after those that it refers to. The queues' own tables are in another schema."""
    found = MetaData()
    found.reflect(target)
    return [each for each in found.sorted_tables if each.name not in _BOOKKEEPING]


def _require_empty(target: Connection, tables: Sequence[Table]) -> None:
    if used := [each.name for each in tables if target.scalar(select(exists(each.select())))]:
        raise _refusal(f"The PostgreSQL database is not empty: it has rows in {', '.join(used)}.")


def _copy_all(source: Connection, runtime: Runtime, db: Session) -> dict[str, int]:
    target = db.connection()
    tables = [each for each in _tables_of(target) if inspect(source).has_table(each.name)]
    names = ", ".join(map(target.dialect.identifier_preparer.format_table, tables))
    target.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")
    _require_empty(target, tables)
    target.exec_driver_sql("SET LOCAL timezone = 'UTC'")  # SQLite's times name no zone.
    counts = {each.name: _copy_table(source, target, each) for each in tables}
    for job in db.scalars(select(JobRow).where(JobRow.status.in_(UNFINISHED)).order_by(JobRow.id)):
        for number in range(job.parts if job.status == "running" and job.parts else 1):
            enqueue(runtime, db, job, number)
    for topic in get_args(Topic):  # A server may already be running on the empty database.
        runtime.changes.announce(db, topic)
    target.exec_driver_sql(f"ANALYZE {names}")
    return counts


def _copy_table(source: Connection, target: Connection, copied: Table) -> int:
    names = sql.SQL(", ").join(map(sql.Identifier, copied.c.keys()))
    statement = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(copied.name), names)
    with target.connection.cursor().copy(statement) as stream:
        for row in _rows(source, copied):
            stream.write_row(row)
    count, _ = expected = _checksum(_rows(source, copied))
    if _checksum(_rows(target, copied)) != expected:
        raise _refusal(f"The rows of {copied.name} read back differently from the original.")
    if (serial := copied.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(copied.name, serial.name)
        target.execute(select(func.setval(sequence, func.max(serial))))
    return count


def _rows(connection: Connection, of: Table) -> Rows:
    """A few at a time. JSON stays text, so that not even the order of its keys can change."""
    columns = [
        cast(column(each.name), Text)
        if isinstance(each.type, JSON)
        else column(each.name, each.type.as_generic())
        for each in of.c
    ]
    at_once = 8 if any(isinstance(each.type, LargeBinary) for each in of.c) else 100
    query = select(*columns).select_from(table(of.name))
    return connection.execute(query, execution_options={"yield_per": at_once})


def _checksum(rows: Rows) -> tuple[int, int]:
    """The count, and a sum of hashes, since the two databases order text differently."""
    count = total = 0
    for row in rows:
        cells = [cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in row]
        count += 1
        total += int.from_bytes(blake2b(msgspec.msgpack.encode(cells)).digest())
    return count, total


def _refusal(cause: str) -> ServiceError:
    return ServiceError("cannot_copy", f"{cause} Nothing was copied.")
