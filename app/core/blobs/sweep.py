"""Deletes the values that nothing refers to, and gives their space back."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Engine, delete, select, text, update

from app.core.blobs.store import CHUNK_BYTES, CHUNKS_AT_ONCE, SOME_CHUNKS
from app.core.blobs.tables import BlobRow, ChunkRow
from app.core.database import SQLITE_PAGE_BYTES, autocommit, now
from app.core.reserve import reserve_for

#: So that shrinking the file holds SQLite's lock no longer than a write.
PAGES_AT_ONCE = CHUNKS_AT_ONCE * CHUNK_BYTES // SQLITE_PAGE_BYTES


def sweep(engine: Engine, abandoned_after: timedelta) -> None:
    """Any number of processes may sweep at once. With nothing to delete, it only reads."""
    abandoned = (BlobRow.state == "staged") & (BlobRow.created_at < now() - abandoned_after)
    with engine.connect() as connection:
        unwanted = select(BlobRow.id).where(abandoned | (BlobRow.state == "released"))
        blob_ids = connection.scalars(unwanted).all()
    if blob_ids or _has_free_pages(engine):
        reserve = reserve_for(engine)
        reserve.spend_on(lambda: _give_back(engine, blob_ids))
        reserve.refill()


def _has_free_pages(engine: Engine) -> bool:
    """Deleted jobs and evaluations leave some, as does a sweep that was cut short."""
    if engine.dialect.name != "sqlite":
        return False
    with engine.connect() as connection:
        pages = "SELECT freelist_count FROM pragma_freelist_count, pragma_auto_vacuum"
        return bool(connection.scalar(text(f"{pages} WHERE auto_vacuum AND freelist_count >= 16")))


def _give_back(engine: Engine, blob_ids: Sequence[str]) -> None:
    is_sqlite = engine.dialect.name == "sqlite"
    if is_sqlite:  # SQLite's own checkpoints fail in silence on a full disk, and the log grows.
        _checkpoint(engine)
    for blob_id in blob_ids:
        _delete(engine, blob_id)
    (_shrink_file if is_sqlite else _vacuum)(engine)


def _delete(engine: Engine, blob_id: str) -> None:
    with engine.connect() as connection:
        # From here on it cannot be kept, unless it just was.
        unkept = update(BlobRow).where(BlobRow.id == blob_id, BlobRow.state != "kept")
        if not connection.scalar(unkept.values(state="released").returning(BlobRow.id)):
            return
        chunks = select(ChunkRow.position).filter_by(blob_id=blob_id).order_by(ChunkRow.position)
        for first in connection.scalars(chunks).all()[::CHUNKS_AT_ONCE]:
            connection.execute(
                delete(ChunkRow).where(SOME_CHUNKS), {"blob": blob_id, "first": first}
            )
            connection.commit()
        connection.execute(delete(BlobRow).filter_by(id=blob_id))
        connection.commit()


def _vacuum(engine: Engine) -> None:
    """Autovacuum waits until a fifth of the table is dead, and till then nothing is reused."""
    with autocommit(engine) as connection:
        connection.exec_driver_sql("VACUUM (SKIP_LOCKED) blob_chunks, blobs")


def _shrink_file(engine: Engine) -> None:
    with engine.connect() as connection:
        free_pages = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        for _ in range(0, free_pages, PAGES_AT_ONCE):
            # `execute` would free one page: the pragma frees one each time that it is stepped.
            connection.connection.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")
        _checkpoint(engine)
        # The next write starts the log afresh, and cuts it to this limit.
        connection.detach()
        connection.exec_driver_sql("PRAGMA journal_size_limit = 0")
        connection.exec_driver_sql("PRAGMA user_version = 0")


def _checkpoint(engine: Engine) -> None:
    """Before SQLite 3.51.3, a checkpoint that races a write can lose it, so writers are held off.

    TRUNCATE would not do: if it cannot get the lock, it goes on without.
    """
    with engine.connect() as lock, engine.connect() as connection:
        lock.exec_driver_sql("BEGIN IMMEDIATE")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
