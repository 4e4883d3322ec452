"""Replicas and workers that share one database."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.jobs.service import hold_unfinished
from tests.jobs.work import SMALL, Job, large, new_name, runtime_of, table
from tests.support.processes import (
    descendants,
    wait_until_gone,
    wait_until_ready,
    worker_of,
)
from tests.support.server import Api, Process, Server, eventually


@dataclass
class Cluster:
    api: Api
    other_api: Api
    workers: list[Process]
    forest: dict


@pytest.fixture(scope="module")
def cluster(module_storage):
    """Two replicas and two workers, all started at once on an empty database."""
    settings = {"job_threads": 1, "worker_timeout_seconds": 3, **module_storage}
    with ExitStack() as stack:
        replicas = [Server("--no-worker", **settings) for _ in range(2)]
        workers = [Process("worker", **settings) for _ in range(2)]
        for command in (*replicas, *workers):
            stack.callback(command.kill)
        for replica in replicas:
            stack.enter_context(replica)
        for worker in workers:
            wait_until_ready(worker)
        yield Cluster(replicas[0].api, replicas[1].api, workers, large(replicas[0].api))


def count(storage, table_name):
    with runtime_of(storage).transaction() as db:
        return db.scalar(text(f"SELECT count(*) FROM {table_name}"))


def freeze_a_part_each(job, workers):
    """All at once, or a quick worker could finish its part and take the other's too."""
    with ThreadPoolExecutor(len(workers)) as pool:
        return list(pool.map(job.freeze, workers))


def predictions(job):
    rows = table().query("abs(x0) < 0.01").drop(columns="y").to_dict("records")
    return job.api.predict(f"/models/{job.model}/versions/1", rows)["predictions"]


def test_replicas_that_start_together_migrate_once(cluster, module_storage):
    assert count(module_storage, "alembic_version") == 1
    assert count(module_storage, "change_counters") == 2
    assert not any('"level": "error"' in worker.output() for worker in cluster.workers)


def test_concurrent_trainings_get_distinct_numbers_that_any_replica_can_use(cluster):
    model = new_name()

    def train(position):
        first, second = (cluster.api, cluster.other_api)[:: 1 if position % 2 else -1]
        job = Job.start(first, {**SMALL, "seed": position}, model)
        number = Job(second, model, job.id).end()["result"]["version"]
        version = f"/models/{model}/versions/{number}"
        return second.predict(version, **second.read(version)["example"])["version"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(train, range(8))) == list(range(1, 9))


def test_a_frozen_worker_is_replaced_and_changes_nothing_when_it_wakes(cluster, module_storage):
    job = Job.start(cluster.api, cluster.forest)
    frozen, other = cluster.workers
    child, others_child = freeze_a_part_each(job, cluster.workers)
    others_child.resume()
    worker = worker_of(frozen)
    with runtime_of(module_storage).transaction() as db:
        # Frozen with SQLite's one lock in hand, it would stop the other worker too.
        db.execute(text("UPDATE change_counters SET count = count"))
        worker.suspend()
    job.assert_one_version()
    assert "Took over 1 tasks" in other.output()

    child.resume()
    worker.resume()
    wait_until_gone([child])
    eventually(lambda: count(module_storage, "workers") == 2)
    job.assert_one_version()


def test_a_worker_frozen_while_it_holds_a_job_loses_its_lock(cluster, module_storage):
    if "database_url" not in module_storage:
        pytest.skip("nothing can take SQLite's lock from a live process")
    job = Job.start(cluster.api, cluster.forest)
    children = freeze_a_part_each(job, cluster.workers)
    as_a_worker = Runtime(Settings(worker_timeout_seconds=3, **module_storage), runs_jobs=True)
    with pytest.raises(DBAPIError), as_a_worker.transaction() as silent:  # noqa: PT012
        assert hold_unfinished(silent, job.id)
        for child in children:
            child.resume()
        job.assert_one_version()


def test_a_split_job_survives_a_killed_worker_and_equals_one_run_whole(cluster, module_storage):
    request = cluster.forest
    split = Job.start(cluster.api, request)
    children = freeze_a_part_each(split, cluster.workers)
    killed = cluster.workers[0]
    its_processes = descendants(killed)
    killed.process.kill()
    for child in children:
        child.resume()
    wait_until_gone(its_processes)
    split.assert_one_version()
    for part in "01":
        assert f"Started task {part} of training job {split.id}" in cluster.workers[1].output()
    assert count(module_storage, "job_tasks") == 0

    whole = Job.start(cluster.api, request)
    whole.assert_one_version()
    assert predictions(whole) == predictions(split)
    assert whole.read()["result"]["metrics"] == split.read()["result"]["metrics"]


def test_a_worker_asked_to_stop_hands_its_job_back(cluster, module_storage):
    leaving = cluster.workers[1]
    cluster.workers[0].kill()
    eventually(lambda: count(module_storage, "workers") == 1)
    job = Job.start(cluster.api, cluster.forest)
    job.freeze(leaving)
    its_processes = descendants(leaving)
    leaving.process.terminate()
    assert leaving.process.wait(30) == 0
    wait_until_gone(its_processes)
    assert (
        count(module_storage, "workers") == count(module_storage, "job_tasks WHERE starts > 0") == 0
    )
    with Process("worker", "--no-migrate", worker_timeout_seconds=3600, **module_storage):
        job.assert_one_version()


def test_a_job_is_split_when_it_starts_and_ends_before_the_next_starts(cluster, module_storage):
    """The second worker is only a row, which leaves the order of the tasks plain to see."""
    for worker in cluster.workers:
        worker.kill()
    runtime = runtime_of(module_storage)
    with runtime.transaction() as db:
        db.execute(text("DELETE FROM workers"))
    first, second = (Job.start(cluster.api, cluster.forest) for _ in range(2))
    with runtime.transaction() as db:
        db.execute(text("INSERT INTO workers VALUES ('late', 0)"))
    with Process("worker", "--no-migrate", worker_timeout_seconds=3600, **module_storage) as worker:
        first.assert_one_version()
        started = re.findall(
            rf"task (\d) of training job ({first.id}|{second.id})", worker.output()
        )
    assert started[:2] == [(number, first.id) for number in "01"]


def test_the_last_worker_to_die_drops_out_of_the_metrics(cluster):
    for worker in cluster.workers:
        worker.kill()
    eventually(lambda: "oddsmith_workers 0.0" in cluster.api.get(f"{cluster.api.url}/metrics").text)
