"""One-row requests with the socket's fast path on and off, on one server.

The fast path leaves a path with a percent sign to uvicorn, so spelling it that way turns it off.
"""

import json
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import AUTHORIZED, Comparison, oddsmith
from benchmarks.load import SERVER_CORE, Traffic, measure, move_to_core
from benchmarks.served_models import make_table
from tests.support.processes import descendants

#: A hand-written shortcut stays only if it buys this much.
WORTHWHILE = 1.2


def run(quick: bool) -> Iterator[Comparison]:
    rows = make_table("numbers", 2000, seed=1).drop("label").to_dicts()
    bodies = [json.dumps({"rows": [row]}).encode() for row in rows]
    with oddsmith() as server:
        dataset = server.api.upload(make_table("numbers", 10_000, seed=0).write_csv())
        for family in ("logistic", "random_forest"):
            server.api.train(dataset, "label", family, family, evaluation={"method": "none"})
        move_to_core(descendants(server), SERVER_CORE)
        for family in ("logistic", "random_forest"):
            model = f"{server.api.url}/api/v1/models/{family}"
            sides = [
                Traffic(f"{model}/{end}", bodies, AUTHORIZED) for end in ("predict", "%70redict")
            ]
            turns = [
                [measure(s, 16, 1).per_second for s in sides] for _ in range(1 if quick else 3)
            ]
            on, off = map(median, zip(*turns, strict=True))
            work = f"numbers, {family}, 1 JSON row"
            yield Comparison(work, on, "Fast path off", off, "req/s", WORTHWHILE, True)
