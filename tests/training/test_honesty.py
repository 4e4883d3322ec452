"""On noise, a report must not find a signal; on a signal, it must not lose it."""

import numpy as np
import pytest

from models.table import Table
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
    algorithm = {"name": "auto", "candidates": UNLIKE}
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
    }
    assert giveaways(cells, target) == ["band", "filled_in_later", "status"]


def test_a_regressions_giveaway_is_named():
    price, other = np.random.default_rng(0).normal(size=(2, 500))
    assert giveaways({"log": np.exp(price), "related": price + other}, price) == ["log"]


def test_many_copies_do_not_make_noise_a_giveaway():
    assert "giveaway" not in codes(train(noise(0, 30, 4, copies=60), "lda"))
