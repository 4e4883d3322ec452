"""Each hand-written shortcut on and off, on the work that it is there for."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.harness import AUTHORIZED, Comparison, best_seconds, oddsmith
from benchmarks.load import SERVER_CORE, Traffic, measure, move_to_core
from benchmarks.served_models import make_table
from tests.support.processes import descendants
from tests.support.server import Api, Server, checked

#: A shortcut stays only if it buys this much.
WORTHWHILE = 1.2


def run(quick: bool) -> Iterator[Comparison]:
    turns = 1 if quick else 3
    with _server() as usual:
        yield from _packed_numbers(usual, 20_000 if quick else 500_000)
        move_to_core(descendants(usual), SERVER_CORE)
        # The socket path leaves a path with a percent sign to uvicorn.
        on = _traffic(usual, 1)
        off = replace(on, url=on.url.replace("/predict", "/%70redict"))
        yield _rates("Socket path: 1 JSON row", on, off, 16, turns)
        for shortcut in ("JSON scanner", "Reply templates"):
            with _server(without=shortcut) as other:
                move_to_core(descendants(other), SERVER_CORE)
                sides = _traffic(usual, 1000), _traffic(other, 1000)
                yield _rates(f"{shortcut}: 1,000 JSON rows", *sides, 4, turns)


@contextmanager
def _server(without: str = "") -> Iterator[Server]:
    switches = {"PYTHONPATH": str(Path(__file__).with_name("switches")), "SHORTCUT_OFF": without}
    with patch.dict(os.environ, switches), oddsmith() as server:
        dataset = server.api.upload(make_table("numbers", 10_000, seed=0).write_csv())
        server.api.train(dataset, "label", "logistic", "served")
        yield server


def _traffic(server: Server, rows: int) -> Traffic:
    table = make_table("numbers", min(2000 * rows, 20_000), seed=1).drop("label")
    bodies = [json.dumps({"rows": part.to_dicts()}).encode() for part in table.iter_slices(rows)]
    return Traffic(f"{server.api.url}/api/v1/models/served/predict", bodies, AUTHORIZED)


def _rates(work: str, on: Traffic, off: Traffic, connections: int, turns: int) -> Comparison:
    rates = [[measure(side, connections, 1).per_second for side in (on, off)] for _ in range(turns)]
    with_it, without = map(median, zip(*rates, strict=True))
    return Comparison(work, with_it, "Turned off", without, "req/s", WORTHWHILE, True)


def _packed_numbers(usual: Server, rows: int) -> Iterator[Comparison]:
    file = make_table("numbers", rows, seed=2).write_csv().encode()
    with _server(without="Packed numbers") as other:
        on, off = _stored_work(usual.api, file), _stored_work(other.api, file)
    for step in on:
        work = f"Packed numbers: {step} {rows:,} rows"
        yield Comparison(work, on[step], "Turned off", off[step], target=WORTHWHILE)


def _stored_work(api: Api, file: bytes) -> dict[str, float]:
    dataset = api.upload(file)
    batch = {"model": "served", "dataset": dataset}
    return {
        "upload": best_seconds(lambda: api.upload(file)),
        "train logistic on": best_seconds(lambda: api.train(dataset, "label", "logistic")),
        "a batch of": best_seconds(lambda: checked(api.post("/batches?wait=120", json=batch))),
    }
