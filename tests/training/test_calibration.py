import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.calibration import _sigmoid_calibration
from sklearn.metrics import log_loss

from models.artifact import dump_model, load_model
from models.base.calibration import learn_calibrator
from tests.training.making import rows_of, shifted, train


def both(positive):
    return np.column_stack([1 - positive, positive])


def test_the_sigmoid_is_platts_curve_on_the_log_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=2000)
    actual = (random.random(2000) < expit(2.5 * scores - 1)).astype(np.int64)
    slope, offset = _sigmoid_calibration(scores, actual)
    ours = learn_calibrator("sigmoid", both(expit(scores)), actual, None).apply(both(expit(scores)))
    np.testing.assert_allclose(ours[:, 1], expit(-(slope * scores + offset)), atol=5e-4)


@pytest.mark.parametrize("curve", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("classes", [2, 4])
def test_calibration_undoes_overconfidence(curve, classes):
    random = np.random.default_rng(0)
    scores = random.normal(size=(8000, classes))
    truth, boastful = softmax(scores, axis=1), softmax(4 * scores, axis=1)
    actual = random.multinomial(1, truth).argmax(axis=1)
    calibrated = learn_calibrator(curve, boastful[:4000], actual[:4000], None).apply(
        boastful[4000:]
    )
    assert log_loss(actual[4000:], calibrated) < log_loss(actual[4000:], truth[4000:]) + 0.04
    assert calibrated.min() > 0


def test_a_sigmoid_never_reverses_the_ranking():
    scores = np.linspace(0.1, 0.9, 50)
    calibrator = learn_calibrator("sigmoid", both(scores), (scores < 0.5).astype(np.int64), None)
    assert (np.diff(calibrator.apply(both(scores))[:, 1]) > 0).all()


@pytest.mark.parametrize("curve", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("algorithm", ["lda", {"name": "random_forest", "n_estimators": 20}])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_calibrated_model_is_stored_and_explained(curve, algorithm, classes):
    rows = rows_of(*shifted(classes=classes))
    trained = train(rows, algorithm, calibration=curve, method="none").model
    model = load_model(dump_model(trained))
    probabilities = model.predict(rows.table)
    np.testing.assert_array_equal(probabilities, trained.predict(rows.table))

    parts = model.scorer.explain(model.encoder.encode(rows.table), rows.target, model.classes)
    own = probabilities[np.arange(len(rows)), rows.target]
    expected = logit(own) if parts.scale == "log_odds" else own
    np.testing.assert_allclose(parts.base + parts.contributions.sum(axis=1), expected, atol=1e-8)


def test_heavy_weights_on_one_class_do_not_inflate_the_other():
    values, target = shifted(rows=400, columns=2)
    weights = np.where(target, 1.0, 200.0)
    outcome = train(rows_of(values, target, weights=weights), "lda", calibration="sigmoid")
    mean = np.average(outcome.held_out.predictions[:, 1], weights=weights)
    assert mean == pytest.approx(1 / 201, rel=0.1)


def test_an_isotonic_curve_leaves_the_models_own_contributions():
    rows = rows_of(*shifted())
    plain, calibrated = (
        model.scorer.explain(model.encoder.encode(rows.table), rows.target, model.classes)
        for curve in ("none", "isotonic")
        for model in [train(rows, "lda", calibration=curve, method="none").model]
    )
    np.testing.assert_allclose(calibrated.contributions, plain.contributions)
