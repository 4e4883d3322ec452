"""Scoring a 100-tree forest on one thread, beside the faster of ONNX Runtime and oneDAL.

Each side scores a forest that its own library grew on the same rows, with default options.
"""

from collections.abc import Iterator

from benchmarks.forest_tables import FRESH_ROWS, Case, time_peers
from benchmarks.harness import Comparison, best_seconds
from models.families.random_forest import RandomForest
from models.family import Context

CASES = [
    Case(1_000, 10),
    Case(30_000, 20),
    Case(10_000, 20, mixed=True),
    Case(5_000, 20, classes=10),
    Case(5_000, 500),
]
TARGET = 2.5


def run(quick: bool) -> Iterator[Comparison]:
    for case in CASES[:1] if quick else CASES:
        yield from _compare(case)


def _compare(case: Case) -> Iterator[Comparison]:
    sample, fresh = case.make()
    scorer = RandomForest().learn(sample, Context()).scorer
    scorer.check(fresh, case.classes)
    singles = [fresh.take([row]) for row in range(500)]
    peers = time_peers("score", sample, fresh)
    ours = {
        "one": best_seconds(lambda: list(map(scorer.predict, singles)), 5) / len(singles),
        "all": best_seconds(lambda: scorer.predict(fresh), 5),
    }
    sizes = [("one", "1 row", "µs", 1e6), ("all", f"{FRESH_ROWS:,} rows", "ms", 1e3)]
    for size, rows, unit, scale in sizes:
        theirs, peer = min((seconds[size], name) for name, seconds in peers.items())
        work = f"Score {rows}, forest of {case}"
        yield Comparison(work, ours[size] * scale, peer, theirs * scale, unit, TARGET)
