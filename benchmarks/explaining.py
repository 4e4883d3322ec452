"""Shapley values in CPU time, beside the fastest of XGBoost, shap, shapiq and Woodelf.

Every side explains the same trees, which XGBoost grows. The newest peers need Python 3.12.
"""

import json
import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.forest_tables import Case
from benchmarks.harness import Comparison, peer_python
from models.data.table import Features
from models.trees.nodes import Trees
from models.trees.scoring.scorer import TreeScorer
from tests.support.foreign_trees import tree_from_nodes

MODELS = {"shallow": ("100 trees of depth 6", 5_000), "deep": ("10 trees of depth 30", 2_000)}
_PEERS = ("xgboost-cpu>=3.4", "shap", "shapiq>=1.8", "woodelf-explainer")


def run(quick: bool) -> Iterator[Comparison]:
    sample, fresh = Case(2_000 if quick else 20_000, 20).make()
    for model, (name, many) in MODELS.items():
        # XGBoost reads float32.
        rows = Features.from_numbers(fresh.values[: 200 if quick else many].astype(np.float32))
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "table.npz"
            np.savez(table, values=sample.features.values, target=sample.target, fresh=rows.values)
            peers, left = _time_peers(table, model), dict(np.load(table))
        scorer = _scorer(json.loads(left["model"].tobytes()))
        found = scorer.explain(rows.take(np.arange(50)), np.ones(50, np.int64), sample.classes)
        np.testing.assert_allclose(found.contributions, left["shap"], atol=1e-5)
        sizes = {"one": [rows.take([row]) for row in range(50)], "all": [rows]}
        for size, blocks in sizes.items():
            theirs, peer = min((seconds, peer) for peer, seconds in peers[size].items())
            count, leaves = len(blocks[0]), len(scorer.trees.covers)
            work = f"Explain {count:,} row{'s' * (count > 1)}, {name}, {leaves:,} leaves"
            ours = _seconds_a_row(scorer, blocks)
            yield Comparison(work, ours * 1e6, peer, theirs * 1e6, "µs a row")


def _time_peers(table: Path, model: str) -> Any:
    script = Path(__file__).with_name("peers") / "shapley_values.py"
    command = [peer_python(*_PEERS, python="3.12"), script, table, model]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def _seconds_a_row(scorer: TreeScorer, blocks: list[Features]) -> float:
    def work() -> None:
        for block in blocks:
            scorer.explain(block, np.ones(len(block), np.int64), ("0", "1"))

    times = timeit.repeat(work, timer=time.process_time, number=1, repeat=3)
    return min(times) / sum(map(len, blocks))


def _scorer(model: Any) -> TreeScorer:
    trees = []
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64)
        converted = tree_from_nodes(
            left=np.array(tree["left_children"]),
            right=np.array(tree["right_children"]),
            columns=np.array(tree["split_indices"]),
            thresholds=np.nextafter(conditions, -np.inf),
            missing_left=np.array(tree["default_left"], bool),
            values=conditions[:, None],
            covers=np.array(tree["sum_hessian"]),
        )
        trees.append(converted)
    return TreeScorer(Trees.join(trees), np.zeros(1), "logistic")
