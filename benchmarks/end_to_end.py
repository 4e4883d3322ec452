"""Upload, train and report through HTTP, beside a script with pandas and the fastest library."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.datasets import make_classification

from benchmarks.forest_tables import Case, as_frame
from benchmarks.harness import ROOT, Comparison, best_seconds, oddsmith, peer_python
from tests.support.server import Api

SINGLE_MODELS = ("logistic", "lda", "qda", "naive_bayes", "tree")
ENSEMBLES = ("random_forest", "bagging", "gradient_boosting", "adaboost", "voting")
#: Other shapes, on which other boosting libraries may be the fastest.
BOOSTED_CASES = (Case(10_000, 200), Case(20_000, 20, classes=5), Case(100_000, 20, mixed=True))
#: Fewer than the default, which takes scikit-learn minutes.
ADABOOST_ROUNDS = 10
ALLOWANCE_SECONDS = 0.3


def run(quick: bool) -> Iterator[Comparison]:
    rows = 2_000 if quick else 100_000
    values, target = make_classification(rows, 20, n_informative=12, n_redundant=0, random_state=9)
    with tempfile.TemporaryDirectory() as folder, oddsmith() as server:
        file = Path(folder) / "rows.csv"
        pl.DataFrame(values).with_columns(y=target).write_csv(file, float_precision=5)
        server.api.train("example-iris", "Species", "lda")  # Waits for the worker to start.
        for family in SINGLE_MODELS + ENSEMBLES:
            yield _compare(server.api, file, family, Case(rows, 20))
        for case in () if quick else BOOSTED_CASES:
            as_frame(case.make()[0]).write_csv(file, float_precision=5)
            yield _compare(server.api, file, "gradient_boosting", case)


def _compare(api: Api, file: Path, family: str, case: Case) -> Comparison:
    aucs: list[float] = []
    ours = best_seconds(partial(_train_and_report, api, file, family, aucs), 2)
    library, theirs = _fastest_script(file, family)
    work = f"{family}: upload, train and report, {case} (AUC {aucs[0]:.4f})"
    peer = f"pandas and {library} (AUC {theirs['auc']:.4f})"
    if family in ENSEMBLES:
        return Comparison(work, ours, peer, theirs["seconds"])
    bound = theirs["seconds"] + ALLOWANCE_SECONDS
    return Comparison(work, ours, f"{peer}, plus {ALLOWANCE_SECONDS} s", bound, target=1)


def _train_and_report(api: Api, file: Path, family: str, aucs: list[float]) -> None:
    rounds = {"adaboost": ADABOOST_ROUNDS, "gradient_boosting": 100}  # As the peers grow.
    options = {"n_estimators": rounds[family]} if family in rounds else {}
    version = api.train(api.upload(file), "y", {"name": family, **options})
    aucs.append(api.read(f"{version}/report")["metrics"]["auc"])


def _fastest_script(file: Path, family: str) -> tuple[str, dict[str, float]]:
    python = peer_python("scikit-learn-intelex", "lightgbm", "xgboost-cpu", "pandas", "pyarrow")
    script = ROOT / "benchmarks/peers/train_script.py"
    command = [python, script, file, family, str(ADABOOST_ROUNDS)]
    results = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return min(results.items(), key=lambda item: item[1]["seconds"])
