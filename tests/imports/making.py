"""An untidy table, and the steps from a fitted model to ours."""

import json
import uuid

import numpy as np
import pandas as pd

from app.reading.cells import spell
from app.scoring.cells import CellReader
from models.artifact import dump_model, load_model
from models.base.model import Model
from models.foreign.reading import convert
from models.foreign.source import Hints, Limits
from tests.support.server import checked

LIMITS = Limits(columns=10_000, classes=1_000)
QUIET_LIGHTGBM = {"n_estimators": 8, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}
QUIET_XGBOOST = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}
QUIET_CATBOOST = {"iterations": 8, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
NUMBERS = ["net income", "debts", "age"]


def loans(rows=600, classes=2, seed=0, towns=8):
    """With gaps, zeros, ties, and levels that differ only in case."""
    random = np.random.default_rng(seed)
    town = random.integers(towns, size=rows)
    frame = pd.DataFrame(
        {
            "net income": random.normal(size=rows) * 1e3,
            "debts": random.integers(-2, 3, rows) / 10,
            "town": pd.Categorical.from_codes(town, [f"t{n:03}" for n in range(towns)]),
            "age": random.integers(18, 80, rows).astype(float),
            "grade": pd.Categorical.from_codes(random.integers(4, size=rows), [*"ABab"]),
        }
    )
    score = frame["net income"] / 1e3 + 2 * (frame.debts == 0) + frame.age / 30
    score += 2 * np.sin(town * 7) + 2 * (frame.grade == "a") + random.normal(size=rows) / 2
    for name in ("net income", "debts", "town"):
        gaps = random.random(rows) < 0.1
        frame.loc[gaps, name], score[gaps] = np.nan, score[gaps] + 1
    return frame, pd.qcut(score, classes, labels=False).to_numpy()


def model_of(content, **hints):
    """After a round trip through storage."""
    content = json.dumps(content) if isinstance(content, dict) else content
    content = content.encode() if isinstance(content, str) else bytes(content)
    converted = convert(content, Hints(**hints), LIMITS, spell)
    classes = tuple(map(str, range(converted.outputs))) if converted.outputs > 1 else ()
    return load_model(dump_model(Model(converted.encoder, converted.scorer, classes, None)))


def features_of(model, frame):
    """Read as a request's rows are."""
    reader = CellReader(model.encoder, {})
    named = frame.rename(
        columns=lambda name: name if name in reader.names else name.replace(" ", "_")
    )
    cells = named.astype(object).where(named.notna(), None)
    return model.encoder.encode(reader.from_columns([cells[n].tolist() for n in reader.names]))


def answers(model, frame):
    return model.scorer.predict(features_of(model, frame))


def assert_same(model, frame, expected, tolerance=1e-12):
    expected = np.reshape(expected, (len(frame), -1))
    ours = answers(model, frame)[:, -expected.shape[1] :]
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance)


def around(frame, column, numbers):
    """Rows whose cell is at each number, and at its neighbours in both precisions."""
    numbers = np.unique(numbers)
    narrow = numbers.astype(np.float32)
    near = [np.nextafter(narrow, np.float32(side)).astype(float) for side in (-np.inf, np.inf)]
    cells = np.concatenate([numbers, narrow, *near, *((narrow + each) / 2 for each in near)])
    cells = np.concatenate([cells, np.nextafter(cells, np.inf), np.nextafter(cells, -np.inf)])
    return frame.sample(len(cells), replace=True, random_state=0).assign(**{column: cells})


def new_name():
    return f"m{uuid.uuid4().hex[:12]}"


def send(api, content, name=None, **params):
    path = f"/models/{name or new_name()}/imports"
    return api.post(path, content=content, params={"wait": 60, **params})


def imported(api, content, name=None, **params):
    """The version's path, and the job's result."""
    result = checked(send(api, content, name, **params))["result"]
    return f"/models/{result['model']}/versions/{result['version']}", result
