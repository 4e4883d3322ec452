"""A small made-up table of loans, and a model of it that scikit-learn can vouch for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

FEATURES = ["balance", "income", "student"]
ROW = {"balance": 1500, "income": 40000, "student": "Yes"}


def loans(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "balance": random.uniform(0, 2500, rows).round(2),
            "income": random.uniform(10_000, 70_000, rows).round(),
            "student": random.choice(["No", "Yes"], rows),
        }
    )
    log_odds = (frame.balance - 1500) / 400 - (frame.student == "Yes")
    return frame.assign(default=np.where(random.logistic(size=rows) < log_odds, "Yes", "No"))


def expected_risk(frame):
    """The chance of default by maximum likelihood on `loans()`."""

    def design(rows):
        return np.column_stack([rows.balance / 1e3, rows.income / 1e4, rows.student == "Yes"])

    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-13)
    return fit.fit(design(loans()), loans().default).predict_proba(design(frame))[:, 1]


def risks(reply, label="Yes"):
    return [prediction["probabilities"][label] for prediction in reply["predictions"]]


@dataclass(frozen=True)
class Trained:
    """`path` is the version's, under /api/v1."""

    path: str

    @property
    def name(self):
        return self.path.split("/")[2]


def train(api, frame, target, algorithm="logistic", **request):
    dataset = api.upload(frame)
    return Trained(api.train(dataset, target, algorithm, evaluation={"method": "none"}, **request))
