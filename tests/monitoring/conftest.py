import io
import uuid
from dataclasses import dataclass

import polars as pl
import pytest

from tests.support.loans import loans
from tests.support.server import Api, checked


def live_loans(rows=400, seed=1, first_id=0):
    frame = loans(rows, seed)
    return frame.assign(loan=range(first_id, first_id + rows))[["loan", *frame]]


def parquet(frame):
    file = io.BytesIO()
    pl.DataFrame(frame.to_dict("list")).write_parquet(file)
    return file.getvalue()


@dataclass
class Watched:
    """A model, and the steps that its users take."""

    api: Api
    name: str

    @classmethod
    def train(cls, api, frame=None, target="default", algorithm="logistic", **request):
        model = cls(api, f"m{uuid.uuid4().hex[:12]}")
        model.dataset = api.upload(loans() if frame is None else frame)
        api.train(model.dataset, target, algorithm, model.name, **request)
        return model

    @property
    def path(self):
        return f"/models/{self.name}"

    def log(self, **request):
        checked(self.api.put(f"{self.path}/logging", json={"id_column": "loan", **request}))
        return self

    def predict(self, frame, **request):
        rows = frame.drop(columns="default", errors="ignore").to_dict("records")
        return self.api.predict(self.path, rows, **request)

    def label(self, frame):
        content = frame[["loan", "default"]].to_csv(index=False)
        return checked(self.api.post(f"{self.path}/outcomes", content=content))

    def monitor(self, **query):
        return self.api.read(f"{self.path}/monitor", **query)

    def version(self, **query):
        """The figures of the only version with traffic."""
        [version] = self.monitor(**query)["versions"]
        return version


@pytest.fixture
def model(api):
    return Watched.train(api)


@pytest.fixture
def each_model(each_api):
    return Watched.train(each_api)
