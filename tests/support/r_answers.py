"""Training R's reference cases through HTTP, and comparing the answers."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.support.frames import records
from tests.support.needs import shared_file


@cache
def data_of(file):
    return pd.read_csv(shared_file(f"data/{file}"))


def variables(case):
    target, features = case["formula"].split(" ~ ")
    return target, features.split(" + ")


def train_case(api, case, algorithm, frame=None, **evaluation):
    """Fit the case's formula on its data file, or on `frame`."""
    target, features = variables(case)
    dataset = api.upload(shared_file(f"data/{case['data_file']}") if frame is None else frame)
    evaluation = evaluation or {"method": "none"}
    return api.train(dataset, target, algorithm, features=features, evaluation=evaluation)


def assert_posteriors(api, version, case, expected):
    rows = data_of(case["data_file"]).iloc[np.array(expected["rows"]) - 1]
    answers = api.predict(version, records(rows))["predictions"]
    got = [[answer["probabilities"][label] for label in expected["classes"]] for answer in answers]
    assert_allclose(got, expected["probabilities"], rtol=1e-8, atol=1e-250)


def assert_confusion(api, version, case, expected, frame=None, **request):
    """The labels that the version gives the case's own rows."""
    frame = data_of(case["data_file"]) if frame is None else frame
    labels = [a["label"] for a in api.predict(version, records(frame), **request)["predictions"]]
    counts = pd.crosstab(frame[variables(case)[0]].to_numpy(), np.array(labels))
    assert counts.to_numpy().tolist() == expected["counts_actual_by_predicted"]


def assert_tables(got, expected):
    """Nested mappings of numbers. R writes the term `student=Yes` as `studentYes`."""
    if not isinstance(expected, dict):
        assert_allclose(got, expected, rtol=1e-8)
        return
    got = {name.replace("=", ""): value for name, value in got.items()}
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert_tables(got[name], value)


def train_on_smarket(api, case, algorithm):
    """Fit the years before 2005, and check the report and the posteriors for 2005."""
    days = data_of("smarket.csv")
    test = {"method": "dataset", "dataset": api.upload(days[days.Year == 2005])}
    version = train_case(api, case, algorithm, days[days.Year < 2005], **test)
    report = api.read(f"{version}/report")
    assert report["confusion"] == case["test_confusion"]["counts_actual_by_predicted"]
    assert_tables(report["metrics"]["auc"], case["test_auc_positive_up"])
    assert_posteriors(api, version, case, case["test_posteriors"])
    return api.read(f"{version}/summary")
