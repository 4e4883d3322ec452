import numpy as np
import pytest

from models.data.table import Table
from tests.training.making import auc, codes, rows_of, shifted, train


def choose(rows, calibration="auto", **options):
    return train(rows, {"name": "auto", **options}, calibration=calibration, method="none")


def statuses(outcome):
    return {line["name"]: line["status"] for line in outcome.summary["leaderboard"]}


def chessboard(rows):
    values = np.random.default_rng(0).uniform(-1.5, 1.5, size=(rows, 3))
    return rows_of(values, (np.floor(values[:, :2] + 1.5).sum(axis=1) % 2).astype(np.int64))


def test_the_simplest_wins_where_all_could():
    outcome = choose(rows_of(*shifted(rows=1500, shift=1.5)))
    assert outcome.summary["winner"]["algorithm"]["name"] in ("logistic", "lda", "naive_bayes")
    assert "calibration" not in outcome.summary


@pytest.mark.parametrize(("rows", "method"), [(900, "cross_validation"), (9000, "holdout")])
def test_trees_win_on_a_chessboard_and_lines_are_dropped_early(rows, method):
    candidates = [{"name": "lda"}, {"name": "random_forest", "n_estimators": 20}]
    outcome = choose(chessboard(rows), candidates=candidates)
    assert statuses(outcome) == {"random_forest": "chosen", "lda": "dropped"}
    assert outcome.summary["selection"]["method"] == method


def test_an_overconfident_winner_is_calibrated():
    values, target = shifted(rows=1000)
    echoes = values[:, :1] + np.random.default_rng(1).normal(0, 0.1, (1000, 8))
    outcome = choose(rows_of(echoes, target), candidates=[{"name": "naive_bayes"}])
    assert outcome.summary["calibration"]["slope"] == pytest.approx(1 / 8, rel=0.3)


def test_a_winners_priors_are_not_calibrated_away():
    rare = {"name": "lda", "priors": {"0": 0.99, "1": 0.01}}
    outcome = choose(rows_of(*shifted(rows=1000)), candidates=[rare])
    assert "calibration" not in outcome.summary


def test_a_candidate_that_cannot_fit_is_left_out_with_a_warning():
    broken = {"name": "lda", "priors": {"cat": 0.5, "dog": 0.5}}
    outcome = choose(rows_of(*shifted()), candidates=[broken, {"name": "tree"}])
    assert statuses(outcome) == {"tree": "chosen", "lda": "failed"}
    assert "candidate_failed" in codes(outcome)


def test_a_regression_is_chosen_by_its_error():
    values, _ = shifted(rows=400)
    outcome = choose(rows_of(values, values[:, 0] + values[:, 1] * values[:, 2]), "none")
    assert outcome.summary["metric"] == "rmse"
    assert statuses(outcome)["random_forest"] == "chosen"


def test_text_alone_goes_to_the_families_that_read_it():
    target = np.arange(120) % 2
    notes = [f"{'refund now' if spam else 'see you'} message {i}" for i, spam in enumerate(target)]
    outcome = train(rows_of(Table.from_cells({"note": notes}, {"note": "text"}), target), "auto")
    assert statuses(outcome).keys() == {"logistic", "naive_bayes"}
    assert auc(outcome) == 1


def test_rivals_of_a_perfect_candidate_get_only_a_first_round():
    outcome = choose(rows_of(*shifted(shift=20)), candidates=[{"name": "lda"}, {"name": "tree"}])
    lines = [(line["status"], line["rows"]) for line in outcome.summary["leaderboard"]]
    assert lines == [("chosen", 300), ("not_needed", 100)]


def test_rda_takes_the_place_of_qda_where_rows_are_scarce():
    scarce = statuses(choose(rows_of(*shifted(rows=40, columns=15))))
    plenty = statuses(choose(rows_of(*shifted(rows=80, columns=15))))
    assert scarce.keys() - plenty.keys() == {"rda"}
    assert plenty.keys() - scarce.keys() == {"qda"}
