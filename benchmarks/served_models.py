"""The tables and models that the serving benchmarks give to Oddsmith and to its peers alike."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import ROOT, peer_python
from tests.support.server import Api

PEERS = ROOT / "benchmarks" / "peers"
ONNX_RUNTIME = "onnxruntime==1.32.0"
WEB = ("fastapi==0.170.9", "uvicorn[standard]==0.58.0", "orjson==3.13.0")

_VOTERS = [{"name": name} for name in ("logistic", "naive_bayes", "tree")]
#: Each family's options, as in `peers/export_models.py`.
FAMILIES: dict[str, dict[str, Any]] = {
    "logistic": {},
    "lda": {},
    "qda": {},
    "rda": {"lambda": 0, "gamma": 0.1},
    "naive_bayes": {},
    "tree": {},
    "random_forest": {"n_estimators": 100},
    "bagging": {"n_estimators": 10},
    "adaboost": {"n_estimators": 50},
    "gradient_boosting": {"n_estimators": 100, "max_depth": 4},
    "voting": {"estimators": _VOTERS, "vote": "soft"},
}
#: As many levels as each category of the UCI Adult census table has.
_LEVELS = (8, 16, 7, 14, 6, 5, 2, 41)


def onnx_python() -> Path:
    tables = ("scikit-learn==1.9.1", "pandas==3.1.2", "polars==2.2.0")
    return peer_python(ONNX_RUNTIME, "skl2onnx==1.20.0", *WEB, *tables)


def make_table(name: str, rows: int, seed: int) -> pl.DataFrame:
    """`numbers` has 20 columns, `wide` 200, and `classes` 20 classes. `mixed` is shaped like
    Adult, and `text` like short messages.
    """
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 200 if name == "wide" else 20)).round(6)
    is_yes = x[:, 0] + x[:, 1] * x[:, 2] - x[:, 3] / 2 > random.logistic(size=rows) / 2
    columns: dict[str, Any] = {f"x{i}": x[:, i] for i in range(6 if name == "mixed" else len(x.T))}
    if name == "classes":
        likeliest = (2 * x + random.gumbel(size=x.shape)).argmax(axis=1)
        return pl.DataFrame({**columns, "label": [f"class-{n:02}" for n in likeliest]})
    if name == "mixed":
        for position, levels in enumerate(_LEVELS):
            columns[f"c{position}"] = [f"level-{n}" for n in random.integers(levels, size=rows)]
    elif name == "text":
        words = random.zipf(1.2, (rows, 16)) % 8000 + is_yes[:, None]
        columns = {"message": [" ".join(f"Word{n}" for n in message) for message in words]}
    return pl.DataFrame({**columns, "label": np.where(is_yes, "yes", "no")})


def train_everywhere(api: Api, folder: Path, models: Sequence[str], rows: int) -> None:
    """Train each `TABLE-FAMILY` in Oddsmith under that name, and for the peers in the folder."""
    datasets = {}
    for table in {model.split("-")[0] for model in models}:
        make_table(table, rows, seed=0).write_csv(folder / f"{table}.csv")
        datasets[table] = api.upload(folder / f"{table}.csv")
    with subprocess.Popen([onnx_python(), PEERS / "export_models.py", folder, *models]) as export:
        for model in models:
            table, family = model.split("-")
            algorithm = {"name": family, **FAMILIES[family]}
            types = {"message": "text"} if table == "text" else {}
            unevaluated = {"method": "none"}
            api.train(
                datasets[table], "label", algorithm, model, types=types, evaluation=unevaluated
            )
    if export.returncode:
        raise RuntimeError("The peers' models could not be exported.")
