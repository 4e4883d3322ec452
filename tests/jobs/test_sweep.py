import random
from datetime import timedelta

import pytest
from sqlalchemy import delete, event, func, select

from app.core.blobs.store import CHUNK_BYTES, CHUNKS_AT_ONCE
from app.core.blobs.sweep import sweep
from app.core.blobs.tables import BlobRow, ChunkRow
from app.core.errors import NotFound, ServiceError
from app.startup.migrate import migrate
from models.core.errors import DamagedArtifact
from tests.jobs.work import runtime_of

HOUR = timedelta(hours=1)


@pytest.fixture
def runtime(storage):
    runtime = runtime_of(storage)
    migrate(runtime.engine)
    yield runtime
    runtime.engine.dispose()


def store(runtime, content):
    blob = runtime.blobs.stage(content)
    with runtime.transaction() as db:
        return runtime.blobs.keep(db, blob)


def counts(runtime):
    with runtime.transaction() as db:
        return [db.scalar(select(func.count()).select_from(row)) for row in (BlobRow, ChunkRow)]


def bytes_on_disk(runtime):
    """Of SQLite's files; PostgreSQL gives space back by its own autovacuum."""
    return sum(file.stat().st_size for file in runtime.settings.data_dir.glob("*"))


def test_a_released_value_is_deleted_and_its_space_given_back(runtime):
    kept = store(runtime, b"kept")
    before = bytes_on_disk(runtime)
    released = store(runtime, bytes((2 * CHUNKS_AT_ONCE + 1) * CHUNK_BYTES))
    with runtime.transaction() as db:
        runtime.blobs.release(db, released)
    sweep(runtime.engine, HOUR)

    assert counts(runtime) == [1, 1]
    assert runtime.blobs.read(kept) == b"kept"
    with pytest.raises(NotFound):
        runtime.blobs.read(released)
    assert bytes_on_disk(runtime) <= before


@pytest.mark.parametrize("chunks", [0, CHUNKS_AT_ONCE, 2 * CHUNKS_AT_ONCE + 0.5])
def test_a_value_comes_back_whole_whatever_its_chunks_size(runtime, monkeypatch, chunks):
    content = random.Random(0).randbytes(int(chunks * 100))
    with monkeypatch.context() as patch:
        patch.setattr("app.core.blobs.store.CHUNK_BYTES", 100)
        blob_id = store(runtime, content)
    assert runtime.blobs.read(blob_id) == content


def test_others_can_write_while_the_pieces_of_a_value_are_made(runtime):
    def pieces():
        for letter in b"abcdefghij":
            yield runtime.blobs.read(store(runtime, bytes([letter])))

    assert runtime.blobs.read(store(runtime, pieces())) == b"abcdefghij"


def test_a_transaction_is_filled_by_bytes_however_short_the_pieces(runtime):
    pieces = [b"a"] * 9 + [bytes(CHUNKS_AT_ONCE * CHUNK_BYTES), b"z"]
    commits = []
    event.listen(runtime.engine, "commit", commits.append)
    blob = runtime.blobs.stage(pieces)
    assert len(commits) == 2
    with runtime.transaction() as db:
        runtime.blobs.keep(db, blob)
    assert runtime.blobs.read(blob.id) == b"".join(pieces)


def test_a_lost_chunk_is_noticed(runtime):
    blob_id = store(runtime, bytes(3 * CHUNK_BYTES))
    with runtime.transaction() as db:
        db.execute(delete(ChunkRow).filter_by(blob_id=blob_id, position=1))
    with pytest.raises(DamagedArtifact):
        runtime.blobs.read(blob_id)


def test_a_staged_value_is_spared_until_it_is_abandoned(runtime):
    staged = runtime.blobs.stage(b"staged")
    sweep(runtime.engine, HOUR)
    assert counts(runtime) == [1, 1]
    sweep(runtime.engine, timedelta(0))
    assert counts(runtime) == [0, 0]
    with pytest.raises(ServiceError, match="too long"), runtime.transaction() as db:
        runtime.blobs.keep(db, staged)


def test_a_write_that_fails_midway_is_swept_at_once(runtime):
    def breaking():
        yield bytes((CHUNKS_AT_ONCE + 1) * CHUNK_BYTES)
        raise OSError("broken")

    with pytest.raises(OSError, match="broken"):
        runtime.blobs.stage(breaking())
    sweep(runtime.engine, HOUR)
    assert counts(runtime) == [0, 0]
