"""On noise, a report must not find a signal; on a signal, it must not lose it."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from models.data.table import Column, Table
from models.reports.report import build_report
from models.training import pooling
from models.training.time_order import time_folds, with_time_order
from tests.training.making import auc, codes, rows_of, shifted, train

FOREST = {"name": "random_forest", "n_estimators": 40}
UNLIKE = [
    {"name": "lda"},
    {"name": "lda", "stepwise": "wilks", "p_to_enter": 0.3},
    {"name": "qda"},
    {"name": "naive_bayes"},
    {"name": "tree"},
    {"name": "tree", "max_depth": 1},
    {"name": "random_forest", "n_estimators": 5, "max_depth": 2},
]


def standard_errors_above_chance(aucs):
    return (np.mean(aucs) - 0.5) / (np.std(aucs, ddof=1) / np.sqrt(len(aucs)))


def noise(seed, rows, columns, copies=1):
    values, target = shifted(rows, columns, shift=0, seed=seed)
    return rows_of(np.tile(values, (copies, 1)), np.tile(target, copies))


def test_stepwise_selection_finds_nothing_in_wide_noise():
    stepwise = {"name": "lda", "stepwise": "wilks"}
    aucs = [auc(train(noise(seed, 40, 40), stepwise)) for seed in range(25)]
    assert standard_errors_above_chance(aucs) < 2


def test_auto_reports_less_than_its_winner_scored_on_noise():
    algorithm = {"name": "auto", "candidates": UNLIKE, "metric": "auc"}
    outcomes = [train(noise(seed, 36, 5), algorithm, calibration="auto") for seed in range(32)]
    assert standard_errors_above_chance([auc(outcome) for outcome in outcomes]) < 2
    winning = [outcome.summary["leaderboard"][0]["score"] for outcome in outcomes]
    assert standard_errors_above_chance(winning) > 3


@pytest.mark.parametrize("method", ["auto", "holdout", "bootstrap"])
def test_copies_do_not_flatter_a_forest(method):
    options = {"resamples": 4} if method == "bootstrap" else {}
    outcomes = [
        train(noise(s, 60, 5, copies=6), FOREST, method=method, **options) for s in range(15)
    ]
    assert standard_errors_above_chance([auc(outcome) for outcome in outcomes]) < 2
    assert outcomes[0].evaluation.method == method.replace("auto", "cross_validation")


def test_a_row_is_out_of_bag_only_where_its_copy_is():
    outcomes = [train(noise(seed, 100, 5, copies=2), "random_forest") for seed in range(12)]
    assert outcomes[0].evaluation.method == "out_of_bag"
    assert standard_errors_above_chance([auc(outcome) for outcome in outcomes]) < 2


def test_splitting_copies_flatters_and_says_so():
    outcome = train(noise(0, 60, 5, copies=6), FOREST, duplicates="apart")
    assert auc(outcome) > 0.95
    assert "duplicates_apart" in codes(outcome)


def test_a_threshold_rule_gains_nothing_on_noise():
    def youden(held_out):
        called = held_out.predictions[:, 1] >= held_out.thresholds
        return (called == held_out.actual).mean()

    for algorithm in ("lda", FOREST):
        outcomes = [
            train(noise(s, 60, 3), algorithm, threshold={"rule": "youden"}) for s in range(15)
        ]
        assert standard_errors_above_chance([youden(o.held_out) for o in outcomes]) < 2


def test_texts_that_differ_only_in_case_and_order_are_copies():
    random = np.random.default_rng(0)
    words = [[f"w{word}" for word in random.integers(3000, size=8)] for _ in range(100)]
    texts = [text for own in words for text in (" ".join(own), ", ".join(own[::-1]).upper())]
    table = Table.from_cells({"note": texts}, {"note": "text"})
    outcome = train(rows_of(table, np.repeat(random.integers(2, size=100), 2)), "naive_bayes")
    assert auc(outcome) < 0.65
    assert "duplicate_rows" in codes(outcome)


def test_the_settled_duplicates_option_gives_the_same_folds_again():
    texts = ["thanks"] * 30 + [f"note {row // 2}" for row in range(70)]
    rows = rows_of(Table.from_cells({"note": texts}, {"note": "text"}), np.arange(100) % 2)
    first = train(rows, "naive_bayes")
    again = train(rows, "naive_bayes", duplicates=first.evaluation.duplicates)
    assert np.array_equal(first.held_out.folds, again.held_out.folds)


def test_a_class_that_grows_commoner_does_not_flatter_a_time_ordered_report():
    random, times = np.random.default_rng(0), np.arange(3000)
    target = (random.random(3000) < times / 3000).astype(np.int64)
    outcome = train(rows_of(random.normal(size=(3000, 2)), target, times=times), "lda", time="t")
    held_out, report = outcome.held_out, build_report(outcome.held_out, 0.5)
    periods = [held_out.take(np.flatnonzero(held_out.folds == fold)) for fold in range(5)]
    expected = np.average(
        [roc_auc_score(period.actual, period.predictions[:, 1]) for period in periods],
        weights=[len(period) * period.actual.var() for period in periods],
    )
    assert auc(outcome) > 0.7
    assert report["metrics"]["auc"] == pytest.approx(expected)
    warned = {warning["code"] for warning in report["warnings"]}
    assert {"auc_within_periods", "no_better_than_guessing"} <= warned


@pytest.mark.parametrize("drifts", [True, False])
def test_a_later_loss_of_ranking_leads_though_the_squared_error_falls(drifts):
    random, day = np.random.default_rng(0), np.arange(4000)
    old, new = random.normal(size=(2, 4000))
    odds = np.where(drifts & (day >= 3200), 2 * new - 4, 2 * old)
    target = (odds + random.logistic(size=4000) > 0).astype(np.int64)
    columns = Column("day", is_date=True), Column("old"), Column("new")
    values = np.column_stack([86400.0 * day, old, new])
    rows = rows_of(Table(columns, values), target)
    # The later fit still knows how common the class is, but no longer which rows have it.
    known = expit(odds)
    stale = np.where(drifts, known[3200:].mean() * (1 + old[3200:] / 100), known[3200:])
    fits = [
        pooling.Tested(at, np.column_stack([1 - scores, scores]), 0.5)
        for at, scores in ((day, known), (day[3200:], stale))
    ]
    shuffled = pooling.pool("cross_validation", rows, fits[:1], False, 0)
    assert np.mean((stale - target[3200:]) ** 2) < 1.05 * np.mean((known - target) ** 2)
    held_out, notices = with_time_order(shuffled, fits[:1], rows, *time_folds(rows), fits[1])
    assert (len(held_out), len(notices)) == ((800, 1) if drifts else (4000, 0))


def test_in_time_order_auto_is_not_won_by_recalling_neighbours():
    random, times = np.random.default_rng(0), np.arange(1200)
    signal = random.normal(size=1200)
    target = (signal + 1.5 * np.repeat(random.normal(size=120), 10) > 0).astype(np.int64)
    rows = rows_of(np.column_stack([signal, times]), target, times=times)
    algorithm = {"name": "auto", "candidates": [{"name": "lda"}, FOREST]}
    outcome = train(rows, algorithm, method="holdout", time="t")
    assert outcome.summary["winner"]["algorithm"]["name"] == "lda"
    forest = train(rows, FOREST, method="holdout", time="t")
    assert forest.summary["error_curve"]["points"][-1]["error"] > 0


def test_a_forest_on_coarse_rows_is_not_punished():
    random = np.random.default_rng(0)
    flag = random.integers(2, size=400)
    target = (random.random(400) < np.where(flag, 0.7, 0.25)).astype(np.int64)
    rows = rows_of(flag[:, None], target)
    assert auc(train(rows, FOREST)) == pytest.approx(roc_auc_score(target, flag), abs=0.04)
    assert "auc_runs_low" in codes(train(rows, FOREST, method="out_of_bag"))


def giveaways(cells, target):
    outcome = train(rows_of(Table.from_cells(cells), target), "tree", method="none")
    return [notice.column for notice in outcome.notices if notice.code == "giveaway"]


def test_giveaways_are_named_whatever_their_form():
    random = np.random.default_rng(0)
    target = (random.random(4000) < 0.05).astype(np.int64)
    noisy = random.normal(size=4000)
    cells = {
        "strong": noisy + 2.5 * target,
        "band": np.where(target, 0, np.sign(noisy)) + noisy / 10,
        "filled_in_later": np.where(target, noisy, np.nan),
        "status": np.where(target, "closed", random.choice(["new", "open"], 4000)).tolist(),
        "many_levels": [f"v{row % 1900}" for row in range(4000)],
        "half_known": np.where(np.arange(4000) % 2, 9 * target + noisy, np.nan),
        "half_known_noise": np.where(np.arange(4000) % 2, noisy, np.nan),
    }
    assert giveaways(cells, target) == ["band", "filled_in_later", "status", "half_known"]


def test_a_regressions_giveaway_is_named():
    price, other = np.random.default_rng(0).normal(size=(2, 500))
    assert giveaways({"log": np.exp(price), "related": price + other}, price) == ["log"]


def test_many_copies_do_not_make_noise_a_giveaway():
    assert "giveaway" not in codes(train(noise(0, 30, 4, copies=60), "lda"))
