"""The default model over HTTP, beside FastAPI with CatBoost's default model."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.auto import CATBOOST
from benchmarks.harness import AUTHORIZED, Comparison, oddsmith, peer_python
from benchmarks.http_serving import BODIES, in_turns, json_of, requests_of
from benchmarks.load import SERVER_CORE, Traffic, move_to_core, on_core
from benchmarks.peer_servers import UVICORN_FLAGS, peer_server
from benchmarks.served_models import ONNX_RUNTIME, WEB, make_table
from tests.support.processes import descendants


def run(quick: bool) -> Iterator[Comparison]:
    python = str(peer_python(CATBOOST, ONNX_RUNTIME, *WEB))
    command = [python, "-m", "uvicorn", "catboost_service:app", *UVICORN_FLAGS]
    with tempfile.TemporaryDirectory() as folder, oddsmith() as server:
        table = Path(folder, "numbers.csv")
        make_table("numbers", 1000 if quick else 10_000, seed=0).write_csv(table)
        server.api.train(server.api.upload(table), "label", model="default")
        move_to_core(descendants(server), SERVER_CORE)
        with on_core(SERVER_CORE), peer_server(Path(folder), "/", command) as peer:
            for rows in BODIES:
                bodies = [json_of(rows=frame.to_dicts()) for frame in requests_of("numbers", rows)]
                own = Traffic(f"{server.api.url}/api/v1/models/default/predict", bodies, AUTHORIZED)
                loads = in_turns(1 if quick else 3, rows, own, Traffic(f"{peer}/predict", bodies))
                ours, theirs = (load.per_second for load in loads)
                work = f"numbers, auto, {rows:,} JSON row{'s' * (rows > 1)}"
                yield Comparison(work, ours, "FastAPI + CatBoost", theirs, "req/s", 2, True)
