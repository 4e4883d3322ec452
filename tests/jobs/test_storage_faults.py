"""A full disk, a damaged artifact, and space that is no longer needed."""

import contextlib

import psutil
import pytest
from sqlalchemy import select

from app.core.blobs.tables import ChunkRow
from app.registry import service as registry
from tests.jobs.work import SMALL, Job, answers, new_name, runtime_of, table
from tests.support.needs import unavailable
from tests.support.processes import descendants
from tests.support.server import eventually


@contextlib.contextmanager
def no_room(server, storage):
    """Writes of more than 1 MB fail as on a full disk, which a test cannot make without root."""
    engine = runtime_of(storage).engine
    with (_file_size_limit if engine.dialect.name == "sqlite" else _disk_full_error)(
        server, engine
    ):
        yield


@contextlib.contextmanager
def _file_size_limit(server, engine):
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        unavailable("needs prlimit")

    def limit(size):
        for process in descendants(server):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    limit(2**20)
    try:
        yield
    finally:
        limit(psutil.RLIM_INFINITY)


@contextlib.contextmanager
def _disk_full_error(_, engine):
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full; END $$; "
            "CREATE TRIGGER no_room BEFORE INSERT ON blob_chunks FOR EACH ROW "
            "WHEN (length(NEW.content) > 1000000) EXECUTE FUNCTION no_room()"
        )
    yield
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP FUNCTION no_room CASCADE")


def test_a_full_disk_gives_a_clear_error_and_harms_nothing(server, module_storage):
    api = server.api
    bushy = {"name": "random_forest", "n_estimators": 300}
    forest = {"dataset": api.upload(table(4000, noise=3)), "target": "y", "algorithm": bushy}
    version = api.train(**SMALL)
    before = api.read("/datasets"), answers(api, version)
    with no_room(server, module_storage):
        upload = api.post("/datasets", content=table(rows=80_000).to_csv(index=False))
        assert (upload.status_code, upload.json()["code"]) == (507, "storage_full")
        job = Job.start(api, forest)
        assert job.end()["error"]["code"] == "storage_full"
        assert job.versions() == []
        assert (api.read("/datasets"), answers(api, version)) == before
    Job.start(api, forest, job.model).assert_one_version()


@pytest.mark.parametrize("damage", ["flipped", "cut"])
def test_a_damaged_artifact_gives_a_clear_error_and_harms_no_other(server, module_storage, damage):
    api, model = server.api, new_name()
    sound, damaged = api.train(model=model, **SMALL), api.train(model=model, **SMALL)
    with runtime_of(module_storage).transaction() as db:
        chunk = db.scalar(
            select(ChunkRow).filter_by(blob_id=registry.resolve(db, model, "2").artifact_blob)
        )
        half = len(chunk.content) // 2
        rest = bytes(byte ^ 1 for byte in chunk.content[half:]) if damage == "flipped" else b""
        chunk.content = chunk.content[:half] + rest
    reply = api.post(f"{damaged}/predict", json=api.read(sound)["example"])
    assert (reply.status_code, reply.json()["code"]) == (500, "damaged_artifact")
    assert answers(api, sound)
    assert api.delete(damaged).is_success


def test_the_worker_sweeps_what_a_deleted_model_stored(server, module_storage):
    runtime = runtime_of(module_storage)
    model = new_name()
    server.api.train(model=model, **SMALL)
    with runtime.transaction() as db:
        chunks = select(ChunkRow.position).filter_by(
            blob_id=registry.resolve(db, model, "1").artifact_blob
        )
        assert db.scalars(chunks).all()
        assert server.api.delete(f"/models/{model}").is_success
        eventually(lambda: not db.scalars(chunks).all())
