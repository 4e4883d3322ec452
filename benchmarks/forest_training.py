"""Training a 100-tree forest on every core beside oneDAL: the fit, the whole job, and memory."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import psutil

from benchmarks.forest_tables import Case, as_frame, time_peers
from benchmarks.harness import Comparison, best_seconds, oddsmith
from models.core import stored
from models.core.jit import load_kernels
from models.families.random_forest import RandomForest
from models.family import Context, Sample
from tests.support.server import Server

CASES = [
    Case(1_000, 10),
    Case(10_000, 50),
    Case(100_000, 20),
    Case(100_000, 20, mixed=True),
    Case(100_000, 20, classes=10),
    Case(20_000, 500),
    Case(1_000_000, 10),
]
#: These are also trained through HTTP, from a stored dataset to a version with its report.
JOBS = [Case(100_000, 20), Case(1_000_000, 10)]
MEGABYTE = 1e6


def run(quick: bool) -> Iterator[Comparison]:
    load_kernels()
    for case in CASES[:2] if quick else CASES:
        yield from _compare(case)


def _compare(case: Case) -> Iterator[Comparison]:
    sample, fresh = case.make()
    context = Context(threads=len(os.sched_getaffinity(0)))
    fits = []
    repeats = 5 if sample.features.values.size < 200_000 else 1
    ours = best_seconds(lambda: fits.append(RandomForest().learn(sample, context)), repeats)
    theirs = time_peers("fit", sample, fresh)
    yield Comparison(f"Fit a forest, {case}", ours, "oneDAL", theirs, target=2.5)
    if case not in JOBS:
        return

    with oddsmith() as server:
        dataset = server.api.upload(_as_parquet(sample))
        server.api.train("example-breast-cancer", "diagnosis", "random_forest")
        train = partial(server.api.train, dataset, "y", "random_forest")
        # Reading the memory takes a good share of a core, so the time is from a run of its own.
        peak = _peak(server, train)
        seconds = best_seconds(train, 1)
    yield Comparison(f"Forest job over HTTP, {case}", seconds, "oneDAL's bare fit", theirs)
    bound = 4 * 4 * sample.features.values.size + 2 * len(stored.dump(fits[0].scorer))
    yield Comparison(
        f"Forest job's peak memory, {case}",
        peak / MEGABYTE,
        "4 x float32 matrix + 2 x model + 200 MB",
        bound / MEGABYTE + 200,
        unit="MB",
        target=1,
    )


def _as_parquet(sample: Sample) -> bytes:
    as_frame(sample).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _peak(server: Server, work: Callable[[], object]) -> int:
    """The most that all the server's processes hold during the work, over what they held before."""
    idle = peak = _memory(server)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while wait([running], timeout=0.1).not_done:
            peak = max(peak, _memory(server))
        running.result()
    return peak - idle


def _memory(server: Server) -> int:
    root, total = psutil.Process(server.process.pid), 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
