"""Evaluation through HTTP, held to R's answers and to known data."""

import numpy as np
import pandas as pd
import pytest

from tests.support.needs import r_case, shared_file


def warned(document, code):
    return [warning for warning in document["warnings"] if warning["code"] == code]


@pytest.fixture(scope="module")
def smarket():
    return pd.read_csv(shared_file("data/smarket.csv"))


@pytest.mark.parametrize("algorithm", ["logistic", "lda", "qda", "naive_bayes"])
def test_smarket_on_the_year_2005(api, smarket, algorithm):
    case = r_case(f"{algorithm}_smarket")
    past, year = (api.upload(smarket.query(case[part])) for part in ("train", "test"))
    evaluation = {"method": "dataset", "dataset": year}
    features = ["Lag1", "Lag2"]
    version = api.train(
        past, "Direction", algorithm, features=features, evaluation=evaluation, positive_class="Up"
    )
    report = api.read(f"{version}/report")
    assert report["confusion"] == case["test_confusion"]["counts_actual_by_predicted"]
    assert report["metrics"]["auc"] == pytest.approx(case["test_auc_positive_up"], abs=1e-8)
    assert not warned(report, "test_rows_in_training")


def test_smarket_names_today_as_a_giveaway(api, smarket):
    dataset = api.upload(smarket)
    version = api.read(api.train(dataset, "Direction", "lda"))
    assert [warning["column"] for warning in warned(version, "giveaway")] == ["Today"]
    honest = api.read(api.train(dataset, "Direction", "lda", exclude=["Today"]))
    assert not warned(honest, "giveaway")
    assert warned(honest, "no_better_than_guessing")


@pytest.mark.parametrize("algorithm", ["lda", "qda"])
@pytest.mark.parametrize("priors", ["equal", "custom"])
def test_leave_one_out_on_iris(api, algorithm, priors):
    case = r_case(f"{algorithm}_iris_{priors}_priors")
    expected = case["leave_one_out"]["confusion"]
    options = {"name": algorithm, "priors": case["priors"]}
    dataset = api.upload(shared_file("data/iris.csv"))
    version = api.train(dataset, "Species", options, evaluation={"method": "leave_one_out"})
    report = api.read(f"{version}/report")
    assert report["confusion"] == expected["counts_actual_by_predicted"]
    assert not warned(report, "giveaway")


@pytest.mark.parametrize("algorithm", ["logistic", "random_forest"])
def test_natural_repeats_are_not_punished(api, algorithm):
    loans = pd.read_csv(shared_file("data/default.csv"))
    loans["band"] = [f"b{band}" for band in np.asarray(pd.qcut(loans["balance"], 5, labels=False))]
    version = api.read(
        api.train(api.upload(loans[["default", "student", "band"]]), "default", algorithm)
    )
    assert version["request"]["evaluation"]["duplicates"] == "apart"
    assert version["metrics"]["auc"] == pytest.approx(0.89, abs=0.025)


@pytest.mark.parametrize("algorithm", ["auto", "lda"])
def test_five_rows_train(api, algorithm):
    version = api.train(api.upload(shared_file("data/purchase.csv")), "group", algorithm)
    report = api.read(f"{version}/report")
    assert report["rows"] == 5
    assert warned(report, "fewer_folds")
