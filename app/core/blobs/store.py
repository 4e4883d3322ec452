"""Writes large values a few chunks at a time, so that no transaction holds the database long."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from sqlalchemy import Engine, bindparam, insert, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.core.blobs.tables import BlobRow, ChunkRow
from app.core.database import new_id
from app.core.errors import NotFound, ServiceError
from app.core.reserve import Reserve
from models.core.errors import DamagedArtifact

Pieces = Iterable[bytes | memoryview]

#: Small enough to stay in the processor's cache while the database copies it about.
CHUNK_BYTES = 2**20
#: How many one transaction writes, reads or deletes.
CHUNKS_AT_ONCE = 4

#: The chunks that one transaction handles: those of `blob`, from `first` on.
SOME_CHUNKS = (ChunkRow.blob_id == bindparam("blob")) & ChunkRow.position.between(
    bindparam("first"), bindparam("first") + (CHUNKS_AT_ONCE - 1)
)
# Built once, since building it takes longer than reading a chunk does.
_READ = (
    select(BlobRow.size, ChunkRow.position, ChunkRow.content)
    .outerjoin(ChunkRow, SOME_CHUNKS)
    .where(BlobRow.id == bindparam("blob"), BlobRow.state == "kept")
)


@dataclass(frozen=True)
class Blob:
    id: str
    size: int


class BlobStore:
    def __init__(self, engine: Engine, reserve: Reserve) -> None:
        self._engine = engine
        self._reserve = reserve

    def stage(self, content: bytes | Pieces) -> Blob:
        """Write a value that is swept away unless kept. Call this outside any write transaction.

        It may come in pieces. No connection is held while they are made.
        """
        pieces = [content] if isinstance(content, bytes) else content
        blob_id = new_id()
        try:
            return Blob(blob_id, self._write(blob_id, pieces))
        except Exception:
            # Most likely the disk is full, so the chunks written so far should go soon.
            self.discard(blob_id)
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

    def discard(self, *blob_ids: str) -> None:
        """Release any of these values that was not kept. Failing that, they go once abandoned."""
        staged = update(BlobRow).where(BlobRow.id.in_(blob_ids), BlobRow.state == "staged")

        def release() -> None:
            with Session(self._engine) as db, db.begin():
                db.execute(staged.values(state="released"))

        with suppress(SQLAlchemyError):
            self._reserve.spend_on(release)

    def read(self, blob_id: str) -> bytes:
        return b"".join(self.chunks(blob_id))

    def chunks(self, blob_id: str) -> Iterator[bytes]:
        """No connection is held while the caller works."""
        done = 0
        for first in count(0, CHUNKS_AT_ONCE):
            size, chunks = self._read_from(blob_id, first)
            for position in range(first, first + CHUNKS_AT_ONCE):
                if done < size:
                    if position not in chunks or done + len(chunks[position]) > size:
                        raise DamagedArtifact(
                            "The stored data is not the length that was written. "
                            "Restore it from a backup, or make it again."
                        )
                    done += len(chunks[position])
                    yield chunks[position]
            if done == size:
                return

    def _read_from(self, blob_id: str, first: int) -> tuple[int, dict[int, bytes]]:
        """The whole value's size, and a few of its chunks by their positions."""
        with self._engine.connect().execution_options(binary_results=True) as connection:
            rows = connection.execute(_READ, {"blob": blob_id, "first": first}).all()
        if not rows:
            raise NotFound("deleted", "The stored data has been deleted.")
        return rows[0].size, {position: content for _, position, content in rows}

    def _write(self, blob_id: str, pieces: Pieces) -> int:
        first = size = 0
        for some in _in_transactions(pieces):
            rows = [
                {"blob_id": blob_id, "position": position, "content": chunk}
                for position, chunk in enumerate(some, first)
            ]
            self._reserve.check_room(sum(map(len, some)))
            with self._engine.begin() as connection:
                if first == 0:
                    connection.execute(insert(BlobRow), {"id": blob_id})
                if rows:
                    connection.execute(insert(ChunkRow), rows)
            first += len(some)
            size += sum(map(len, some))
        return size


def _in_transactions(pieces: Pieces) -> Iterator[list[memoryview]]:
    """At least one list of chunks. Each waits for the disk, so short chunks count for less."""
    some: list[memoryview] = []
    for piece in pieces:
        for start in range(0, len(piece), CHUNK_BYTES):
            chunk = memoryview(piece)[start : start + CHUNK_BYTES]
            if sum(map(len, some), len(chunk)) > CHUNKS_AT_ONCE * CHUNK_BYTES:
                yield some
                some = []
            some.append(chunk)
    yield some
