from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from models.core import stored
from models.core.errors import DamagedArtifact
from models.data.table import Features, Table
from models.linear.scorer import LinearScorer, softmax
from models.linear.terms import Terms
from tests.support.linear import encode

KINDS = {"size": "number", "colour": "category", "note": "text"}
ENCODER, FEATURES = encode(
    {
        "size": [1, 2, None, 9],
        "colour": ["blue", "red", None, "red"],
        "note": ["a b", "b b", None, "c"],
    },
    KINDS,
)
TERMS = Terms.learn(FEATURES)


def rows(**cells):
    return ENCODER.encode(Table.from_cells(cells, KINDS))


def random_model(classes):
    rng = np.random.default_rng(classes)
    return rng.normal(size=classes), rng.normal(size=(classes, 3)), rng.normal(size=(classes, 3))


def test_levels_are_coded_against_the_first_and_gaps_take_the_median():
    assert TERMS.names == ("size", "colour=red", "colour=(missing)")
    assert_array_equal(TERMS.matrix(FEATURES), [[1, 0, 0], [2, 1, 0], [2, 0, 1], [9, 1, 0]])


def test_an_unknown_level_takes_the_training_average():
    unknown = rows(size=[5], colour=["green"], note=[""])
    assert_array_equal(TERMS.matrix(unknown), [[5, 0.5, 0.25]])


def test_a_gap_that_training_never_saw_counts_as_unknown():
    encoder, features = encode({"colour": ["a", "b", "b", "b"]})
    gap = encoder.encode(Table.from_cells({"colour": [None]}, KINDS))
    assert_array_equal(Terms.learn(features).matrix(gap), [[0.75]])


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [3, 0, 1, 2], [0, 2, 5, 1], [1, 1, 0, 4]])
def test_weights_count_as_copies(weights):
    weighted = Terms.learn(FEATURES, np.array(weights, float))
    copied = Terms.learn(FEATURES.take(np.repeat(np.arange(4), weights)))
    assert weighted.names == copied.names
    assert_allclose(weighted.fills, copied.fills)
    assert_allclose(weighted.means, copied.means)


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_equal_the_matrix_product(classes):
    intercepts, slopes, words = random_model(classes)
    scorer = LinearScorer.from_terms(TERMS, intercepts, slopes, words)
    new = rows(size=[None, 3, -4], colour=["green", None, "blue"], note=["c c z", None, "a"])
    expected = intercepts + TERMS.matrix(new) @ slopes.T + new.words.matrix() @ words.T
    assert_allclose(scorer.scores(new), expected, atol=1e-12)
    assert_allclose(scorer.predict(new), special.softmax(expected, axis=1), atol=1e-12)
    assert_array_equal(scorer.predict(new.take(np.array([2])))[0], scorer.predict(new)[2])


@pytest.mark.parametrize("classes", [2, 4])
def test_the_parts_of_an_explanation_add_up_to_the_log_odds(classes):
    scorer = LinearScorer.from_terms(TERMS, *random_model(classes))
    explained = np.arange(4) % classes
    explanation = scorer.explain(FEATURES, explained, ())
    log_odds = special.logit(scorer.predict(FEATURES)[np.arange(4), explained])
    assert explanation.contributions.shape == (4, 3)
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), log_odds, atol=1e-9)


def test_huge_values_give_finite_answers_on_the_right_side():
    terms = Terms.learn(Features.from_numbers(np.eye(2)))
    slopes = np.array([[0, 0], [1e12, -1e12], [2e12, 0]])
    scorer = LinearScorer.from_terms(terms, np.zeros(3), slopes)
    huge = Features.from_numbers(np.array([[1e300, 0], [-1.7e308, 0], [0, -1e300], [1e300, 1e300]]))
    assert_array_equal(scorer.predict(huge), np.eye(3)[[2, 0, 1, 2]])
    explanation = scorer.explain(huge, np.array([2, 0, 1, 2]), ())
    assert np.isfinite([explanation.base, *explanation.contributions.T]).all()


def test_softmax_survives_impossible_classes():
    scores = np.array([[-np.inf, 0, 0], [-np.inf] * 3, [1e308, -1e308, 0]])
    assert_allclose(softmax(scores), [[0, 0.5, 0.5], [1 / 3] * 3, [1, 0, 0]])


def test_a_stored_scorer_answers_the_same():
    scorer = LinearScorer.from_terms(TERMS, *random_model(2))
    loaded, terms = stored.load(stored.dump([scorer, TERMS]))
    loaded.check(FEATURES, 2)
    terms.check(FEATURES)
    assert_array_equal(loaded.predict(FEATURES), scorer.predict(FEATURES))


@pytest.mark.parametrize("field", ["intercepts", "slopes", "level_effects", "word_effects"])
def test_a_scorer_with_a_short_array_is_refused(field):
    scorer = LinearScorer.from_terms(TERMS, *random_model(2))
    with pytest.raises(DamagedArtifact):
        replace(scorer, **{field: getattr(scorer, field)[1:]}).check(FEATURES, 2)


def test_terms_that_point_past_the_columns_are_refused():
    with pytest.raises(DamagedArtifact):
        replace(TERMS, columns=TERMS.columns + 1).check(FEATURES)


def test_a_cycle_in_a_large_table_does_not_bend_its_medians():
    hours = np.arange(24 * 2000) % 24.0
    features = Features.from_numbers(np.broadcast_to(hours[:, None], (len(hours), 250)))
    assert_allclose(Terms.learn(features).fills, 11.5, atol=1)
