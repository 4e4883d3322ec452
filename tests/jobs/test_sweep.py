import io
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from app.blobs.store import CHUNK_BYTES
from app.blobs.sweep import sweep
from app.blobs.tables import BlobRow, ChunkRow
from app.errors import NotFound, ServiceError
from app.migrate import migrate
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
    released = store(runtime, bytes(3 * CHUNK_BYTES))
    with runtime.transaction() as db:
        runtime.blobs.release(db, released)
    sweep(runtime.engine, HOUR)

    assert counts(runtime) == [1, 1]
    assert runtime.blobs.read(kept) == b"kept"
    with pytest.raises(NotFound):
        runtime.blobs.read(released)
    assert bytes_on_disk(runtime) <= before


def test_a_staged_value_is_spared_until_it_is_abandoned(runtime):
    staged = runtime.blobs.stage(b"staged")
    sweep(runtime.engine, HOUR)
    assert counts(runtime) == [1, 1]
    sweep(runtime.engine, timedelta(0))
    assert counts(runtime) == [0, 0]
    with pytest.raises(ServiceError, match="too long"), runtime.transaction() as db:
        runtime.blobs.keep(db, staged)


def test_a_write_that_fails_midway_is_swept_at_once(runtime):
    class Breaking(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError("broken")
            return super().read(size)

    with pytest.raises(OSError, match="broken"):
        runtime.blobs.stage(Breaking(bytes(2 * CHUNK_BYTES)))
    sweep(runtime.engine, HOUR)
    assert counts(runtime) == [0, 0]
