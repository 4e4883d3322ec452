"""The cost of the machinery around a job: starting up, a tiny job, idling, and scaling out."""

import io
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import polars as pl

from benchmarks.harness import Comparison, best_seconds, oddsmith
from tests.support.postgres import postgres_database
from tests.support.processes import descendants, wait_until_ready
from tests.support.server import Process, Server


def run(quick: bool) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        with oddsmith(data_dir=folder) as first:  # Migrates, and compiles if need be.
            wait_until_ready(first)
        started = time.perf_counter()
        with oddsmith(data_dir=folder) as server:
            yield _within("warm start to /readyz", time.perf_counter() - started, 3)
            yield from _small_jobs(server, "SQLite", quick)
    if not quick:
        with postgres_database() as url, oddsmith(database_url=url) as server:
            yield from _small_jobs(server, "PostgreSQL", quick)
        yield _two_workers()


def _within(work: str, ours: float, bound: float, unit: str = "s") -> Comparison:
    return Comparison(work, ours, "the bound", bound, unit, target=1)


def _small_jobs(server: Server, database: str, quick: bool) -> Iterator[Comparison]:
    wait_until_ready(server)
    for algorithm in ("lda",) if quick else ("logistic", "lda", "random_forest", "auto"):
        times = [_train_seconds(server, "example-iris", "Species", algorithm) for _ in range(5)]
        work = f"iris, {algorithm}, request to finished job, {database}"
        yield _within(work, statistics.median(times), 0.3)
    idle = _idle_percent(server, 2 if quick else 10)
    yield _within(f"idle server and worker, {database}", idle, 3, "% of a core")


def _train_seconds(server: Server, dataset: str, target: str, algorithm: str) -> float:
    return best_seconds(lambda: server.api.train(dataset, target, algorithm), repeats=1)


def _idle_percent(server: Server, seconds: float) -> float:
    time.sleep(1)
    processes = descendants(server)

    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used()
    time.sleep(seconds)
    return 100 * (used() - before) / seconds


def _two_workers() -> Comparison:
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(300_000, 20))
    labels = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + generator.normal(size=len(numbers)) > 0
    file = io.BytesIO()
    pl.DataFrame(numbers).with_columns(y=labels).write_parquet(file)
    with ExitStack() as stack:
        settings = {"database_url": stack.enter_context(postgres_database()), "job_threads": 1}
        server = stack.enter_context(oddsmith("--no-worker", **settings))
        dataset, seconds = server.api.upload(file.getvalue()), []
        for _ in range(2):
            wait_until_ready(stack.enter_context(Process("worker", **settings)))
            seconds.append(best_seconds(partial(server.api.train, dataset, "y", "random_forest")))
    work = "a forest on 300,000 rows, two one-thread workers"
    return Comparison(work, seconds[1], "one worker", seconds[0], target=1.6)
