"""Real trainings of two sizes, and what should be true once they end."""

import uuid
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import psutil

from app.core.runtime import Runtime
from app.core.settings import Settings
from tests.support.processes import freeze_next_job
from tests.support.server import Api, checked

SMALL = {"dataset": "example-iris", "target": "Species", "algorithm": {"name": "lda"}}


@cache
def table(rows=20_000, noise=0.01):
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(rows, 8)).round(3)
    frame = pd.DataFrame(numbers).add_prefix("x")
    frame["y"] = np.where(numbers[:, 0] + noise * generator.normal(size=rows) > 0, "yes", "no")
    return frame


def large(api):
    """Large by its estimate, yet quick, because one split explains nearly every row."""
    forest = {"name": "random_forest", "n_estimators": 300, "max_features": "all"}
    return {"dataset": api.upload(table()), "target": "y", "algorithm": forest}


def doomed(api):
    """Only reading the rows shows that a weight is negative."""
    rows = [{"x": n % 7, "w": -1 if n == 5 else 1, "y": "ab"[n % 2]} for n in range(40)]
    request = {"positive_class": "a", "target": "y", "weights": "w"}
    return {**SMALL, **request, "dataset": api.upload(rows)}


def new_name():
    return f"m{uuid.uuid4().hex[:12]}"


@dataclass
class Job:
    api: Api
    model: str
    id: str
    #: Processes that are not its next one. An earlier job's may outlast that job by a moment.
    other_pids: set[int] = field(default_factory=set)

    @classmethod
    def start(cls, api, request, model=None):
        model, pids = model or new_name(), set(psutil.pids())
        job = checked(api.post(f"/models/{model}/versions", json=request))
        return cls(api, model, job["id"], pids)

    def freeze(self, command):
        """Stop its next process under that server or worker, and return the process."""
        process = freeze_next_job(command, besides=self.other_pids)
        self.other_pids.add(process.pid)
        return process

    def read(self, **params):
        return self.api.read(f"/jobs/{self.id}", **params)

    def end(self):
        return self.read(wait=120)

    def cancel(self):
        return self.api.post(f"/jobs/{self.id}/cancel")

    def versions(self):
        reply = self.api.get(f"/models/{self.model}/versions")
        return [] if reply.status_code == 404 else [v["version"] for v in checked(reply)["items"]]

    def assert_one_version(self):
        job = self.end()
        assert job["status"] == "succeeded", job
        assert self.versions() == [job["result"]["version"]] == [1]


def answers(api, version):
    """What a version says of its own example."""
    return api.predict(version, **api.read(version)["example"])["predictions"]


def runtime_of(storage):
    return Runtime(Settings(**{"database_url": None, **storage}))
