"""Exports, and a table and algorithms that between them use every kind of scorer."""

import uuid

import numpy as np
import pandas as pd

from app.registry.exports.archive import pack, unpack
from tests.support.server import checked

FEW = {"n_estimators": 5}
VARIANTS = {
    "splines": {
        "name": "logistic",
        "splines": ["age", "income"],
        "interactions": [["age", "region"], ["age", "income"]],
    },
    "lda": {"name": "lda"},
    "qda": {"name": "qda"},
    "spikes": {"name": "naive_bayes"},
    "bernoulli": {"name": "naive_bayes", "numbers": "bernoulli"},
    "forest": {"name": "random_forest", "n_estimators": 40},
    "hard forest": {"name": "random_forest", "vote": "hard", **FEW},
    "booster": {"name": "gradient_boosting", "n_estimators": 40},
    "boosted lda": {"name": "adaboost", "estimator": {"name": "lda"}, **FEW},
    "bagged bayes": {"name": "bagging", "estimator": {"name": "naive_bayes"}, **FEW},
    "hard vote": {
        "name": "voting",
        "vote": "hard",
        "estimators": [{"name": "tree"}, {"name": "logistic"}],
    },
}


def customers(rows, classes=2, seed=0, shops=12):
    """`income` has telling gaps and a wild value, `fines` is nearly always 0; `age` is whole."""
    random = np.random.default_rng(seed)
    y = random.integers(0, classes, rows)
    income = np.where(random.random(rows) < 0.05 + 0.2 * y, np.nan, random.normal(y, 1))
    income[0] = 1e7
    regions = np.array(["east", "north", "west", None])
    return pd.DataFrame(
        {
            "age": random.normal(40 + 8 * y, 10).round(),
            "income": income,
            "fines": (np.arange(rows) % 50 == 0) * 35.0,
            "region": regions[np.where(random.random(rows) < 0.3, y, random.integers(0, 4, rows))],
            "shop": [f"s{shop}" for shop in random.integers(0, shops // (1 + y))],
            "y": np.array(["no", "yes", "zzz"])[y],
        }
    )


def import_file(api, file, model=None, **options):
    route = f"/models/{model or f'm{uuid.uuid4().hex[:12]}'}/imports"
    return api.post(route, params={"wait": 60, **options}, content=file)


def imported(api, file, **options):
    """The new version's path."""
    result = checked(import_file(api, file, **options))["result"]
    return f"/models/{result['model']}/versions/{result['version']}"


def repacked(file, **edits):
    """The export with some parts edited, and hashes that match, as a forger would make it."""
    parts = unpack(file)
    return pack(
        parts._replace(**{name: edit(getattr(parts, name)) for name, edit in edits.items()})
    )
