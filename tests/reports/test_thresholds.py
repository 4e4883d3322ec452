import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from models.reports.held_out import HeldOut
from models.reports.report import build_report
from models.reports.thresholds import Threshold, apply_rule, choose_threshold

parse = TypeAdapter(Threshold).validate_python

MERITS = [
    ({"rule": "youden"}, lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp)),
    ({"rule": "f1"}, lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn)),
    ({"rule": "cost", "false_negative": 5}, lambda tp, fp, fn, tn: -fp - 5 * fn),
    ({"rule": "cost", "false_positive": 90}, lambda tp, fp, fn, tn: -90 * fp - fn),
    (
        {"rule": "min_sensitivity", "value": 0.7},
        lambda tp, fp, fn, tn: -tp - fp if tp / (tp + fn) >= 0.7 else -np.inf,
    ),
]
SCORES = st.sampled_from([0.0, 0.5, np.nextafter(0.5, 1), 1.0]) | st.floats(0, 1)


@pytest.mark.parametrize(("rule", "merit"), MERITS)
@given(rows=st.lists(st.tuples(st.booleans(), SCORES, st.integers(1, 3)), min_size=2, max_size=25))
def test_a_rule_finds_the_best_of_all_thresholds(rule, merit, rows):
    actual, scores, weights = map(np.array, zip(*rows, strict=True))
    actual[:2] = [True, False]

    def merit_at(threshold):
        called = scores >= threshold
        cells = (called & actual, called & ~actual, ~called & actual, ~called & ~actual)
        return merit(*(weights[cell].sum() for cell in cells))

    chosen = choose_threshold(parse(rule), actual, scores, weights.astype(float))
    assert merit_at(chosen) == pytest.approx(max(map(merit_at, [*scores, 2])))


def test_the_cut_off_falls_midway_between_the_classes():
    actual, scores = np.array([False, False, True, True]), np.array([0, 0.2, 0.8, 1])
    assert choose_threshold(parse({"rule": "youden"}), actual, scores) == 0.5


def test_a_rule_does_not_flatter_noise():
    """Judged on the rows that chose it, Youden's threshold would average about 0.58 here."""
    random, accuracies = np.random.default_rng(0), []
    for _ in range(100):
        actual, predictions = np.arange(60) % 2, random.dirichlet([1, 1], 60)
        held_out = HeldOut("out_of_bag", ("a", "b"), 1, actual, predictions)
        threshold, judged = apply_rule(parse({"rule": "youden"}), held_out)
        accuracies.append(build_report(judged, threshold)["metrics"]["balanced_accuracy"])
    assert np.mean(accuracies) < 0.52


@pytest.mark.parametrize(
    "bad",
    [1.5, -0.1, True, "0.5", [], {}, {"rule": []}, {"rule": "best"}, {"rule": "min_sensitivity"}],
)
def test_a_bad_threshold_is_refused(bad):
    with pytest.raises(ValidationError):
        parse(bad)
