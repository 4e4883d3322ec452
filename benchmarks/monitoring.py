"""What watching a model costs its predictions, and how soon and how fast the monitor answers.

The long log is written with the product's own code, but not over HTTP, and spans 30 days.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import polars as pl

from app.core.runtime import Runtime
from app.core.settings import MIB, Settings
from app.monitoring import segments
from app.monitoring.batches import BatchRecord
from app.monitoring.seen import Seen
from app.serving.cache import find_version, load_predictor
from app.worker.main import SWEEP_SECONDS
from benchmarks.harness import AUTHORIZED, KEY, Comparison, best_seconds, oddsmith, peer_python
from benchmarks.http_serving import CONNECTIONS, HEADLINE, Bench, in_turns, json_of, requests_of
from benchmarks.load import SERVER_CORE, Traffic, measure, move_to_core, on_core
from benchmarks.peer_servers import peer_servers
from benchmarks.served_models import PEERS, make_table, train_everywhere
from tests.support.processes import descendants
from tests.support.server import Api, Server, checked, eventually, free_port

DAYS, BLOCK_ROWS, SECONDS = 30, 50_000, 2
#: The same server, but for the step that counts.
UNCOUNTED = (
    "from app.monitoring.recorder import Recorder; Recorder.record = lambda *_: True;"
    "from app.cli.main import run; run()"
)


def run(quick: bool) -> Iterator[Comparison]:
    yield from predicting(HEADLINE[:1] if quick else HEADLINE, quick)
    yield from long_log(100_000 if quick else 1_000_000, with_peer=not quick)
    if not quick:
        yield from long_log(10_000_000, with_peer=False)


def predicting(models: list[str], quick: bool) -> Iterator[Comparison]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(oddsmith())
        train_everywhere(server.api, folder, models, 1000 if quick else 10_000)
        with on_core(SERVER_CORE):
            peers = stack.enter_context(peer_servers(folder, quick))
            uncounted = _uncounted(server, stack)
        move_to_core(descendants(server), SERVER_CORE)
        bench = Bench(server.api, peers, rounds=1 if quick else 3)
        yield _delay(server.api, uncounted, models[0])
        for model in models:
            for rows in (1, 1000):
                yield from _throughput(bench, uncounted, model, rows)


def _uncounted(server: Server, stack: ExitStack) -> Api:
    api = Api(f"http://127.0.0.1:{(port := free_port())}", KEY)
    settings = {"ODDSMITH_DATA_DIR": str(server.data_dir), "ODDSMITH_API_KEY": KEY}
    command = [sys.executable, "-c", UNCOUNTED, "serve", "--no-worker", "--port", str(port)]
    process = subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.callback(process.terminate)
    eventually(lambda: _answers(api))
    return api


def _answers(api: Api) -> bool:
    with suppress(httpx.TransportError):
        return api.get("/models").is_success
    return False


def _delay(api: Api, other: Api, model: str) -> Comparison:
    """The longest of a few, as another replica sees it."""
    row, delays = requests_of(model, 1)[0].to_dicts(), []

    def counted() -> int:
        return sum(each["rows"] for each in other.read(f"/models/{model}/monitor")["versions"])

    for sent in range(1, 4):
        api.predict(f"/models/{model}", row)
        started = time.perf_counter()
        eventually(lambda sent=sent: counted() == sent)
        delays.append(time.perf_counter() - started)
    return Comparison("From a prediction to the monitor", max(delays), "Bound", 5, target=1)


def _throughput(bench: Bench, uncounted: Api, model: str, rows: int) -> Iterator[Comparison]:
    frames, path = requests_of(model, rows), f"/models/{model}"
    work = f"{model.replace('-', ', ')}, {rows:,} JSON row{'s' * (rows > 1)}"

    def traffic(api: Api, sent: list[pl.DataFrame]) -> Traffic:
        bodies = [json_of(rows=frame.to_dicts()) for frame in sent]
        return Traffic(f"{api.url}/api/v1{path}/predict", bodies, AUTHORIZED)

    def rate(side: Traffic) -> float:
        """Long enough to include the storing, and then left to finish that."""
        load = measure(side, CONNECTIONS[rows], seconds=SECONDS)
        assert not bench.api.read(f"{path}/monitor")["dropped"]
        return load.per_second

    sides = traffic(bench.api, frames), traffic(uncounted, frames)
    on, off = np.median([[rate(side) for side in sides] for _ in range(bench.rounds)], axis=0)
    yield Comparison(f"{work}, counted", on, "Not counted", off, "req/s", 0.9, True)

    rivals = bench.rivals(model, frames, sides[0].bodies)
    theirs = {name: in_turns(1, rows, side)[0].per_second for name, side in rivals.items()}
    fastest = max(theirs, key=theirs.__getitem__)
    checked(bench.api.put(f"{path}/logging", json={"id_column": "id"}))
    named = [frame.with_row_index("id", at * rows) for at, frame in enumerate(frames)]
    logged = rate(traffic(bench.api, named))
    bench.api.delete(f"{path}/logging")
    time.sleep(SWEEP_SECONDS + 1)  # Or giving the space back would slow the next turn.
    yield Comparison(f"{work}, logged", logged, fastest, theirs[fastest], "req/s", 3, True)


def long_log(rows: int, *, with_peer: bool) -> Iterator[Comparison]:
    with oddsmith() as server:
        api, training = server.api, make_table("numbers", 10_000, seed=0)
        api.train(api.upload(training.write_csv()), "label", "logistic", "m")
        checked(api.put("/models/m/logging", json={"id_column": "id"}))
        live = _fill_log(server, rows, keep_inputs=with_peer)
        outcomes = live.select("id", "label").sample(fraction=1, shuffle=True, seed=0)
        checked(api.post("/models/m/outcomes", content=outcomes.write_csv()))

        def monitor() -> None:
            assert api.read("/models/m/monitor")["versions"][0]["labelled"] == rows

        work = f"A monitor by day over {rows:,} labelled rows"
        megabytes, seconds = _peak_growth(server, monitor) / MIB, best_seconds(monitor, 2)
    if with_peer:
        yield Comparison(work, seconds, "NannyML", _nannyml(live), target=10)
    else:
        yield Comparison(work, seconds, "Bound", 5, target=1)
        yield Comparison(f"{work}: memory", megabytes, "Bound", 1024, "MiB", target=1)


def _fill_log(server: Server, rows: int, *, keep_inputs: bool) -> pl.DataFrame:
    """Gives each row's id, time, answer and outcome. The monitor never reads the inputs."""
    runtime, blocks = Runtime(Settings(data_dir=server.data_dir)), []
    with runtime.transaction() as db:
        predictor = load_predictor(runtime, find_version(db, "m", 1))
    random, start = np.random.default_rng(1), time.time_ns() - DAYS * 86_400 * 10**9
    frame = make_table("numbers", BLOCK_ROWS, seed=1)
    matrix = frame.drop("label").to_numpy(order="c")
    for first in range(0, rows, BLOCK_ROWS):
        matrix[:, 0] += random.normal(scale=0.01, size=BLOCK_ROWS)  # So that no score repeats.
        table, ids = predictor.cells.from_matrix(matrix), range(first, first + BLOCK_ROWS)
        scored, at = (
            predictor.score(*predictor.encode(table)),
            start + first * (DAYS * 86_400 * 10**9 // rows),
        )
        with mock.patch("time.time_ns", return_value=at):
            record = BatchRecord(runtime, predictor)
        with mock.patch.object(segments, "_sent", return_value={}):  # It would take 1.6 GB of disk.
            record.add(Seen.of(scored, table, ids), 0)
        record.finish()
        runtime.transact(record.publish)
        answers = {"probability": scored.answers[:, 1], "called": scored.decided}
        block = (frame if keep_inputs else frame.select("label")).with_columns(id=np.array(ids))
        blocks.append(
            block.with_columns(**answers, at=pl.lit(at).cast(pl.Datetime("ns")))
            if keep_inputs
            else block
        )
    return pl.concat(blocks)


def _peak_growth(server: Server, work: Callable[[], None]) -> int:
    """In the memory of all the server's processes."""
    processes = descendants(server)

    def held() -> int:
        return sum(process.memory_info().rss for process in processes if process.is_running())

    before = peak = held()
    (working := threading.Thread(target=work)).start()
    while working.is_alive():
        peak = max(peak, held())
        time.sleep(0.01)
    return peak - before


def _nannyml(live: pl.DataFrame) -> float:
    live = live.with_columns(label=(pl.col("label") == "yes").cast(pl.Int64))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("reference", "live")]
        live.gather_every(100).write_parquet(files[0])
        live.write_parquet(files[1])
        command = [
            peer_python("nannyml==0.13.1", "statsmodels"),
            PEERS / "nannyml_monitor.py",
            *files,
        ]
        quiet = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        return float(subprocess.check_output(command, env=quiet, stderr=subprocess.DEVNULL))
