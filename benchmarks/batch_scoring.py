"""A stored dataset to a scored CSV file, beside a script with Polars and ONNX Runtime.

Oddsmith's time runs from POST /batches to the download's last byte on disk. The script reads the
same rows from a local Parquet file. Both may use every core.
"""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import Comparison, best_seconds, oddsmith
from benchmarks.served_models import PEERS, make_table, onnx_python, train_everywhere
from tests.support.server import Api, checked

TARGETS = {"numbers-logistic": 1, "numbers-random_forest": 2}


def run(quick: bool) -> Iterator[Comparison]:
    rows, repeats = (20_000, 1) if quick else (1_000_000, 2)
    with tempfile.TemporaryDirectory() as name, oddsmith() as server:
        folder, api = Path(name), server.api
        source, scored = folder / "rows.parquet", folder / "scored.csv"
        train_everywhere(api, folder, list(TARGETS), 1000 if quick else 10_000)
        make_table("numbers", rows, seed=1).drop("label").write_parquet(source)
        dataset = api.upload(source)
        for model, target in TARGETS.items():
            ours = best_seconds(partial(_score, api, model, dataset, scored), repeats)
            assert pl.read_csv(scored).height == rows
            script = [onnx_python(), PEERS / "score_file.py", folder / f"{model}.onnx"]
            theirs = float(subprocess.check_output([*script, source, scored, str(repeats)]))
            work = f"{model.replace('-', ', ')}, {rows:,} rows to a scored file"
            yield Comparison(work, ours, "Polars + ONNX Runtime", theirs, target=target)


def _score(api: Api, model: str, dataset: str, target: Path) -> None:
    request = {"model": model, "dataset": dataset}
    job = checked(api.post("/batches", params={"wait": 120}, json=request))
    with api.stream("GET", f"/batches/{job['id']}/file") as response, target.open("wb") as file:
        file.writelines(response.raise_for_status().iter_raw())
