"""Logistic regression through HTTP, against R's answers and on real data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.support.linear import by_term
from tests.support.needs import r_case, shared_file

UNMEASURED = {"method": "none"}


def read(name):
    return pd.read_csv(shared_file(f"data/{name}"))


def train(api, case, frame, **request):
    target, features = case["formula"].split(" ~ ")
    request = {"features": features.split(" + "), "evaluation": UNMEASURED} | request
    return api.train(api.upload(frame), target, "logistic", **request)


def probabilities(api, version, rows, classes):
    predictions = api.predict(version, rows)["predictions"]
    return np.array([[p["probabilities"][label] for label in classes] for p in predictions])


def numbered(frame, rows):
    return frame.iloc[np.array(rows) - 1].dropna(axis=1).to_dict("records")


def assert_terms_equal(summary, case):
    ours = by_term(summary)
    assert len(ours) == len(case["terms"])
    for name, theirs in case["terms"].items():
        row = ours[{"(Intercept)": "intercept", "studentYes": "student=Yes"}.get(name, name)]
        assert row["class"] == case["positive"]
        for figure in ("estimate", "std_error", "z", "p_value"):
            assert row[figure] == pytest.approx(theirs[figure], rel=1e-8, abs=0), (name, figure)
        assert_allclose(row["ci"], [theirs["wald_ci95_lower"], theirs["wald_ci95_upper"]], 1e-8)
        assert row["odds_ratio"] == pytest.approx(np.exp(theirs["estimate"]), rel=1e-8)


@pytest.mark.parametrize("features", ["balance", "student", "balance_income_student"])
def test_default(api, features):
    case, frame = r_case(f"logistic_default_{features}"), read("default.csv")
    version = train(api, case, frame)
    summary = api.read(f"{version}/summary")
    assert_terms_equal(summary, case)
    for figure in ("deviance", "null_deviance", "aic", "log_likelihood", "df_residual"):
        assert summary[figure] == pytest.approx(case[figure], rel=1e-10)
    rows = numbered(frame, case["fitted"]["rows"]) + case["new_data"]
    new = [row["probability_positive"] for row in case["new_data"]]
    expected = case["fitted"]["probability_positive"] + new
    assert_allclose(probabilities(api, version, rows, ["Yes"])[:, 0], expected, rtol=1e-8)


def test_student_is_confounded_and_explained(api):
    case = r_case("logistic_default_balance_income_student")
    version = train(api, case, read("default.csv"))
    confounding = api.read(f"{version}/summary")["confounding"]
    [student] = [entry for entry in confounding if entry["significant"]]
    alone = r_case("logistic_default_student")["terms"]["studentYes"]
    assert student["term"] == "student=Yes"
    assert student["estimate_alone"] == pytest.approx(alone["estimate"], rel=1e-8)
    assert student["p_value_alone"] == pytest.approx(alone["p_value"], rel=1e-8)

    row = case["new_data"][0]
    explanation = api.predict(version, [row], explain=True)["predictions"][0]["explanation"]
    assert explanation["scale"] == "log_odds"
    assert explanation["contributions"].keys() == {"balance", "income", "student"}
    total = explanation["base"] + sum(explanation["contributions"].values())
    assert total == pytest.approx(special.logit(row["probability_positive"]), rel=1e-8)


def test_smarket(api):
    case, frame = r_case("logistic_smarket"), read("smarket.csv")
    test_set = {"method": "dataset", "dataset": api.upload(frame[frame.Year == 2005])}
    version = train(api, case, frame[frame.Year < 2005], positive_class="Up", evaluation=test_set)
    assert_terms_equal(api.read(f"{version}/summary"), case)
    report, posteriors = api.read(f"{version}/report"), case["test_posteriors"]
    assert report["confusion"] == case["test_confusion"]["counts_actual_by_predicted"]
    assert report["metrics"]["auc"] == pytest.approx(case["test_auc_positive_up"], rel=1e-10)
    ours = probabilities(api, version, numbered(frame, posteriors["rows"]), posteriors["classes"])
    assert_allclose(ours, posteriors["probabilities"], rtol=1e-8)


def test_multinomial_penguins(api):
    case, frame = r_case("multinomial_penguins"), read("penguins.csv")
    version = train(api, case, frame.dropna(subset="body_mass_g"))
    summary = api.read(f"{version}/summary")
    assert summary["baseline"] == case["baseline_class"]
    assert len(summary["coefficients"]) == 6
    for row in summary["coefficients"]:
        label, term = row["class"], row["term"].replace("intercept", "(Intercept)")
        assert row["estimate"] == pytest.approx(case["coefficients"][label][term], rel=1e-4)
        assert row["std_error"] == pytest.approx(case["std_errors"][label][term], rel=1e-4)
    assert summary["deviance"] == pytest.approx(case["deviance"], rel=1e-8)
    assert summary["aic"] == pytest.approx(case["aic"], rel=1e-8)
    posteriors = case["posteriors"]
    ours = probabilities(api, version, numbered(frame, posteriors["rows"]), posteriors["classes"])
    assert_allclose(ours, posteriors["probabilities"], atol=1e-4)


def test_rare_levels_of_adult_cost_only_their_own_p_values(api):
    version = api.train(api.upload(shared_file("data/adult.csv")), "income", "logistic")
    rows = api.read(f"{version}/summary")["coefficients"]
    assert {row["term"] for row in rows if row["status"] == "penalized"} == {
        "workclass=Never-worked",
        "workclass=Without-pay",
        "education=Preschool",
        "native-country=Holand-Netherlands",
        "native-country=Outlying-US(Guam-USVI-etc)",
    }
    assert all((row["p_value"] is None) == (row["status"] != "estimated") for row in rows)
    described = api.read(version)
    assert {"separation", "collinear_terms"} <= {w["code"] for w in described["warnings"]}
    assert described["metrics"]["auc"] > 0.9


def test_spam(api):
    version = api.train(api.upload(shared_file("data/sms_spam.csv")), "label", "logistic")
    assert api.read(f"{version}/report")["metrics"]["accuracy"] > 0.975
    assert "txt" in [entry["word"] for entry in api.read(f"{version}/summary")["words"]]


def test_options_reach_the_fit_and_a_huge_value_gets_an_answer(api):
    options = {"name": "logistic", "penalty": "l1", "baseline": "Gentoo", "priors": "equal"}
    frame = read("penguins.csv").dropna()
    version = api.train(api.upload(frame), "species", options, evaluation=UNMEASURED)
    summary = api.read(f"{version}/summary")
    assert (summary["baseline"], summary["penalty"]["kind"]) == ("Gentoo", "l1")
    assert {row["class"] for row in summary["coefficients"]} == {"Adelie", "Chinstrap"}
    [row] = numbered(frame, [1])
    rows = [row, row | {"bill_length_mm": 1e300}]
    usual, huge = api.predict(version, rows, explain=True)["predictions"]
    parts = usual["explanation"]
    total = parts["base"] + sum(parts["contributions"].values())
    assert special.expit(total) == pytest.approx(usual["probabilities"]["Adelie"], rel=1e-10)
    assert sum(huge["probabilities"].values()) == pytest.approx(1)
