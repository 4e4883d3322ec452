"""Requests a second and p99 over HTTP, beside FastAPI, MLServer and BentoML.

Every server runs on one core and wrk on another. Each peer scores with ONNX Runtime and takes the
form of JSON that suits it. Only Oddsmith checks a key and keeps metrics.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import AUTHORIZED, Comparison, oddsmith
from benchmarks.load import CLIENT_CORE, SERVER_CORE, Load, Traffic, measure, move_to_core, on_core
from benchmarks.peer_servers import Peers, mlserver_python, peer_servers
from benchmarks.served_models import FAMILIES, PEERS, make_table, train_everywhere
from tests.support.processes import descendants
from tests.support.server import Api

HEADLINE = ["numbers-logistic", "numbers-random_forest"]
OTHER_TABLES = [
    *(
        f"{t}-{family}"
        for t in ("wide", "classes", "mixed")
        for family in ("logistic", "random_forest")
    ),
    "text-naive_bayes",
]
#: For each number of rows in a request: how many different bodies, and how many connections.
BODIES = {1: 2000, 1000: 20}
CONNECTIONS = {1: 16, 1000: 4}


def run(quick: bool) -> Iterator[Comparison]:
    models = HEADLINE[:1] if quick else [f"numbers-{family}" for family in FAMILIES] + OTHER_TABLES
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(oddsmith())
        train_everywhere(server.api, folder, models, 1000 if quick else 10_000)
        with on_core(SERVER_CORE):
            peers = stack.enter_context(peer_servers(folder, quick))
        move_to_core(descendants(server), SERVER_CORE)
        bench = Bench(server.api, peers, rounds=1 if quick else 3)
        for rows in BODIES:
            for model in models:
                yield from bench.json_rows(model, rows)
        if not quick:
            yield from map(bench.json_tensors, HEADLINE)
            yield from map(bench.binary_tensors, HEADLINE)


@dataclass(frozen=True)
class Bench:
    api: Api
    peers: Peers
    rounds: int

    def json_rows(self, model: str, rows: int) -> Iterator[Comparison]:
        frames = requests_of(model, rows)
        bodies = [json_of(rows=frame.to_dicts()) for frame in frames]
        rivals = self.rivals(model, frames, bodies)
        peer = max(rivals, key=lambda name: _measure(rivals[name], rows).per_second)
        ours, theirs = in_turns(self.rounds, rows, self._predict(model, bodies), rivals[peer])
        work = f"{model.replace('-', ', ')}, {rows:,} JSON row{'s' * (rows > 1)}"
        yield _rate(work, ours.per_second, peer, theirs.per_second, target=3)
        if rows == 1:
            yield Comparison(f"{work}: p99", ours.p99_ms, peer, theirs.p99_ms, "ms")

    def json_tensors(self, model: str, rows: int = 1000) -> Comparison:
        """The very bodies that MLServer gets."""
        theirs = self._mlserver(model, requests_of(model, rows))
        ours = Traffic(f"{self.api.url}/v2/models/{model}/infer", theirs.bodies, AUTHORIZED)
        our_rate, their_rate = (
            load.per_second for load in in_turns(self.rounds, rows, ours, theirs)
        )
        work = f"{model.replace('-', ', ')}, {rows:,} rows as a JSON tensor"
        return _rate(work, our_rate, "MLServer", their_rate, target=3)

    def binary_tensors(self, model: str, rows: int = 1000) -> Comparison:
        frames = requests_of(model, rows)
        contents = [frame.to_numpy().astype(np.float32).tobytes() for frame in frames]
        tensor = {"name": "numbers", "datatype": "FP32", "shape": frames[0].shape}
        head = json_of(
            inputs=[{**tensor, "parameters": {"binary_data_size": len(contents[0])}}],
            parameters={"binary_data_output": True},
        )
        headers = {**AUTHORIZED, "Inference-Header-Content-Length": str(len(head))}
        url = f"{self.api.url}/v2/models/{model}/infer"
        [ours] = in_turns(
            self.rounds, rows, Traffic(url, [head + part for part in contents], headers)
        )
        arguments = map(str, (self.peers.mlserver_grpc_port, model, rows, self.rounds))
        with on_core(CLIENT_CORE):
            command = [mlserver_python(), PEERS / "mlserver_grpc_load.py", *arguments]
            theirs = {"MLServer, gRPC": float(subprocess.check_output(command))}
        theirs["MLServer, JSON"] = _measure(self._mlserver(model, frames), rows).per_second
        fastest = max(theirs, key=theirs.__getitem__)
        work = f"{model.replace('-', ', ')}, {rows:,} rows as a binary tensor"
        return _rate(work, ours.per_second, fastest, theirs[fastest], target=4)

    def rivals(
        self, model: str, frames: list[pl.DataFrame], bodies: list[bytes]
    ) -> dict[str, Traffic]:
        peers = self.peers
        rivals = {"FastAPI + ONNX Runtime": Traffic(f"{peers.fastapi}/onnx/{model}", bodies)}
        if model.startswith(("text", "mixed")):
            rivals["FastAPI + scikit-learn"] = Traffic(f"{peers.fastapi}/sklearn/{model}", bodies)
        elif peers.bentoml:
            named = [json_of(name=model, rows=frame.to_dicts()) for frame in frames]
            rivals["BentoML"] = Traffic(f"{peers.bentoml}/predict", named)
            rivals["MLServer"] = self._mlserver(model, frames)
        return rivals

    def _mlserver(self, model: str, frames: list[pl.DataFrame]) -> Traffic:
        tensor = {"name": "numbers", "datatype": "FP32", "shape": frames[0].shape}
        bodies = [
            json_of(inputs=[{**tensor, "data": f.to_numpy().ravel().tolist()}]) for f in frames
        ]
        return Traffic(f"{self.peers.mlserver}/v2/models/{model}/infer", bodies)

    def _predict(self, model: str, bodies: list[bytes]) -> Traffic:
        return Traffic(f"{self.api.url}/api/v1/models/{model}/predict", bodies, AUTHORIZED)


def in_turns(turns: int, rows: int, *sides: Traffic) -> list[Load]:
    """Each side's medians over a few turns, so that a noisy second decides nothing."""
    rounds = [[astuple(_measure(side, rows)) for side in sides] for _ in range(turns)]
    return [Load(*figures) for figures in np.median(rounds, axis=0)]


def _measure(traffic: Traffic, rows: int) -> Load:
    return measure(traffic, CONNECTIONS[rows], seconds=1)


def requests_of(model: str, rows: int) -> list[pl.DataFrame]:
    table = make_table(model.split("-")[0], rows * BODIES[rows], seed=1).drop("label")
    return list(table.iter_slices(rows))


def json_of(**fields: Any) -> bytes:
    return json.dumps(fields).encode()


def _rate(work: str, ours: float, peer: str, theirs: float, target: float) -> Comparison:
    return Comparison(work, ours, peer, theirs, "req/s", target, higher_is_better=True)
