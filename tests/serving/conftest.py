import numpy as np
import pytest

from app.scoring.predictor import Predictor
from app.scoring.records import Version
from models.base.model import Model
from models.catalog import FAMILIES
from models.data.encoder import Encoder
from models.data.table import Table
from models.family import Context, Sample
from tests.support.loans import loans, train


@pytest.fixture(scope="session")
def credit(api):
    return train(api, loans(), "default")


@pytest.fixture(scope="session")
def numeric(api):
    """A forest of three classes on numbers alone."""
    frame = loans().assign(band=lambda f: (f.balance // 900).astype(int))
    forest = {"name": "random_forest", "n_estimators": 10}
    return train(api, frame[["balance", "income", "band"]], "band", forest)


@pytest.fixture(scope="session")
def regression(api):
    return train(api, loans(), "balance", "tree", task="regression")


@pytest.fixture(scope="session")
def mail(api):
    """Two text columns beside a number."""
    rows = [
        {"subject": f"{word} now {n}", "body": f"about {word} {n % 7}", "size": n, "label": label}
        for n in range(40)
        for word, label in (("prize money", "spam"), ("team lunch", "ham"))
    ]
    types = {"subject": "text", "body": "text"}
    return train(api, rows, "label", "naive_bayes", types=types, features=[*types, "size"])


@pytest.fixture(scope="session")
def predictor():
    """In this process: two classes, from a number `n` and a category `c`."""
    table = Table.from_cells({"n": [1, 2, 3, 4], "c": ["a", "b", "b", "a"]})
    encoder, classes = Encoder.learn(table), ("no", "yes")
    sample = Sample(encoder.encode(table), np.array([0, 1, 0, 1]), classes, 1)
    scorer = FAMILIES["naive_bayes"]().learn(sample, Context()).scorer
    return Predictor(Version("m", 1, "", 0.5, {}), Model(encoder, scorer, classes, 1))
