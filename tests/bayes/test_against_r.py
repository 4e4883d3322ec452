"""Naive Bayes through HTTP gives the numbers of e1071 and of the textbook."""

import math

import pytest

from tests.support.needs import r_case, shared_file
from tests.support.r_answers import (
    assert_confusion,
    assert_posteriors,
    assert_tables,
    train_case,
    train_on_smarket,
)


def assert_summary(summary, case):
    assert_tables(summary["priors"], case["priors"])
    assert_tables(summary["tables"], case["tables"])


def test_smarket(api):
    case = r_case("naive_bayes_smarket")
    assert_summary(train_on_smarket(api, case, "naive_bayes"), case)


@pytest.mark.parametrize("laplace", [0, 1])
def test_play_tennis(api, laplace):
    case = r_case(f"naive_bayes_play_tennis_laplace_{laplace}")
    version = train_case(api, case, {"name": "naive_bayes", "laplace": laplace})
    assert_summary(api.read(f"{version}/summary"), case)
    (answer,) = api.predict(version, [case["query"]])["predictions"]
    assert_tables(answer["probabilities"], case["query_posterior"])


@pytest.mark.parametrize("laplace", [0, 1])
def test_penguins_with_mixed_columns_and_missing_cells(api, laplace):
    case = r_case(f"naive_bayes_penguins_mixed_laplace_{laplace}")
    version = train_case(api, case, {"name": "naive_bayes", "laplace": laplace})
    assert_summary(api.read(f"{version}/summary"), case)
    assert_posteriors(api, version, case, case["posteriors"])
    assert_confusion(api, version, case, case["confusion"])


def test_the_explanation_shows_the_textbook_working(api):
    case = r_case("naive_bayes_play_tennis_laplace_0")
    version = train_case(api, case, {"name": "naive_bayes", "laplace": 0})
    (answer,) = api.predict(version, [case["query"]], explain=True)["predictions"]
    yes, no = (answer["explanation"]["classes"][label] for label in ("Yes", "No"))
    assert answer["label"] == "No"
    assert (round(yes["product"], 4), round(no["product"], 4)) == (0.0053, 0.0206)
    by_hand = {"Outlook": 2 / 9, "Temperature": 3 / 9, "Humidity": 3 / 9, "Wind": 3 / 9}
    assert yes["likelihoods"] == pytest.approx(by_hand)
    assert yes["prior"] == pytest.approx(9 / 14)
    assert no["prior"] * math.prod(no["likelihoods"].values()) == pytest.approx(no["product"])


def test_spam_is_caught_with_the_defaults(api):
    version = api.train(api.upload(shared_file("data/sms_spam.csv")), "label", "naive_bayes")
    report = api.read(f"{version}/report")
    assert report["method"] == "cross_validation"
    assert report["metrics"]["accuracy"] > 0.98
    (words,) = api.read(f"{version}/summary")["telling_words"].values()
    assert {"claim", "prize"} <= {row["word"] for row in words["spam"]}
