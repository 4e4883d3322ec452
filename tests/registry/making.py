"""A small model of a test's own."""

import uuid

import numpy as np
import pandas as pd

from tests.support.server import checked


def loans(seed, rows=120):
    random = np.random.default_rng(seed)
    debt, age = random.normal(size=(2, rows))
    late = debt + random.normal(size=rows) > 0.5
    return pd.DataFrame({"debt": debt, "age": age, "late": np.where(late, "yes", "no")})


def shuffled(frame):
    return frame.assign(late=np.random.default_rng(0).permutation(frame.late))


def blurred(frame):
    """It trains a worse model on `debt` and `age`, though one that beats guessing."""
    return frame.assign(age=frame.debt, debt=frame.debt + frame.age)


class Model:
    """A model of a test's own, trained on `debt`."""

    def __init__(self, api):
        self.api, self.name = api, f"m{uuid.uuid4().hex[:12]}"
        self.path, self.dataset = f"/models/{self.name}", api.upload(loans(0))

    def train(self, dataset=None, **request):
        request = {"features": ["debt"], **request}
        return self.api.train(dataset or self.dataset, "late", "logistic", self.name, **request)

    def post(self, **body):
        return self.api.post(f"{self.path}/versions", params={"wait": 120}, json=body)

    def rethreshold(self, threshold=0.2, **more):
        return checked(self.post(from_version=1, threshold=threshold, **more))["result"]

    def point(self, alias, version, **more):
        return self.api.put(f"{self.path}/aliases/{alias}", json={"version": version, **more})

    def gate(self, alias="production", **rules):
        return self.api.put(f"{self.path}/aliases/{alias}/gate", json=rules)

    def verdict(self, version, alias="production", **query):
        return self.api.read(f"{self.path}/aliases/{alias}/verdict", version=version, **query)

    def history(self):
        return self.api.read(f"{self.path}/history")["items"][::-1]

    def served(self):
        return self.api.predict(self.path, [{"debt": 1, "age": 1}])["version"]


def failure(response):
    return response.status_code, response.json()["code"]
