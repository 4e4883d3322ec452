"""How the parts of a split job meet, in each order that faults can bring about."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from sqlalchemy import text

from app.jobs import service
from app.jobs.tables import JobRow
from app.startup.migrate import prepare_database
from app.worker.tasks import Task
from tests.jobs.work import runtime_of


@pytest.fixture(scope="module")
def runtime(module_storage):
    runtime = runtime_of(module_storage)
    prepare_database(runtime.engine, upgrade=True)
    return runtime


@pytest.fixture
def parts(runtime):
    with runtime.transaction() as db:
        job = JobRow(
            kind="training", status="running", payload={}, datasets=[], queue="large", parts=3,
            progress={"done": 0, "total": 1}, request_sha256="", created_by="",
        )  # fmt: skip
        db.add(job)
        db.flush()
        tasks = [Task(job.id, number, "worker") for number in range(3)]
    assert all(task.claim(runtime) for task in tasks)
    return tasks


def test_the_last_part_is_run_again_if_it_dies_while_merging(runtime, parts):
    assert parts[2].hand_in(runtime, lambda: b"c") is None
    assert parts[0].hand_in(runtime, lambda: b"a") is None
    assert parts[0].hand_in(runtime, lambda: b"a second copy") is None
    for _ in ("first try", "second try"):
        assert [bool(part.claim(runtime)) for part in parts] == [False, True, False]
        assert parts[1].hand_in(runtime, pytest.fail) == [b"a", b"c"]


def test_of_parts_that_finish_together_exactly_one_merges(runtime, parts):
    together = Barrier(3)

    def hand_in(part):
        def output():
            together.wait(30)
            return bytes([part.number])

        return part.hand_in(runtime, output)

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(hand_in, parts))
    [last] = [number for number, answer in enumerate(answers) if answer]
    assert answers[last] == [bytes([number]) for number in range(3) if number != last]


def test_a_cancelled_job_keeps_no_output_and_is_not_merged(runtime, parts):
    def kept():
        with runtime.transaction() as db:
            return db.scalar(text("SELECT count(*) FROM blobs WHERE state != 'released'"))

    before = kept()
    for part in parts[:2]:
        part.hand_in(runtime, lambda: b"early")
    with runtime.transaction() as db:
        service.cancel(runtime, db, parts[0].job_id)
    assert parts[2].hand_in(runtime, lambda: b"late") is None
    assert kept() == before
