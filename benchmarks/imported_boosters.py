"""Each library's default booster once imported, beside the fastest other way to run that model."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from app.reading.cells import spell
from benchmarks.harness import AUTHORIZED, Comparison, best_seconds, oddsmith, peer_python
from benchmarks.http_serving import BODIES, in_turns, json_of, requests_of
from benchmarks.load import SERVER_CORE, Traffic, move_to_core, on_core
from benchmarks.peer_servers import UVICORN_FLAGS, mlserver_python, peer_server
from benchmarks.served_models import ONNX_RUNTIME, PEERS, WEB, make_table
from models.data.table import Features
from models.foreign.reading import convert
from models.foreign.source import Hints, Limits
from tests.support.processes import descendants
from tests.support.server import free_port

LIBRARIES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
NAMES = [f"x{position}" for position in range(20)]
ROWS = 10_000


def boosters_python() -> Path:
    libraries = ("lightgbm==4.7.0", "xgboost-cpu==3.2.0", "catboost==1.2.10", "scikit-learn==1.9.1")
    runners = (ONNX_RUNTIME, "onnxmltools==1.16.0", "tl2cgen==1.0.0", "treelite==4.1.2")
    return peer_python(*libraries, *runners, *WEB)


def run(quick: bool) -> Iterator[Comparison]:
    libraries = list(LIBRARIES)[: 1 if quick else None]
    with tempfile.TemporaryDirectory() as folder:
        yield from in_process(Path(folder), libraries)
        yield from over_http(Path(folder), libraries, turns=1 if quick else 3)


def in_process(folder: Path, libraries: Sequence[str]) -> Iterator[Comparison]:
    """This also leaves the models in the folder."""
    make_table("numbers", ROWS, seed=0).write_csv(folder / "numbers.csv")
    fresh = Features.from_numbers(make_table("numbers", ROWS, seed=1).drop("label").to_numpy())
    np.save(folder / "fresh.npy", fresh.values)
    command = [boosters_python(), PEERS / "boosters.py", *libraries]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"})
    for library, peers in json.loads(output.splitlines()[-1]).items():
        content = (folder / f"{library}.model").read_bytes()
        scorer = convert(content, Hints(), Limits(len(NAMES), 2), spell).scorer
        ours = best_seconds(lambda scorer=scorer: scorer.predict(fresh), 7)
        peer = min(peers, key=peers.get)
        work = f"{LIBRARIES[library]}, {ROWS:,} rows in process"
        yield Comparison(work, ours * 1e3, peer, peers[peer] * 1e3, "ms")


def over_http(folder: Path, libraries: Sequence[str], turns: int) -> Iterator[Comparison]:
    with ExitStack() as stack:

        def start(ready: str, *command: object) -> str:
            return stack.enter_context(peer_server(folder, ready, list(map(str, command))))

        server = stack.enter_context(oddsmith())
        with on_core(SERVER_CORE):
            uvicorn = (boosters_python(), "-m", "uvicorn", "booster_service:app", *UVICORN_FLAGS)
            fastapi = start("/", *uvicorn)
            script = PEERS / "mlserver_service.py"
            mlserver = start("/v2/health/ready", mlserver_python(), script, "{port}", free_port())
        move_to_core(descendants(server), SERVER_CORE)
        for library in libraries:
            content, name = (folder / f"{library}.model").read_bytes(), LIBRARIES[library]
            options = {"features": NAMES, "classes": ["no", "yes"], "wait": 60}
            route = f"/models/{library}"
            server.api.post(f"{route}/imports", content=content, params=options).raise_for_status()
            for rows in BODIES:
                frames = requests_of("numbers", rows)
                bodies = [json_of(rows=frame.to_dicts()) for frame in frames]
                tensor = {"name": "numbers", "datatype": "FP32", "shape": frames[0].shape}
                flat = [{**tensor, "data": frame.to_numpy().ravel().tolist()} for frame in frames]
                tensors = [json_of(inputs=[each]) for each in flat]
                rivals = {
                    f"FastAPI + {name}": Traffic(f"{fastapi}/library/{library}", bodies),
                    "FastAPI + ONNX Runtime": Traffic(f"{fastapi}/onnx/{library}", bodies),
                    "MLServer": Traffic(f"{mlserver}/v2{route}/infer", tensors),
                }
                ours = Traffic(f"{server.api.url}/api/v1{route}/predict", bodies, AUTHORIZED)
                work = f"{name}, {rows:,} JSON row{'s' * (rows > 1)}"
                yield _beside_fastest(work, rows, turns, ours, rivals)


def _beside_fastest(
    work: str, rows: int, turns: int, ours: Traffic, rivals: dict[str, Traffic]
) -> Comparison:
    peer = max(rivals, key=lambda name: in_turns(1, rows, rivals[name])[0].per_second)
    own, theirs = (load.per_second for load in in_turns(turns, rows, ours, rivals[peer]))
    return Comparison(work, own, peer, theirs, "req/s", target=3, higher_is_better=True)
