"""Serving beside other work, over a long run, and with a second process."""

import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.harness import AUTHORIZED, Comparison, oddsmith
from benchmarks.load import Traffic, measure
from benchmarks.served_models import make_table
from tests.support.server import Api, Server

PREDICT = "/api/v1/models/forest/predict"


def run(quick: bool) -> Iterator[Comparison]:
    seconds, scale = (1, 100) if quick else (4, 1)
    with oddsmith() as server:
        _train_forest(server.api)
        yield from _beside_other_work(server.api, seconds, scale)
        yield _memory_over_a_long_run(server, 1_000_000 // scale)
        one = measure(_traffic(server.api, 1000, 20), 32, seconds).per_second
    with oddsmith("--processes", "2") as server:
        _train_forest(server.api)
        measure(traffic := _traffic(server.api, 1000, 20), 32, 1)  # Both processes load it.
        two = measure(traffic, 32, seconds).per_second
    work = "random_forest, 1,000 JSON rows, --processes 2"
    yield Comparison(work, two, "one process", one, "req/s", 1.6, higher_is_better=True)


def _csv(rows: int) -> bytes:
    return make_table("numbers", rows, seed=0).write_csv().encode()


def _train_forest(api: Api) -> None:
    api.train(api.upload(_csv(10_000)), "label", "random_forest", "forest")


def _traffic(api: Api, rows: int, bodies: int) -> Traffic:
    frames = make_table("numbers", rows * bodies, seed=1).drop("label").iter_slices(rows)
    encoded = [json.dumps({"rows": frame.to_dicts()}).encode() for frame in frames]
    return Traffic(api.url + PREDICT, encoded, AUTHORIZED)


def _beside_other_work(api: Api, seconds: int, scale: int) -> Iterator[Comparison]:
    """One-row p99 at a moderate rate: two connections, each pausing 5 ms between requests."""
    small, file = _traffic(api, 1, 2000), _csv(500_000 // scale)
    dataset = api.upload(_csv(200_000 // scale))
    table = make_table("numbers", 100_000 // scale, seed=2).drop("label")
    large = json.dumps({"columns": table.columns, "rows": table.rows()}).encode()
    others: dict[str, Callable[[], object]] = {
        "a forest trains": lambda: api.train(dataset, "label", "random_forest"),
        "a 500,000-row file uploads": lambda: api.upload(file),
        "100,000 rows are scored": lambda: api.post(small.url, content=large).raise_for_status(),
    }
    bound = max(5 * measure(small, 2, seconds, pause_ms=5).p99_ms, 10)
    for name, work in others.items():
        stop = threading.Event()
        with ThreadPoolExecutor() as threads:
            working = threads.submit(_repeat, work, stop)
            try:
                busy = measure(small, 2, seconds, pause_ms=5).p99_ms
            finally:
                stop.set()
            working.result()
        yield Comparison(f"1-row p99 while {name}", busy, "5x idle, or 10 ms", bound, "ms", 1)


def _repeat(work: Callable[[], object], stop: threading.Event) -> None:
    while not stop.is_set():
        work()


def _memory_over_a_long_run(server: Server, requests: int) -> Comparison:
    processes, traffic = (
        psutil.Process(server.process.pid).children(),
        _traffic(server.api, 1, 2000),
    )

    def megabytes() -> float:
        return sum(process.memory_info().rss for process in processes) / 1e6

    rate = measure(traffic, 16, 2).per_second
    before, seconds = megabytes(), int(1.1 * requests / rate) + 1
    sent = measure(traffic, 16, seconds).per_second * seconds
    work = f"Memory after {sent:,.0f} more requests"
    return Comparison(work, megabytes(), "before, plus 1%", 1.01 * before, "MB", 1)
