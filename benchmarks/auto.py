"""The default model on real tables, beside AutoGluon, CatBoost and LightGBM with their defaults.

Each side gets one thread, and is timed in CPU seconds. Ours include the job and its report.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import pandas as pd
import psutil
from sklearn.metrics import log_loss

from benchmarks.harness import ROOT, Comparison, oddsmith, peer_python
from benchmarks.quality_tables import SET_ASIDE, TARGET, TUNED_ON, Task
from tests.support.frames import records
from tests.support.server import Server

CATBOOST = "catboost==1.2.10"
_PINS = ("autogluon.tabular==1.6.3", CATBOOST, "lightgbm==4.7.0", "xgboost-cpu==3.2.0")
#: The peers take a quarter of an hour, so their results are kept. Delete this to run them again.
_KEPT = ROOT / ".venvs" / "default_models"


class Result(NamedTuple):
    loss: float
    seconds: float


class Contest(NamedTuple):
    """`less_loss` and `less_time` are the targets for the geometric means of the ratios."""

    label: str
    algorithm: dict[str, str]
    peer: str
    less_loss: float
    less_time: float


DEFAULT = Contest("auto", {"name": "auto"}, "AutoGluon", 1 / 0.98, 5)
OTHERS = (
    Contest("gradient_boosting", {"name": "gradient_boosting"}, "CatBoost", 1, 5),
    Contest("auto, quick", {"name": "auto", "effort": "quick"}, "LightGBM", 1, 0),
)


def run(quick: bool) -> Iterator[Comparison]:
    sets = {"tuned on": TUNED_ON[:1]} if quick else {"set aside": SET_ASIDE, "tuned on": TUNED_ON}
    with oddsmith(job_threads=1) as server:
        server.api.train("example-iris", "Species")  # Waits for the worker to start.
        for name, tasks in sets.items():
            for contest in (DEFAULT, *OTHERS):
                yield from compare(server, contest, name, tasks)


def compare(
    server: Server, contest: Contest, name: str, tasks: Sequence[Task]
) -> Iterator[Comparison]:
    peer = contest.peer
    ours = [our_result(server, task, contest.algorithm) for task in tasks]
    theirs = [their_result(peer, task) for task in tasks]
    work = f"{contest.label}, {len(tasks)} tables {name}"
    own, other = (Result(*map(geometric_mean, zip(*side, strict=True))) for side in (ours, theirs))
    yield Comparison(work, own.loss, peer, other.loss, "log loss", contest.less_loss)
    yield Comparison(work, own.seconds, peer, other.seconds, "CPU s", contest.less_time)
    if contest is DEFAULT:
        for task, own, other in zip(tasks, ours, theirs, strict=True):
            yield Comparison(task.name, own.loss, peer, other.loss, "log loss", 1 / 1.15)
            yield Comparison(task.name, own.seconds, peer, other.seconds, "CPU s", 1)


def our_result(server: Server, task: Task, algorithm: dict[str, str]) -> Result:
    api, (train, test) = server.api, task.split()
    dataset, before = api.upload(train), _cpu_seconds(server)
    version = api.train(
        dataset, TARGET, algorithm, types=dict.fromkeys(task.categories, "category")
    )
    seconds = _cpu_seconds(server) - before
    answers = api.predict(version, records(test.drop(columns=TARGET)))["predictions"]
    probabilities = pd.DataFrame([each["probabilities"] for each in answers]).sort_index(axis=1)
    return Result(log_loss(test[TARGET], probabilities, labels=list(probabilities)), seconds)


def their_result(peer: str, task: Task) -> Result:
    kept = _KEPT / f"{task.name}.{peer}.json"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("train.csv", "test.csv")]
            for file, frame in zip(files, task.split(), strict=True):
                frame.to_csv(file, index=False)
            script = ROOT / "benchmarks" / "peers" / "default_models.py"
            one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            command = [peer_python(*_PINS), script, peer, *files]
            printed = subprocess.check_output(command, env=one_thread)
        _KEPT.mkdir(exist_ok=True)
        kept.write_bytes(printed)
    return Result(**json.loads(kept.read_text()))


def _cpu_seconds(server: Server) -> float:
    """Of all its processes, with the children that have ended."""
    time.sleep(0.5)  # A job's process may be ending.
    processes = psutil.Process(server.process.pid).children(recursive=True)
    return sum(sum(process.cpu_times()[:4]) for process in processes)
