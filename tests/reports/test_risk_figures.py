"""KS, Gini, Cox's calibration, the decision curve and subgroups, against other implementations."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as sk

from models.core import stored
from models.data.table import Table
from models.reports.held_out import HeldOut
from models.reports.subgroups import split_by
from tests.reports.test_figures import calibrated, report_of, two_classes


def by(cells):
    return split_by(Table.from_cells({"x": list(cells)}))


def sizes(cells):
    held_out = two_classes(*calibrated(len(cells)), subgroups=by(cells))
    return {one["level"]: one["rows"] for one in report_of(held_out)["subgroups"]}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_ks_and_gini_equal_scipys(weighted, sign):
    actual, scores = calibrated(300)
    scores, counts = sign * scores.round(1), 1 + weighted * (np.arange(300) % 3)
    found = report_of(two_classes(actual, scores, weights=counts / 7 if weighted else None))
    actual, scores = actual.repeat(counts), scores.repeat(counts)
    ks = stats.ks_2samp(scores[actual == 1], scores[actual == 0]).statistic
    assert found["metrics"]["ks"] == pytest.approx(ks)
    assert found["metrics"]["gini"] == pytest.approx(stats.somersd(actual, scores).statistic)


@pytest.mark.parametrize(("rows", "tolerance"), [(400, 1e-7), (30_000, 1e-4)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (3, 1), (0.05, -6), (-1, 0)])
def test_calibration_slope_and_intercept_equal_statsmodels(
    rows, tolerance, weighted, stretch, shift
):
    actual, truth = calibrated(rows, shape=(2, 4))
    log_odds = stretch * logit(truth) + shift
    weights = np.random.default_rng(1).uniform(0.2, 5, rows) if weighted else None
    found = report_of(two_classes(actual, expit(log_odds), weights=weights))["metrics"]
    options = {"family": sm.families.Binomial(), "var_weights": weights}
    slope = sm.GLM(actual, sm.add_constant(log_odds), **options).fit().params[1]
    intercept = sm.GLM(actual, np.ones(rows), offset=log_odds, **options).fit().params[0]
    assert found["calibration_slope"] == pytest.approx(slope, rel=tolerance)
    assert found["calibration_intercept"] == pytest.approx(intercept, abs=tolerance)


@pytest.mark.parametrize("scores", [[0.1, 0.2, 0.8, 0.9], [0.5] * 4])
def test_scores_that_separate_the_classes_or_never_vary_have_no_slope(scores):
    found = report_of(two_classes([0, 0, 1, 1], scores))["metrics"]
    assert found["calibration_slope"] is None
    assert found["calibration_intercept"] == pytest.approx(0, abs=1e-9)


def test_the_decision_curve_by_hand():
    weights = np.array([1.0, 2, 3, 4])
    curve = report_of(two_classes([1, 0, 1, 0], [0.9, 0.6, 0.2, 0.1], weights=weights))
    curve = curve["decision_curve"]
    at = [curve["thresholds"].index(threshold) for threshold in (0.2, 0.5, 0.75)]
    assert np.take(curve["net_benefit"], at) == pytest.approx([0.4 - 0.2 / 4, 0.1 - 0.2, 0.1])
    assert np.take(curve["treat_all"], at) == pytest.approx([0.4 - 0.6 / 4, -0.2, 0.4 - 0.6 * 3])
    assert report_of(two_classes([0, 1], [3, 8]))["decision_curve"] is None


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_subgroup_has_the_metrics_of_its_rows_alone(classes):
    random = np.random.default_rng(0)
    towns = random.choice(np.array(["east", "west", None]), 400)
    whole = HeldOut(
        "holdout",
        tuple("abc"[:classes]),
        1 if classes == 2 else None,
        random.integers(classes, size=400) if classes else random.random(400),
        random.dirichlet([1] * classes, 400) if classes else random.random((400, 1)),
        weights=random.uniform(0.5, 2, 400),
        groups=np.arange(400) // 2,
    )
    reloaded = stored.load(stored.dump(replace(whole, subgroups=by(towns)).for_storage()))
    subgroups = report_of(reloaded, 0.3)["subgroups"]
    assert [one["level"] for one in subgroups] == ["east", "west", None]
    for one in subgroups:
        part = whole.take(np.flatnonzero(towns == one["level"]))
        assert (one["column"], one["rows"], one["small"]) == ("x", len(part), False)
        for name, figure in report_of(part, 0.3)["metrics"].items():
            assert one["metrics"][name] == pytest.approx(figure), name
        if classes == 2:
            scores, weights = part.predictions[:, 1], part.weights
            auc = sk.roc_auc_score(part.actual, scores, sample_weight=weights)
            assert one["metrics"]["auc"] == pytest.approx(auc)
            called = np.average(scores >= 0.3, weights=weights)
            assert one["metrics"]["positive_rate"] == pytest.approx(called)


def test_a_subgroup_is_small_with_few_rows_few_cases_or_few_groups():
    levels = np.repeat(["enough", "few cases", "few groups", "few rows"], [30, 100, 100, 29])
    actual, groups = np.arange(259) % 2, np.arange(259)
    actual[48:130], groups[130:230] = 0, 130 + np.arange(100) // 20
    held_out = two_classes(actual, calibrated(259)[1], groups=groups, subgroups=by(levels))
    assert [one["small"] for one in report_of(held_out)["subgroups"]] == [False, True, True, True]


def test_few_numbers_are_levels_and_many_are_cut_at_their_quartiles():
    assert sizes([2, 10, 0.5, None] * 5) == {"0.5": 5, "2": 5, "10": 5, None: 5}
    assert sizes(range(1, 101)) == {"<= 25": 25, "(25, 50]": 25, "(50, 75]": 25, "> 75": 25}
    assert sizes([0] * 200 + list(range(1, 31))) == {"<= 0": 200, "> 0": 30}
    assert sizes([99] * 200 + list(range(1, 31))) == {"<= 30": 30, "> 30": 200}
    assert sizes([None] * 9) == {None: 9}
