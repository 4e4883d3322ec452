"""Fills a database through a real server, and records what that server then answers.

The answers hold their own requests, so this file may change without touching older releases.
"""

import json
import lzma
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from models.catalog import FAMILIES
from tests.support.loans import loans
from tests.support.needs import ROOT
from tests.support.server import ODDSMITH, Server, checked, environment, eventually

MAX_BYTES = 1_000_000
#: Days. After ten years, the logged row of a stored release has rightly expired.
LONGEST_LOG = 3660
FEW = {"n_estimators": 5}
OPTIONS = {
    "random_forest": FEW,
    "bagging": FEW,
    "adaboost": FEW,
    "gradient_boosting": FEW,
    "voting": {"estimators": [{"name": "lda"}, {"name": "tree", "max_depth": 2}]},
    "auto": {"candidates": [{"name": "logistic"}, {"name": "naive_bayes"}]},
}
PLAIN = {
    "target": "default",
    "positive_class": "Yes",
    "features": ["balance", "income", "student", "region"],
}
TEXT = {**PLAIN, "features": ["balance", "note"], "types": {"note": "text"}}
CLASSES = {"target": "band", "features": ["balance", "income", "student"]}
DERIVED = {**TEXT, "features": [*PLAIN["features"], "note", "opened", "branch"]}
BENT = {"name": "logistic", "splines": ["balance"], "interactions": [["income", "student"]]}
#: The default request's model, which is also kept as an exported file.
EXPORTED = "default"
#: Each model's algorithm, and the rest of its training request.
MODELS = {
    **{name: ({"name": name, **OPTIONS.get(name, {})}, PLAIN) for name in FAMILIES},
    EXPORTED: ("auto", {**PLAIN, "target": "patchy", "features": DERIVED["features"]}),
    "derived": ({"name": "gradient_boosting", **FEW}, {**DERIVED, "monotone": {"balance": 1}}),
    "splines": (BENT, {**PLAIN, "by": ["region"]}),
    "boosted-bayes": ({"name": "adaboost", "estimator": {"name": "naive_bayes"}, **FEW}, PLAIN),
    "text-logistic": ("logistic", TEXT),
    "text-bayes": ("naive_bayes", TEXT),
    "sigmoid": ("naive_bayes", {**PLAIN, "calibration": "sigmoid"}),
    "isotonic": ("lda", {**PLAIN, "calibration": "isotonic", "threshold": {"rule": "youden"}}),
    "bagged-lda": ({"name": "bagging", "estimator": {"name": "lda"}, **FEW}, PLAIN),
    "hard-vote": ({"name": "random_forest", "vote": "hard", **FEW}, PLAIN),
    "classes-logistic": ("logistic", CLASSES),
    "classes-boosting": ({"name": "gradient_boosting", **FEW}, CLASSES),
    "regression": (
        {"name": "random_forest", **FEW},
        {"target": "balance", "task": "regression", "features": ["income", "default", "region"]},
    ),
}
ODD_ROW = {
    "balance": None,
    "income": "9e5",
    "student": "NA",
    "region": "abroad",
    "note": "unheard words",
    "default": "No",
    "opened": "1 Mar 2031",
    "branch": "new",
}


def table(rows, seed):
    """Numbers, categories, text, dates and missing cells, with three targets."""
    frame, random = loans(rows, seed), np.random.default_rng(seed + 100)
    words = {"Yes": ["late", "overdue", "payment"], "No": ["paid", "café", "payment", "late"]}
    return frame.assign(
        income=frame.income.mask(random.random(rows) < 0.1),
        region=random.choice(["east", "north", "west", None], rows),
        note=[" ".join(random.choice(words[label], 5)) for label in frame.default],
        band=np.digitize(frame.balance + random.normal(0, 500, rows), [800, 1600]),
        patchy=np.where((frame.balance > 1200) ^ (frame.student == "Yes"), "Yes", "No"),
        opened=(np.datetime64("2024-01-01") + random.integers(700, size=rows)).astype(str),
        branch=[f"b{number}" for number in random.integers(70, size=rows)],
    )


def every_stored_form(rows=5000):
    """Numbers of each packed width, and texts that repeat or do not."""
    random = np.random.default_rng(0)
    numbers = {f"below {10**n}": random.integers(10**n, size=rows) / 100 for n in (2, 4, 8)}
    texts = {"few": random.choice(["a", "b", None], rows), "all": [f"n{n}" for n in range(rows)]}
    return pd.DataFrame({**numbers, "long": random.normal(size=rows), **texts})


