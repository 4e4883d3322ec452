"""A report must not be thrown by one row, be too sure, or keep quiet about a useless model."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from models.reports.delong import paired_test, place
from models.reports.held_out import HeldOut
from models.reports.intervals import Units
from models.reports.report import build_report
from tests.reports.test_figures import calibrated, codes, report_of, two_classes
from tests.support.codes import assert_warned
from tests.training.making import rows_of, shifted, table_of, train


@pytest.mark.parametrize("algorithm", ["lda", {"name": "random_forest", "n_estimators": 40}])
def test_one_mistyped_label_is_left_out_of_every_mean(algorithm):
    values, target = shifted(200, 2, shift=3)
    target[0] = 2
    held_out = train(rows_of(values, target), algorithm).held_out
    report = report_of(held_out)
    actual, predictions = held_out.actual[1:], held_out.predictions[1:]
    found = report["metrics"]
    auc = np.mean([roc_auc_score(actual == k, predictions[:, k]) for k in (0, 1)])
    assert found["auc"] == pytest.approx(auc)
    assert found["log_loss"] == pytest.approx(log_loss(actual, predictions, labels=[0, 1, 2]))
    assert min(found[name] for name in ("auc", "balanced_accuracy", "f1", "sensitivity")) > 0.85
    assert np.sum(report["confusion"]) == 200


@pytest.mark.parametrize(
    ("rows", "effects", "intercept"), [(200, [0, 0, 0, 0, 0], 0), (150, [1, 0.5, 0, 0, 0], -2.8)]
)
def test_a_cross_validated_interval_covers_the_served_models_auc(rows, effects, intercept):
    def draw(seed, size):
        random = np.random.default_rng(seed)
        values = random.normal(size=(size, len(effects)))
        return values, (random.random(size) < expit(intercept + values @ effects)).astype(int)

    new_values, new_target = draw(10**6, 10_000)
    covered, widths = [], []
    for seed in range(150):
        outcome = train(rows_of(*draw(seed, rows)), "lda")
        low, high = build_report(outcome.held_out, 0.5)["metrics"]["auc_ci"]
        served = outcome.model.predict(table_of(new_values))
        covered.append(low <= place(new_target, served, 1).auc <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.93
    assert np.mean(widths) < 0.45


@pytest.mark.parametrize("spread", [0, 0.5])
def test_the_interval_over_many_small_classes_covers_and_still_shows_a_signal(spread):
    centres = np.random.default_rng(0).normal(0, spread, (40, 3))

    def draw(seed, sizes):
        target = np.repeat(np.arange(40), sizes)
        return centres[target] + np.random.default_rng(seed).normal(size=(len(target), 3)), target

    new_values, new_target = draw(10**6, 50)
    covered, lows = [], []
    for seed in range(40):
        outcome = train(rows_of(*draw(seed, 5 + np.arange(40) % 4)), "lda")
        low, high = build_report(outcome.held_out, None)["metrics"]["auc_ci"]
        served = outcome.model.predict(table_of(new_values))
        covered.append(low <= place(new_target, served, None).auc <= high)
        lows.append(low)
    assert np.mean(covered) >= 0.93
    assert (np.median(lows) > 0.5) == bool(spread)


def test_a_test_over_a_dozen_groups_keeps_its_level():
    random, groups, rejected = np.random.default_rng(0), np.arange(360) // 30, []
    for _ in range(500):
        actual = random.integers(2, size=360)
        skills = random.normal(1, 0.7, (2, 12))[:, groups]
        scores = skills * actual + random.normal(size=(2, 360))
        placed = [place(actual, np.column_stack([-one, one]), 1) for one in scores]
        rejected.append(paired_test(*placed, actual, Units(None, groups))["p_value"] < 0.05)
    assert 0.02 < np.mean(rejected) < 0.07


def test_no_ranking_figure_gains_from_comparing_periods():
    periods = np.arange(1000) // 500
    actual = ((np.arange(1000) % 5 == 0) != periods).astype(int)
    scores = (periods + np.random.default_rng(0).random(1000)) / 2
    found = report_of(two_classes(actual, scores, folds=periods, in_time_order=True))["metrics"]
    halves = list(zip(np.split(actual, 2), np.split(scores, 2), strict=True))
    ks = np.mean([ks_2samp(own[hit == 1], own[hit == 0]).statistic for hit, own in halves])
    precision = np.mean([average_precision_score(*half) for half in halves])
    assert (found["ks"], found["average_precision"]) == pytest.approx((ks, precision))


def test_a_handful_of_groups_is_named():
    report = report_of(two_classes(*calibrated(200), groups=np.arange(200) % 4))
    assert_warned(report, "few_groups", "only 4 independent groups")


def test_whatever_is_worse_than_the_baseline_says_so():
    actual, scores = calibrated(2000)
    assert_warned(report_of(two_classes(actual, scores), 0.05), "worse_than_baseline", "accuracy")
    assert_warned(report_of(two_classes(actual, scores**6)), "worse_than_baseline", "log loss")
    regression = HeldOut("holdout", (), None, scores, scores[::-1, None])
    assert_warned(report_of(regression), "worse_than_baseline", "RMSE")
    assert "worse_than_baseline" not in codes(
        report_of(two_classes(actual, np.full(2000, actual.mean())))
    )


def test_a_threshold_that_finds_few_cases_names_the_rules():
    held_out = two_classes(*calibrated(5000, shape=(0.5, 29)))
    assert_warned(report_of(held_out), "few_cases_found", "`min_sensitivity`")
    assert codes(report_of(held_out, 0.02)) == ["worse_than_baseline"]
