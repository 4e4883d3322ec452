"""From an upload's first byte to a stored, profiled dataset, beside pandas."""

import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import AUTHORIZED, Comparison, best_seconds, oddsmith, peer_python
from tests.support.server import Server

PEER = "pandas.read_csv + to_parquet"
_PANDAS = """
import sys, time
import pandas, pyarrow.parquet

def seconds():
    start = time.perf_counter()
    pandas.read_csv(sys.argv[1]).to_parquet(sys.argv[1] + ".parquet")
    return time.perf_counter() - start

print(min(seconds() for _ in range(int(sys.argv[2]))))
"""


def run(quick: bool) -> Iterator[Comparison]:
    rows, repeats = (20_000, 1) if quick else (500_000, 5)
    with tempfile.TemporaryDirectory() as folder, oddsmith() as server:
        path = Path(folder) / "table.csv"
        for shape, make in (("mixed", _mixed), ("numbers", _numbers)):
            table = make(rows)
            table.write_csv(path)
            _upload(server, path)
            ours = best_seconds(lambda: _upload(server, path), repeats)
            work = f"Upload {rows:,} x 20 CSV, {shape}"
            yield Comparison(work, ours, PEER, _pandas_seconds(path, repeats), target=1)

        with path.open("ab") as file:
            for seed in range(1, 10):
                _numbers(rows, seed).write_csv(file, include_header=False)
        seconds, peak = _timed_with_peak(server, path)
        work = f"Upload {10 * rows:,} x 20 CSV"
        yield Comparison(work, seconds, "12x the time of a tenth", 12 * ours, target=1)
        bound = 3 * path.stat().st_size / 1e6
        yield Comparison(f"{work}, added memory", peak / 1e6, "3x the file", bound, "MB", target=1)


def _numbers(rows: int, seed: int = 0) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(rows, 20)).round(6))


def _mixed(rows: int) -> pl.DataFrame:
    """Eight measurements, some with gaps, six counts and six categories."""
    random = np.random.default_rng(0)
    levels = pl.Series([f"level {number}" for number in range(40)])
    columns = {f"amount{n}": random.lognormal(6, size=rows).round(2) for n in range(8)}
    columns["amount0"][::50] = np.nan
    columns |= {f"count{n}": random.integers(0, 10 ** (n + 1), rows) for n in range(6)}
    columns |= {f"kind{n}": levels.gather(random.integers(0, 2 + 7 * n, rows)) for n in range(6)}
    return pl.DataFrame(columns, nan_to_null=True)


def _upload(server: Server, path: Path) -> None:
    """The system sends the file, so that the client takes little of the server's cores."""
    headers = AUTHORIZED | {"Content-Length": str(path.stat().st_size)}
    with closing(HTTPConnection("127.0.0.1", server.port)) as client, path.open("rb") as file:
        client.request("POST", "/api/v1/datasets", headers=headers)
        client.sock.sendfile(file)
        response = client.getresponse()
        assert response.status == 201, response.read()
        response.read()


def _pandas_seconds(path: Path, repeats: int) -> float:
    command = [peer_python("pandas", "pyarrow"), "-c", _PANDAS, path, str(repeats)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _timed_with_peak(server: Server, path: Path) -> tuple[float, int]:
    """The upload's time, and how far the memory of all the server's processes rose."""
    root, done = psutil.Process(server.process.pid), threading.Event()
    processes = [root, *root.children(recursive=True)]

    def resident() -> int:
        return sum(process.memory_info().rss for process in processes)

    samples = [resident()]

    def sample() -> None:
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.02):
                samples.append(resident())

    threading.Thread(target=sample, daemon=True).start()
    seconds = best_seconds(lambda: _upload(server, path), 1)
    done.set()
    return seconds, max(samples) - samples[0]