def fill(api):
    """Returns the requests that read it all back, and one that evaluates on training rows."""
    training, later = table(120, seed=0), table(60, seed=1)
    dataset, later_dataset = api.upload(training, name="loans"), api.upload(later, name="later")
    versions = [
        api.train(dataset, algorithm=algorithm, model=name, **request)
        for name, (algorithm, request) in MODELS.items()
    ]
    run_job(api, "/models/logistic/versions", {"from_version": 1, "threshold": 0.2})
    move = {"version": 2, "note": "Catch more defaults."}
    checked(api.put("/models/logistic/aliases/production", json=move))
    candidates = [{"model": "logistic"}, {"model": "tree"}]
    evaluation = run_job(api, "/evaluations", {"dataset": later_dataset, "candidates": candidates})
    scoring = {"model": "logistic", "dataset": later_dataset, "keep": ["note"]}
    batch = run_job(api, "/batches", scoring)

    versions.append(import_booster(api, training))

    rows = [*json.loads(later.head(8).to_json(orient="records")), ODD_ROW]
    requests = [
        {"path": f"/datasets/{dataset}"},
        {"path": f"/datasets/{dataset}/rows?limit=120"},
        {"path": f"/datasets/{api.upload(every_stored_form())}/rows?offset=4950"},
        {"path": "/models/logistic/history"},
        {"path": "/models/logistic/versions/1/report?threshold=0.3"},
        {"path": "/models/logistic/predict", "body": {"rows": rows, "explain": True}},
        {"path": f"/evaluations/{evaluation}"},
        {"path": f"/jobs/{evaluation}"},
        {"path": f"/batches/{batch}/file?format=json"},
        *watch(api, later),
    ]
    for path in versions:
        requests += [{"path": f"{path}{part}"} for part in ("", "/report", "/summary")]
        requests.append({"path": f"{path}/predict", "body": {"rows": rows}})
    seen = {"dataset": api.upload(training.tail(50), name="seen"), "candidates": candidates}
    return {
        "exchanges": [{**request, "reply": ask(api, request)} for request in requests],
        "versions": versions,
        "evaluation_on_training_rows": seen,
        "dataset": dataset,
    }


def import_booster(api, training):
    data = lightgbm.Dataset(training[["balance", "income"]], training.default == "Yes")
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, 5)
    path, query = "/models/imported/imports", {"classes": ["No", "Yes"], "wait": 120}
    checked(api.post(path, params=query, content=booster.model_to_string()))
    return "/models/imported/versions/1"


def watch(api, live):
    """A gate, a canary and a log with outcomes. Returns the requests that read them back."""
    alias = "/models/logistic/aliases/trial"
    checked(api.put(alias, json={"version": 1, "canary": {"version": 2, "share": 0.1}}))
    checked(api.put(f"{alias}/gate", json={"min": {"auc": 0.6}}))
    checked(api.put("/models/lda/logging", json={"id_column": "loan", "keep_days": LONGEST_LOG}))
    named = live.assign(loan=range(len(live)))
    checked(api.post("/models/lda/predict", content=named.to_csv(index=False)))
    checked(
        api.post("/models/lda/outcomes", content=named[["loan", "default"]].to_csv(index=False))
    )
    eventually(lambda: [v for v in api.read("/models/lda/monitor")["versions"] if v["labelled"]])
    return [{"path": path} for path in (alias, f"{alias}/gate", "/models/lda/logging/rows?id=7")]


def run_job(api, path, body):
    job = checked(api.post(path, params={"wait": 120}, json=body))
    assert job["status"] == "succeeded", job
    return job["id"]


def ask(api, request):
    method = "POST" if "body" in request else "GET"
    return checked(api.request(method, request["path"], json=request.get("body")))


def create_key(data_dir):
    command = [ODDSMITH, "keys", "create", "--role", "admin", "--name", "fixture"]
    return subprocess.check_output(command, env=environment({"data_dir": data_dir}), text=True)


def record(data_dir):
    key = create_key(data_dir).strip()
    with Server(data_dir=data_dir) as server:
        server.api.headers["Authorization"] = f"Bearer {key}"
        answers = fill(server.api)
        export = server.api.get(f"/models/{EXPORTED}/versions/1/export").raise_for_status()
        (data_dir / "export").write_bytes(export.content)
        server.process.terminate()
        server.process.wait()
    with Server("--no-worker", data_dir=data_dir) as server:
        server.api.headers["Authorization"] = f"Bearer {key}"
        request = {"dataset": answers["dataset"], "algorithm": {"name": "lda"}, **PLAIN}
        queued = checked(server.api.post("/models/queued/versions", json=request))
    return {"key": key, "queued_job": queued["id"], **answers}


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        answers = record(scratch)
        with closing(sqlite3.connect(scratch / "oddsmith.db")) as database:
            database.execute("VACUUM INTO ?", [str(scratch / "copy.db")])
        files = {
            "oddsmith.db.xz": (scratch / "copy.db").read_bytes(),
            "export.oddsmith.xz": (scratch / "export").read_bytes(),
            "answers.json.xz": json.dumps(answers, indent=1).encode(),
        }
    for place in (name, str(ROOT), sys.prefix, sys.base_prefix):
        assert all(f"{place}/".encode() not in content for content in files.values()), place
    packed = {file: lzma.compress(content) for file, content in files.items()}
    size = sum(map(len, packed.values()))
    assert size < MAX_BYTES, f"{size:,} bytes are too many to commit"
    folder = Path(__file__).with_name(version("oddsmith"))
    folder.mkdir(exist_ok=True)
    for file, content in packed.items():
        (folder / file).write_bytes(content)
    print(f"Wrote {size:,} bytes to {folder.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
