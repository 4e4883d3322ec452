"""Fits a peer with its defaults on one thread: `default_models.py PEER TRAIN.csv TEST.csv`.

Prints the test log loss and the CPU seconds of the fit as JSON. The labels are in `target`.
AutoGluon reads dates and text itself, and the boosting libraries get them as categories.
"""

import json
import os
import sys
import tempfile
import time

import pandas as pd
from sklearn.metrics import log_loss


def cpu_seconds():
    return sum(os.times()[:4])


def timed(fit):
    start = cpu_seconds()
    fit()
    return cpu_seconds() - start


def autogluon(X, y, fresh):
    """The default preset, less its neural networks, for at most 90 seconds."""
    time.time = time.process_time  # Its limit then counts CPU time, which a busy machine spares.
    import catboost, lightgbm, xgboost  # noqa: E401, F401, I001 - loading them is not fitting
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "target",
            eval_metric="log_loss",
            path=folder,
            verbosity=0,
            learner_kwargs={"label_count_threshold": 1},
        )
        settings = {"excluded_model_types": ["NN_TORCH", "FASTAI"], "num_cpus": 1, "time_limit": 90}
        seconds = timed(lambda: predictor.fit(X.assign(target=y), **settings))
        return predictor.predict_proba(fresh)[sorted(set(y))].to_numpy(), seconds


def catboost(X, y, fresh):
    from catboost import CatBoostClassifier

    words = list(X.select_dtypes(exclude=["number", "bool"]))
    X, fresh = (rows.fillna(dict.fromkeys(words, "")) for rows in (X, fresh))
    model = CatBoostClassifier(
        cat_features=words, thread_count=1, verbose=False, allow_writing_files=False
    )
    seconds = timed(lambda: model.fit(X, y))
    return model.predict_proba(fresh), seconds


def lightgbm(X, y, fresh):
    from lightgbm import LGBMClassifier

    words = X.select_dtypes(exclude=["number", "bool"])
    levels = {name: pd.CategoricalDtype(words[name].dropna().unique()) for name in words}
    model = LGBMClassifier(n_jobs=1, verbose=-1)
    seconds = timed(lambda: model.fit(X.astype(levels), y))
    return model.predict_proba(fresh.astype(levels)), seconds


if __name__ == "__main__":
    peer = {"AutoGluon": autogluon, "CatBoost": catboost, "LightGBM": lightgbm}[sys.argv[1]]
    train, test = (pd.read_csv(path) for path in sys.argv[2:4])
    labels, truth = train.pop("target"), test.pop("target")
    probabilities, seconds = peer(train, labels, test)
    loss = log_loss(truth, probabilities, labels=sorted(set(labels)))
    print(json.dumps({"loss": loss, "seconds": seconds}))
