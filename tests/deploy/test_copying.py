"""Copying SQLite into PostgreSQL. `tests/stored` also serves a copy."""

import re

import pytest
from sqlalchemy import text

from app.core.errors import ServiceError
from app.jobs.tables import JobRow
from app.startup.copying import copy_database
from app.startup.migrate import prepare_database
from app.worker.tasks import Task
from tests.jobs.work import runtime_of
from tests.support.postgres import postgres_database

CONTENT = bytes(range(256)) * 10_000
ODD = {"z": "\0 \t\n\\N é 🙂", "a": [1e-320, 2**63, None]}


@pytest.fixture
def source(tmp_path):
    runtime = runtime_of({"data_dir": tmp_path})
    prepare_database(runtime.engine, upgrade=True)
    return runtime


@pytest.fixture
def target():
    with postgres_database() as url:
        runtime = runtime_of({"database_url": f"{url}?options=-ctimezone%3DAsia/Tokyo"})
        yield runtime
        runtime.engine.dispose()


def add_job(runtime, status, parts=0, caller="tab\t\\N\n"):
    with runtime.transaction() as db:
        job = JobRow(
            kind="training", status=status, payload=ODD, datasets=[], queue="large", parts=parts,
            progress={}, request_sha256="", created_by=caller,
        )  # fmt: skip
        db.add(job)
    return job


def copy(source, target):
    source.engine.dispose()
    return copy_database(source.settings.data_dir / "oddsmith.db", target)


def refused(cause):
    return pytest.raises(ServiceError, match=f"{re.escape(cause)}.* Nothing was copied")


def test_a_split_job_carries_on_from_the_part_that_it_had_stored(source, target):
    split, queued = add_job(source, "running", parts=2), add_job(source, "queued", parts=4)
    add_job(source, "failed")
    first, second = (Task(split.id, number, "worker") for number in range(2))
    first.claim(source)
    first.hand_in(source, lambda: CONTENT)
    assert copy(source, target)["jobs"] == 3
    with target.transaction() as db:
        copied = db.get(JobRow, split.id)
        tasks = set(db.scalars(text("SELECT workflow_uuid FROM dbos.workflow_status")))
    assert tasks == {f"{split.id}-0", f"{split.id}-1", f"{queued.id}-0"}
    assert list(copied.payload.items()) == list(ODD.items())
    assert (copied.created_at, copied.created_by) == (split.created_at, split.created_by)
    assert [bool(task.claim(target)) for task in (first, second)] == [False, True]
    assert second.hand_in(target, pytest.fail) == [CONTENT]
    with refused("not empty: it has rows in blobs"):
        copy(source, target)


def test_a_table_that_a_later_release_adds_is_copied_with_its_sequence(source, target):
    prepare_database(target.engine, upgrade=True)
    for runtime, key in ((source, "INTEGER"), (target, "BIGSERIAL")):
        with runtime.engine.begin() as connection:
            connection.execute(text(f'CREATE TABLE later (id {key} PRIMARY KEY, "order" FLOAT)'))
    with source.engine.begin() as connection:
        connection.execute(text("INSERT INTO later VALUES (7, 0.1), (3, NULL)"))
    assert copy(source, target)["later"] == 2
    with target.engine.begin() as connection:
        connection.execute(text('INSERT INTO later ("order") VALUES (2)'))
        rows = connection.execute(text("SELECT * FROM later ORDER BY id")).all()
    assert rows == [(3, None), (7, 0.1), (8, 2)]


def test_a_failure_leaves_nothing_and_the_copy_can_be_tried_again(source, target):
    job = add_job(source, "queued", caller="\0")
    source.blobs.stage(CONTENT)
    with refused("NUL"):
        copy(source, target)
    with source.transaction() as db:
        db.get(JobRow, job.id).created_by = "mended"
    with target.transaction() as db:  # This type rounds times to the second.
        db.execute(text("ALTER TABLE jobs ALTER created_at TYPE timestamptz(0)"))
    with refused("jobs read back differently"):
        copy(source, target)
    with target.transaction() as db:
        assert db.scalar(text("SELECT count(*) FROM blobs")) == 0
        db.execute(text("ALTER TABLE jobs ALTER created_at TYPE timestamptz"))
    assert copy(source, target)["blob_chunks"] == 3


def test_what_cannot_be_copied_whole_is_refused(source, target, tmp_path):
    with refused("is in use"):
        copy_database(tmp_path / "oddsmith.db", target)
    with refused("Set ODDSMITH_DATABASE_URL"):
        copy(source, source)
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("x,y\n" * 100)
    causes = {"absent": "no SQLite database", "empty": "not an Oddsmith", "text": "not a database"}
    for name, cause in causes.items():
        with refused(cause):
            copy_database(tmp_path / name, target)
    with target.engine.connect() as connection:
        assert connection.scalar(text("SELECT to_regclass('jobs')")) is None
