"""Ids that repeat: the default group, and the figure for ids never seen."""

import numpy as np
import pandas as pd
import pytest

from models.training.unseen_ids import id_folds
from tests.support.server import checked
from tests.training.making import rows_of, shifted


def visits(effect, name="patient_id"):
    """Six visits each of 120 patients. Only who the patient is tells the outcome."""
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(120), 6)
    risk = effect * random.normal(size=120)[patients] + random.normal(size=720)
    age = random.uniform(20, 80, 120).round(2)[patients]
    pulse = random.normal(70, 9, 720).round(1)
    return pd.DataFrame({name: patients, "age": age, "pulse": pulse, "died": risk > 0})


def warned(version):
    return {(warning["code"], warning.get("column")) for warning in version["warnings"]}


@pytest.mark.parametrize("chosen", [{}, {"exclude": ["Subject"]}, {"features": ["age", "pulse"]}])
def test_an_id_that_fixes_the_target_is_the_group(api, chosen):
    path = api.train(api.upload(visits(100, "Subject")), "died", "random_forest", **chosen)
    version = api.read(path)
    request = version["request"]
    assert (request["evaluation"]["group"], request["features"]) == ("Subject", ["age", "pulse"])
    assert ("grouped_by_id", "Subject") in warned(version)
    metrics = api.read(f"{path}/report")["metrics"]
    assert metrics["auc"] == pytest.approx(0.5, abs=0.12)
    again = checked(api.post("/models/again/versions", params={"wait": 60}, json=request))
    assert (
        api.read(f"/models/again/versions/{again['result']['version']}/report")["metrics"]
        == metrics
    )


@pytest.mark.parametrize(
    ("effect", "chosen"), [(100, {"features": ["patient_id", "age", "pulse"]}), (1.2, {})]
)
def test_an_id_that_stays_a_feature_gets_a_figure_for_unseen_ids(api, effect, chosen):
    path = api.train(api.upload(visits(effect)), "died", "random_forest", **chosen)
    version, report = api.read(path), api.read(f"{path}/report")
    assert "patient_id" in version["request"]["features"]
    assert ("repeated_ids", "patient_id") in warned(version)
    [unseen] = report["unseen_ids"]
    assert (unseen["column"], unseen["rows"]) == ("patient_id", 720)
    assert report["metrics"]["auc"] > 0.7
    assert unseen["metrics"]["auc"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("tuned", "huge"), [(False, [False] * 4 + [True]), (True, [False])])
def test_a_tuned_model_is_tested_on_fewer_folds_of_ids_and_not_on_the_huge_one(tuned, huge):
    ids = {"agent": np.append(np.zeros(6000, int), 1 + np.arange(4000) // 10)}
    folds = id_folds(rows_of(*shifted(10_000)), ids, seed=0, tuned=tuned)
    assert sorted(len(fold.split.test) >= 6000 for fold in folds) == huge


def test_the_folds_for_unseen_ids_leave_a_holdout_model_alone(api):
    models = [
        api.train(api.upload(visits(1, name)), "died", "logistic", evaluation={"method": "holdout"})
        for name in ("patient_id", "paid")
    ]
    with_id, without = (api.read(f"{model}/report") for model in models)
    assert with_id["metrics"] == without["metrics"]
    assert with_id["unseen_ids"]
    assert not without.get("unseen_ids")


@pytest.mark.parametrize("name", ["subject", "schoolNR", "townid"])
def test_an_id_with_a_letter_in_it_is_no_slip(api, name):
    frame = visits(100, name).astype({name: str}).replace({name: {"7": "7a"}})
    frame["id"] = ["C1001", *range(1002, 1721)]
    request = api.read(api.train(api.upload(frame), "died", "lda"))["request"]
    assert (request["evaluation"]["group"], request["features"]) == (name, ["age", "pulse"])
