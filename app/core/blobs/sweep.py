"""Deletes the values that nothing refers to, and gives their space back."""

from datetime import timedelta

from sqlalchemy import Engine, delete, select, update

from app.core.blobs.store import CHUNK_BYTES, CHUNKS_AT_ONCE, SOME_CHUNKS
from app.core.blobs.tables import BlobRow, ChunkRow
from app.core.database import SQLITE_PAGE_BYTES, now

#: So that shrinking the file holds SQLite's lock no longer than a write.
PAGES_AT_ONCE = CHUNKS_AT_ONCE * CHUNK_BYTES // SQLITE_PAGE_BYTES


def sweep(engine: Engine, abandoned_after: timedelta) -> None:
    """Any number of processes may sweep at once. With nothing to delete, it only reads."""
    abandoned = (BlobRow.state == "staged") & (BlobRow.created_at < now() - abandoned_after)
    with engine.connect() as connection:
        unwanted = select(BlobRow.id).where(abandoned | (BlobRow.state == "released"))
        blob_ids = connection.scalars(unwanted).all()
    for blob_id in blob_ids:
        _delete(engine, blob_id)
    if blob_ids and engine.dialect.name == "sqlite":
        _shrink_file(engine)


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


def _shrink_file(engine: Engine) -> None:
    with engine.connect() as connection:
        free_pages = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        for _ in range(0, free_pages, PAGES_AT_ONCE):
            # `execute` would free one page: the pragma frees one each time that it is stepped.
            connection.connection.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")
        connection.detach()
        # Writers queue behind a checkpoint that waits for a reader, so this one gives up soon.
        connection.exec_driver_sql("PRAGMA busy_timeout = 100")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
