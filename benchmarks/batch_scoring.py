"""A stored dataset to a scored CSV file, beside a script with Polars and ONNX Runtime.

Oddsmith's time runs from POST /batches to the download's last byte in a new file. The script reads
the same rows from a local Parquet file. Both may use every core. The script works in single
precision, so its file has about half the digits.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.harness import AUTHORIZED, Comparison, best_seconds, oddsmith
from benchmarks.served_models import PEERS, make_table, onnx_python, train_everywhere
from tests.support.postgres import postgres_database
from tests.support.server import Server, checked


class Case(NamedTuple):
    rows: int
    repeats: int = 5
    target: float = 1


CASES = {
    "numbers-logistic": Case(1_000_000),
    "numbers-random_forest": Case(1_000_000, repeats=2, target=2),
    "mixed-logistic": Case(1_000_000, repeats=3),
    "wide-logistic": Case(100_000),
    "classes-logistic": Case(200_000),
}


def run(quick: bool) -> Iterator[Comparison]:
    with oddsmith() as server:
        yield from _compare(server, dict.fromkeys(CASES, Case(5000, 1)) if quick else CASES)
    if not quick:
        with postgres_database() as url, oddsmith(database_url=url) as server:
            yield from _compare(server, {"numbers-logistic": Case(1_000_000)}, ", PostgreSQL")


def _compare(server: Server, cases: Mapping[str, Case], note: str = "") -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, scored = folder / "rows.parquet", folder / "scored.csv"
        train_everywhere(server.api, folder, list(cases), 10_000)
        for model, (rows, repeats, target) in cases.items():
            make_table(model.split("-")[0], rows, seed=1).drop("label").write_parquet(source)
            score = partial(_score, server, model, server.api.upload(source), scored)
            times = []
            for _ in range(repeats):
                scored.unlink(missing_ok=True)
                times.append(best_seconds(score, 1))
            ours = pl.read_csv(scored).drop("warnings")
            script = [onnx_python(), PEERS / "score_file.py", folder / f"{model}.onnx"]
            seconds = float(subprocess.check_output([*script, source, scored, str(repeats)]))
            theirs = pl.read_csv(scored)
            assert (ours.columns, len(ours), len(theirs)) == (theirs.columns, rows, rows)
            work = f"{model.replace('-', ', ')}, {rows:,} rows to a scored file{note}"
            yield Comparison(work, min(times), "Polars + ONNX Runtime", seconds, target=target)


def _score(server: Server, model: str, dataset: str, target: Path) -> None:
    request = {"model": model, "dataset": dataset}
    job = checked(server.api.post("/batches", params={"wait": 120}, json=request))
    # httpx would take twice the processor time to receive the file, out of the server's share.
    with closing(HTTPConnection("127.0.0.1", server.port)) as client, target.open("wb") as file:
        client.request("GET", job["result"]["file"], headers=AUTHORIZED)
        shutil.copyfileobj(client.getresponse(), file, 2**18)
