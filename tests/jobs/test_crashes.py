"""kill -9 of each process under `oddsmith serve`, and the orderly ways to stop one fit."""

import contextlib
import os
import time

import psutil
import pytest
from sqlalchemy import text

from app.jobs.handler import JobContext
from app.jobs.queues import enqueue
from app.jobs.tables import JobRow, TaskRow
from app.training.job import run_part
from app.worker.tasks import MAX_STARTS
from tests.jobs.work import SMALL, Job, answers, doomed, large, runtime_of
from tests.support.processes import (
    api_processes,
    fork_server,
    job_processes,
    wait_until_gone,
    worker_of,
)
from tests.support.server import Api, eventually


@pytest.fixture(scope="module")
def forest(server):
    return large(server.api)


def test_a_cancel_stops_that_fit_and_nothing_else(server, forest):
    worker = worker_of(server)
    unwanted = Job.start(server.api, forest)
    child = unwanted.freeze(server)
    following = Job.start(server.api, forest)
    assert (unwanted.read()["status"], following.read()["status"]) == ("running", "queued")

    assert unwanted.cancel().json()["status"] == "cancelled"
    wait_until_gone([child])
    following.assert_one_version()
    assert unwanted.cancel().status_code == 200
    assert unwanted.versions() == []
    assert worker_of(server) == worker


def test_a_small_job_passes_a_large_one_which_runs_at_low_priority(server, forest):
    slow = Job.start(server.api, forest)
    child = slow.freeze(server)
    assert child.nice() >= min(os.nice(0) + 10, 19)

    Job.start(server.api, SMALL).assert_one_version()
    waited = server.api.get(f"/jobs/{slow.id}", params={"wait": 0.05})
    assert (waited.status_code, waited.json()["status"]) == (202, "running")
    child.resume()
    slow.assert_one_version()


def kill_children(server):
    for child in job_processes(server):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def test_small_jobs_share_a_child_until_one_does_not_succeed(server):
    def child_after_a_job():
        Job.start(server.api, SMALL).assert_one_version()
        return job_processes(server)

    # A child that is slow to report its success is ended, so a busy machine may need more tries.
    shared = eventually(lambda: (first := child_after_a_job()) == child_after_a_job() and first)
    assert Job.start(server.api, doomed(server.api)).end()["status"] == "failed"
    wait_until_gone(shared)
    Job.start(server.api, SMALL).assert_one_version()


def test_a_child_killed_at_any_stage_leaves_exactly_one_version(server):
    kill_children(server)  # So that the job which is timed starts as cold as the others.
    started = time.monotonic()
    Job.start(server.api, SMALL).end()
    whole = time.monotonic() - started
    for share in (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        job = Job.start(server.api, SMALL)
        time.sleep(share * whole)
        kill_children(server)
        job.assert_one_version()


def test_a_child_killed_while_it_publishes_leaves_exactly_one_version(server, module_storage):
    engine = runtime_of(module_storage).engine
    if engine.dialect.name == "sqlite":
        pytest.skip("only row locks can hold a child in the middle of its transaction")
    blocked = text("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
    with engine.begin() as connection:
        connection.execute(text("SELECT * FROM change_counters FOR UPDATE"))
        job = Job.start(server.api, SMALL)
        eventually(lambda: connection.scalar(blocked))
        (child,) = job_processes(server)
        child.kill()
    job.assert_one_version()


@pytest.mark.parametrize("stored", [1, 2], ids=["halfway", "with a task to merge its parts"])
def test_a_split_job_that_the_first_release_left_is_finished(server, module_storage, stored):
    """There the last part queued one more task, which is now run as the whole job."""
    whole, runtime = Job.start(server.api, SMALL), runtime_of(module_storage)
    expected = whole.end()["result"]
    with runtime.transaction() as db:
        payload = db.get(JobRow, whole.id).payload
    context, outputs = JobContext(runtime, "", payload, "", 1, lambda *_: None), []
    for part in range(stored):
        run_part(context, part, 2, lambda output: outputs.append(runtime.blobs.stage(output())))
    with runtime.transaction() as db:
        job = JobRow(
            kind="training", status="running", payload=payload, datasets=[], queue="large", parts=2,
            progress={"done": 0, "total": 1, "step": ""}, request_sha256="", created_by="",
        )  # fmt: skip
        db.add(job)
        db.flush()
        for part, output in enumerate(outputs):
            blob = runtime.blobs.keep(db, output)
            db.add(TaskRow(job_id=job.id, number=part, worker_id="", starts=1, output_blob=blob))
        enqueue(runtime, db, job, stored)
    left = Job(server.api, whole.model, job.id)
    assert left.end()["result"]["metrics"] == expected["metrics"]
    assert sorted(left.versions()) == [1, 2]


def test_a_job_that_always_kills_its_child_fails_with_the_reason(server, forest):
    job, killed = Job.start(server.api, forest), []
    for _ in range(3):
        killed.append(job.freeze(server))
        killed[-1].kill()
    error = job.end()["error"]
    assert error["code"] == "job_crashed"
    assert "3 times" in error["detail"]
    assert "SIGKILL" in error["detail"]
    assert job.versions() == []


def test_a_job_that_always_kills_its_worker_fails_with_the_reason(server, forest, module_storage):
    job = Job.start(server.api, forest)
    child = job.freeze(server)
    with runtime_of(module_storage).transaction() as db:  # Each real death takes seconds.
        db.execute(text("UPDATE job_tasks SET starts = :starts"), {"starts": MAX_STARTS})
    worker_of(server).kill()
    child.resume()
    assert job.end()["error"]["code"] == "worker_lost"
    assert job.versions() == []


def test_a_killed_worker_is_restarted_and_leaves_no_orphan(server, forest):
    job = Job.start(server.api, forest)
    child = job.freeze(server)
    worker = worker_of(server)
    its_processes = worker.children(recursive=True)
    worker.kill()
    child.resume()
    wait_until_gone(its_processes)
    job.assert_one_version()


def test_a_killed_fork_server_is_replaced(server, forest):
    job = Job.start(server.api, forest)
    child = job.freeze(server)
    fork_server(server).kill()
    child.kill()
    job.assert_one_version()


def test_a_killed_api_process_is_replaced_and_its_job_goes_on(server, forest):
    version = server.api.train(**SMALL)
    before = answers(server.api, version)
    job = Job.start(server.api, forest)
    (api,) = api_processes(server)
    api.kill()
    wait_until_gone([api])
    with Api(server.api.url) as reconnected:
        Job(reconnected, job.model, job.id).assert_one_version()
        assert answers(reconnected, version) == before
