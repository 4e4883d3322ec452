"""The report's figures, against scikit-learn, SciPy and the definitions written out in full."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from app.registry.report_schemas import ReportOut
from models.core import stored
from models.reports.delong import paired_test, place
from models.reports.held_out import HeldOut
from models.reports.intervals import Units
from models.reports.ranking import auc, overall_auc
from models.reports.report import build_report


def two_classes(actual, scores, **more):
    scores = np.array(scores, float)
    predictions = np.column_stack([1 - scores, scores])
    return HeldOut("holdout", ("no", "yes"), 1, np.array(actual, np.int64), predictions, **more)


def report_of(held_out, threshold=0.5):
    """Every report must be strict JSON, and fit the documented schema with nothing lost."""
    report = build_report(held_out, threshold)
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    typed = ReportOut.model_validate(report)
    assert typed.model_dump() == report
    assert not typed.model_extra
    return report


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def calibrated(rows, seed=0, shape=(1, 2)):
    random = np.random.default_rng(seed)
    scores = random.beta(*shape, rows)
    return (random.random(rows) < scores).astype(np.int64), scores


PROBABILITIES = st.sampled_from([0.0, -0.0, 0.25, 0.5, 1.0]) | st.floats(0, 1)


@st.composite
def scored_rows(draw, scores=PROBABILITIES):
    row = st.tuples(st.integers(0, 1), scores, st.sampled_from([0.5, 1.0, 3.25]))
    rows = draw(st.lists(row, min_size=4, max_size=40))
    actual, values, weights = map(np.array, zip(*rows, strict=True))
    actual[:4] = [0, 1, 0, 1]
    return actual, values, weights if draw(st.booleans()) else None


def delong_variance(actual, *signed_scores):
    """From the table of all pairs, for a sum of AUCs given as (sign, scores)."""
    pairs = sum(
        sign * (np.sign(np.subtract.outer(scores[actual == 1], scores[actual == 0])) + 1) / 2
        for sign, scores in signed_scores
    )
    return sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))


@given(scored_rows(), st.sampled_from([0.0, 0.25, 0.5, 1.0]))
def test_two_class_metrics_equal_scikit_learns(rows, threshold):
    actual, scores, weights = rows
    held_out = two_classes(actual, scores, weights=weights)
    report, called, weigh = (
        report_of(held_out, threshold),
        scores >= threshold,
        {"sample_weight": weights},
    )
    expected = {
        "auc": sk.roc_auc_score(actual, scores, **weigh),
        "average_precision": sk.average_precision_score(actual, scores, **weigh),
        "log_loss": sk.log_loss(actual, held_out.predictions, **weigh),
        "brier": sk.brier_score_loss(actual, scores, **weigh),
        "accuracy": sk.accuracy_score(actual, called, **weigh),
        "balanced_accuracy": sk.balanced_accuracy_score(actual, called, **weigh),
        "kappa": sk.cohen_kappa_score(actual, called, **weigh),
        "sensitivity": sk.recall_score(actual, called, **weigh),
        "specificity": sk.recall_score(actual, called, pos_label=0, **weigh),
        "precision": sk.precision_score(actual, called, **weigh) if called.any() else None,
        "f1": sk.f1_score(actual, called, **weigh),
    }
    assert {name: report["metrics"][name] for name in expected} == pytest.approx(
        expected, abs=1e-12
    )
    (tn, fp), (fn, tp) = matrix = sk.confusion_matrix(actual, called, **weigh).tolist()
    assert report["confusion"] == matrix
    assert report["counts"] == {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    assert {"threshold": threshold, **report["counts"]} in report["by_threshold"]


@given(scored_rows(st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6)) | scored_rows())
def test_curves_equal_scikit_learns_on_any_scale(rows):
    actual, scores, weights = rows
    report = report_of(two_classes(actual, scores, weights=weights))
    fpr, tpr, cuts = sk.roc_curve(actual, scores, sample_weight=weights, drop_intermediate=False)
    assert report["roc"]["fpr"] == pytest.approx(fpr)
    assert report["roc"]["tpr"] == pytest.approx(tpr)
    assert report["roc"]["thresholds"] == [None, *cuts[1:]]
    precision, recall, _ = sk.precision_recall_curve(actual, scores, sample_weight=weights)
    assert report["precision_recall"]["precision"] == pytest.approx(precision[-2::-1])
    assert report["precision_recall"]["recall"] == pytest.approx(recall[-2::-1])
    assert auc(actual == 1, scores, weights) == pytest.approx(sk.auc(fpr, tpr))


@given(scored_rows())
def test_delong_equals_its_definition(rows):
    actual, scores, _ = rows
    plain = two_classes(actual, scores)
    expected = delong_variance(actual, (1, scores))
    for held_out in (plain, replace(plain, weights=np.full(len(actual), 7.0))):
        assert report_of(held_out)["metrics"]["auc_std_error"] ** 2 == pytest.approx(
            expected, abs=1e-14
        )


def test_the_paired_test_equals_its_definition():
    actual, first = calibrated(80)
    second = (first + np.random.default_rng(1).normal(0, 0.3, 80)).round(1)
    placed = [place(actual, two_classes(actual, s).predictions, 1) for s in (first, second)]
    test = paired_test(*placed, actual, Units())
    difference = sk.roc_auc_score(actual, first) - sk.roc_auc_score(actual, second)
    z = difference / delong_variance(actual, (1, first), (-1, second)) ** 0.5
    assert (test["z"], test["p_value"]) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))
    assert paired_test(placed[0], placed[0], actual, Units())["p_value"] == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_a_group_of_copies_counts_once(classes):
    random = np.random.default_rng(0)
    actual, predictions = random.integers(0, classes, 60), random.dirichlet([1] * classes, 60)
    once = HeldOut(
        "holdout", tuple("abc"[:classes]), 1 if classes == 2 else None, actual, predictions
    )
    rows = np.repeat(np.arange(60), 6)
    copied = report_of(replace(once.take(rows), groups=rows * 3))["metrics"]
    for name, figure in report_of(once)["metrics"].items():
        assert copied[name] == pytest.approx(figure), name


def test_rate_intervals_are_wilsons():
    report = report_of(two_classes(*calibrated(90)))
    tp, fp, fn, tn = report["counts"].values()
    for name, hits, rows in [
        ("sensitivity", tp, tp + fn),
        ("specificity", tn, tn + fp),
        ("precision", tp, tp + fp),
        ("negative_predictive_value", tn, tn + fn),
        ("false_positive_rate", fp, tn + fp),
        ("accuracy", tp + tn, 90),
    ]:
        expected = stats.binomtest(hits, rows).proportion_ci(method="wilson")
        assert report["metrics"][f"{name}_ci"] == pytest.approx(list(expected))


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1), st.integers(3, 5), st.booleans())
def test_many_class_metrics_equal_scikit_learns(seed, classes, weighted):
    random = np.random.default_rng(seed)
    actual = np.concatenate([np.arange(classes), random.integers(0, classes, 30)])
    votes = random.multinomial(6, [1 / classes] * classes, len(actual)) / 6
    weights = random.integers(1, 4, len(actual)) if weighted else np.ones(len(actual), int)
    held_out = HeldOut("holdout", tuple("abcde"[:classes]), None, actual, votes)
    report = report_of(replace(held_out, weights=weights.astype(float)) if weighted else held_out)
    fast_auc = overall_auc(actual, votes, weights.astype(float))
    actual, votes = actual.repeat(weights), votes.repeat(weights, axis=0)
    called = votes.argmax(axis=1)
    expected = {
        "auc": sk.roc_auc_score(actual, votes, multi_class="ovo"),
        "log_loss": sk.log_loss(actual, votes),
        "brier": sk.brier_score_loss(actual, votes),
        "f1": sk.f1_score(actual, called, average="macro"),
        "precision": sk.precision_score(actual, called, average="macro", zero_division=0),
    }
    assert {name: report["metrics"][name] for name in expected} == pytest.approx(expected)
    assert fast_auc == pytest.approx(expected["auc"])
    assert report["confusion"] == sk.confusion_matrix(actual, called).tolist()
    each = [one["metrics"]["auc"] for one in report["per_class"].values()]
    assert each == pytest.approx(sk.roc_auc_score(actual, votes, multi_class="ovr", average=None))


def test_hand_and_tills_standard_error_is_the_stratified_jackknifes():
    random = np.random.default_rng(0)
    actual = np.repeat([0, 1, 2], [7, 12, 20])
    predictions = random.dirichlet([1, 1, 1], len(actual))
    without = np.array(
        [
            sk.roc_auc_score(
                np.delete(actual, row), np.delete(predictions, row, 0), multi_class="ovo"
            )
            for row in range(len(actual))
        ]
    )
    variance = sum(without[actual == k].var() * (np.sum(actual == k) - 1) for k in range(3))
    report = report_of(HeldOut("holdout", tuple("abc"), None, actual, predictions))
    assert report["metrics"]["auc_std_error"] == pytest.approx(variance**0.5)


@pytest.mark.parametrize("scale", [1, 1e200])
def test_regression_equals_scikit_learn(scale):
    actual, noise, weights = np.random.default_rng(0).random((3, 50))
    predicted, weigh = actual + noise / 5, {"sample_weight": weights}
    report = report_of(
        HeldOut("holdout", (), None, actual * scale, predicted[:, None] * scale, weights)
    )
    assert report["metrics"] == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(actual, predicted, **weigh) * scale,
            "mae": sk.mean_absolute_error(actual, predicted, **weigh) * scale,
            "r2": sk.r2_score(actual, predicted, **weigh),
        }
    )
    assert (report["threshold"], report["warnings"]) == (None, [])


def test_gains_calibration_and_baseline_by_hand():
    report = report_of(two_classes([1, 0, 1, 0, 0], [0.9, 0.6, 0.6, 0.2, 0.2]))
    gain = dict(zip(report["gains"]["share"], report["gains"]["gain"], strict=True))
    assert [gain[0.2], gain[0.4], gain[0.6], gain[1]] == pytest.approx([0.5, 0.75, 1, 1])
    assert report["gains"]["lift"][19] == pytest.approx(2.5)
    assert report["calibration"]["predicted"] == pytest.approx([0.2, 0.6, 0.9])
    assert report["calibration"]["observed"] == pytest.approx([0, 0.5, 1])
    assert report["calibration"]["error"] == pytest.approx(0.4 * 0.2 + 0.4 * 0.1 + 0.2 * 0.1)
    entropy = -0.6 * np.log(0.6) - 0.4 * np.log(0.4)
    assert report["baseline"] == pytest.approx(
        {"label": "no", "accuracy": 0.6, "auc": 0.5, "brier": 0.24, "log_loss": entropy}
    )


def test_the_first_class_can_be_the_positive_one():
    actual, scores = calibrated(100)
    last = two_classes(actual, scores)
    first = HeldOut("holdout", ("a", "b"), 0, 1 - actual, last.predictions[:, ::-1].copy())
    assert report_of(first, 0.3)["counts"] == report_of(last, 0.3)["counts"]
    for name, figure in report_of(last, 0.3)["metrics"].items():
        assert report_of(first, 0.3)["metrics"][name] == pytest.approx(figure)


def test_a_long_curve_is_thinned_but_keeps_its_ends_and_its_area():
    actual, scores = calibrated(50_000, shape=(0.1, 10))
    report = report_of(two_classes(actual, scores))
    fpr, tpr = report["roc"]["fpr"], report["roc"]["tpr"]
    assert 500 < len(fpr) <= 1000
    assert (fpr[0], tpr[0], fpr[-1], tpr[-1]) == (0, 0, 1, 1)
    assert report["metrics"]["auc"] == pytest.approx(sk.roc_auc_score(actual, scores), abs=1e-12)
    # Each chord skips at most 2 / 1,000 of the curve's length, and cuts off half of that box.
    assert sk.auc(fpr, tpr) == pytest.approx(report["metrics"]["auc"], abs=1e-3)


def test_rows_own_thresholds_decide_and_are_not_stored():
    held_out = two_classes([0, 1, 0, 1], [0.4] * 4, thresholds=np.array([0.5, 0.3, 0.5, 0.5]))
    assert report_of(held_out, 0.1)["counts"] == {"tp": 1, "fp": 0, "fn": 1, "tn": 2}
    reloaded = stored.load(stored.dump(held_out.for_storage()))
    assert report_of(reloaded, 0.1)["counts"] == {"tp": 2, "fp": 2, "fn": 0, "tn": 0}


def test_storing_many_classes_and_folds_loses_nothing():
    actual = np.arange(258) % 129
    predictions = np.random.default_rng(0).dirichlet([1] * 129, 258)
    labels = tuple(map(str, range(129)))
    held_out = HeldOut("leave_one_out", labels, None, actual, predictions, folds=np.arange(258))
    assert build_report(held_out.for_storage(), None) == build_report(held_out, None)


@pytest.mark.parametrize(
    ("held_out", "undefined"),
    [
        (two_classes([0, 0, 0], [0.1, 0.2, 0.7]), "auc"),
        (two_classes([1], [0.7]), "specificity"),
        (two_classes([0, 0, 1], [0.1, 0.2, 0.7]), "auc_ci"),
        (two_classes([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4]), "precision"),
        (two_classes([0, 1, 0], [0.1, 0.9, 0.8], weights=np.array([1.0, 0, 1])), "auc"),
        (HeldOut("holdout", tuple("abc"), None, np.array([1, 1]), np.eye(3)[:2]), "auc"),
        (HeldOut("holdout", (), None, np.full(3, 0.1), np.ones((3, 1))), "r2"),
    ],
)
def test_an_undefined_figure_is_null_with_a_warning(held_out, undefined):
    report = report_of(held_out)
    assert report["metrics"][undefined] is None
    assert "undefined_metric" in codes(report)


def test_scores_that_are_not_probabilities_get_no_log_loss():
    report = report_of(two_classes([0, 0, 1, 1], [-2, 3, 1, 8]))
    assert (report["metrics"]["auc"], report["metrics"]["log_loss"]) == (0.75, None)
    assert "not_probabilities" in codes(report)


def test_warnings_tell_good_scores_from_useless_and_from_overconfident_ones():
    actual, scores = calibrated(2000)
    assert codes(report_of(two_classes(actual, scores))) == []
    assert codes(report_of(two_classes(actual, scores**1.5))) == ["poorly_calibrated"]
    assert "poorly_calibrated" in codes(report_of(two_classes(actual, scores**3)))
    assert "no_better_than_guessing" in codes(report_of(two_classes(actual, scores[::-1])))


def test_few_rows_are_not_called_badly_calibrated_by_chance():
    reports = [build_report(two_classes(*calibrated(60, seed)), 0.5) for seed in range(100)]
    assert not any("poorly_calibrated" in codes(report) for report in reports)


def test_a_rare_class_that_is_twice_as_likely_as_claimed_is_badly_calibrated():
    actual, scores = calibrated(20_000, shape=(0.3, 15))
    assert "poorly_calibrated" in codes(report_of(two_classes(actual, scores / 2), 0.02))
