"""Writes large values a few chunks at a time, so that no transaction holds the database long."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import BinaryIO

from sqlalchemy import ColumnElement, Engine, insert, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.blobs.tables import BlobRow, ChunkRow
from app.database import new_id
from app.errors import NotFound, ServiceError
from models.errors import DamagedArtifact

#: Small enough to stay in the processor's cache while the database copies it about.
CHUNK_BYTES = 2**20
#: How many one transaction writes, reads or deletes.
CHUNKS_AT_ONCE = 4


@dataclass(frozen=True)
class Blob:
    id: str
    size: int


class BlobStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def stage(self, content: bytes | BinaryIO) -> Blob:
        """Write a value that is swept away unless kept. Call this outside any write transaction."""
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        blob_id = new_id()
        try:
            return Blob(blob_id, self._write(blob_id, source))
        except Exception:
            # Most likely the disk is full, so the chunks written so far should go soon.
            with suppress(SQLAlchemyError), Session(self._engine) as db, db.begin():
                self.release(db, blob_id)
            raise

    def keep(self, db: Session, blob: Blob) -> str:
        """Make a staged value lasting, in the transaction that refers to it. Returns its id."""
        staged = update(BlobRow).where(BlobRow.id == blob.id, BlobRow.state == "staged")
        if not db.scalar(staged.values(state="kept", size=blob.size).returning(BlobRow.id)):
            raise ServiceError("storage_expired", "The data took too long to store. Try again.")
        return blob.id

    def release(self, db: Session, *blob_ids: str) -> None:
        """Give values up to the sweep, in the transaction that stops referring to them."""
        db.execute(update(BlobRow).where(BlobRow.id.in_(blob_ids)).values(state="released"))

    def read(self, blob_id: str) -> bytes:
        return b"".join(self.chunks(blob_id))

    def chunks(self, blob_id: str) -> Iterator[bytes]:
        remaining = self._size(blob_id)
        stored = self._stored_chunks(blob_id)
        while remaining:
            chunk = next(stored, None)
            if chunk is None or len(chunk) > remaining:
                self._size(blob_id)  # It may have been deleted while we read.
                raise DamagedArtifact(
                    "The stored data is not the length that was written. "
                    "Restore it from a backup, or make it again."
                )
            remaining -= len(chunk)
            yield chunk

    def _size(self, blob_id: str) -> int:
        with self._engine.connect() as connection:
            size = connection.scalar(select(BlobRow.size).filter_by(id=blob_id, state="kept"))
        if size is None:
            raise NotFound("deleted", "The stored data has been deleted.")
        return size

    def _write(self, blob_id: str, source: BinaryIO) -> int:
        size = 0
        with self._engine.connect() as connection:
            connection.execute(insert(BlobRow), {"id": blob_id})
            for position, chunk in enumerate(iter(lambda: source.read(CHUNK_BYTES), b"")):
                row = {"blob_id": blob_id, "position": position, "content": chunk}
                connection.execute(insert(ChunkRow), row)
                size += len(chunk)
                if (position + 1) % CHUNKS_AT_ONCE == 0:
                    connection.commit()
            connection.commit()
        return size

    def _stored_chunks(self, blob_id: str) -> Iterator[bytes]:
        """Ends at the first gap. No connection is held while the caller works."""
        for first in count(0, CHUNKS_AT_ONCE):
            query = select(ChunkRow.position, ChunkRow.content).where(chunks_from(blob_id, first))
            with self._engine.connect().execution_options(binary_results=True) as connection:
                found = dict(connection.execute(query).all())
            for position in range(first, first + CHUNKS_AT_ONCE):
                if position not in found:
                    return
                yield found[position]


def chunks_from(blob_id: str, first: int) -> ColumnElement[bool]:
    """The chunks that one transaction handles."""
    last = first + CHUNKS_AT_ONCE - 1
    return (ChunkRow.blob_id == blob_id) & ChunkRow.position.between(first, last)
