"""What every family promises. A new family joins by being in the catalog."""

import dataclasses
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import TypeAdapter
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from models import catalog
from models.artifact import check_foreign, dump_model, load_model
from models.core import stored
from models.core.errors import DamagedArtifact
from models.data.encoder import MAX_LEVELS, Encoder
from models.family import Context, Shape
from models.onnx_export.model import to_onnx
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from tests.support.frames import fit, records, rows_of, table_of
from tests.support.onnx_files import run_onnx

#: Families that invert a covariance or a Hessian, and so must say what they dropped or shrank.
INVERTING = {"logistic", "lda", "qda", "rda"}

_RANDOM_ROWS = "Rows are drawn at random, so repeating a row is not the same as weighting it."
_WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
_CLASS_WEIGHTS = "check_class_weight_classifiers"
KNOWN_FAILURES = {
    "rda": {_WEIGHTS: _RANDOM_ROWS},
    "tree": {_CLASS_WEIGHTS: "Leaves grow until they are pure, and then weights change no vote."},
    "random_forest": {_WEIGHTS: _RANDOM_ROWS},
    "bagging": {_WEIGHTS: _RANDOM_ROWS},
    "adaboost": {_CLASS_WEIGHTS: "Each round gives weight back to the class that was missed."},
    "gradient_boosting": {_WEIGHTS: "Weights are scaled to average 1, so they are not counts."},
    "additive": {_WEIGHTS: "Weights are scaled to average 1, so they are not counts."},
    "voting": {_WEIGHTS: "Its default members include a forest, which draws rows at random."},
    "auto": {_WEIGHTS: _RANDOM_ROWS},
}


def small(name):
    """The family with its defaults, but few members."""
    family = catalog.FAMILIES[name]()
    if name == "auto":
        usual = [
            other for other in ("logistic", "naive_bayes", "tree") if other in catalog.FAMILIES
        ]
        return dataclasses.replace(family, candidates=[small(other) for other in usual])
    if name == "additive":
        return family.set_params(strength=1)
    return family.set_params(n_estimators=15) if hasattr(family, "n_estimators") else family


@pytest.fixture(params=catalog.FAMILIES)
def family(request):
    return small(request.param)


def mixed(rows=240, classes=2, seed=0):
    """Two telling numbers, a telling category and a number of noise."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    colours = np.array(["blue", "green", "red"])
    return pd.DataFrame(
        {
            "length": random.normal(1.5 * y, 1),
            "colour": colours[np.where(random.random(rows) < 0.4, y, random.integers(0, 3, rows))],
            "weight": random.normal(10 - y, 1 + y / 4),
            "noise": random.normal(size=rows),
            "y": np.array(["no", "yes", "zzz"])[y],
        }
    )


def with_gaps(frame, seed=0):
    gaps = np.random.default_rng(seed).random(frame.shape) < 0.1
    return frame.mask(gaps & (frame.columns != "y"))


def awkward_rows(classes):
    """Ordinary rows, then missing cells, an unseen level and a row with nothing in it."""
    frame = with_gaps(mixed(150, classes, seed=1))
    frame.loc[1, "colour"] = "mauve"
    frame.loc[2, ["length", "colour", "weight", "noise"]] = None
    return frame.assign(text=np.where(frame.y == "yes", "win a new prize", "see you at lunch"))


def everything(classes):
    frame = with_gaps(mixed(classes=classes))
    wins = np.random.default_rng(2).random(len(frame)) < np.where(frame.y == "yes", 0.7, 0.3)
    return frame.assign(text=np.where(wins, "win win prize", "lunch at noon"))


def assert_probabilities(predicted):
    assert np.isfinite(predicted).all()
    assert (predicted >= 0).all()
    assert_allclose(predicted.sum(axis=1), 1, atol=1e-9)


def auc(fitted, frame):
    predicted = fitted.predict(frame)
    assert_probabilities(predicted)
    return roc_auc_score(frame.y == "yes", predicted[:, 1])


def evaluate(family, frame, target="y"):
    return Plan(rows_of(frame, target), Recipe(family), Evaluation()).run()


def reported_auc(outcome):
    return roc_auc_score(outcome.held_out.actual, outcome.held_out.predictions[:, 1])


def test_follows_scikit_learns_conventions(family):
    known = KNOWN_FAILURES.get(family.name, {})
    results = check_estimator(family, expected_failed_checks=known, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_its_description_builds_the_same_family(family):
    request = json.loads(json.dumps(family.describe()))
    rebuilt = catalog.build(TypeAdapter(catalog.Algorithm).validate_python(request))
    assert rebuilt.describe() == request


def test_cost_grows_with_the_data(family):
    little, large = family.cost(Shape(100, 4, 6, 2)), family.cost(Shape(1_000_000, 40, 60, 3))
    assert 0 < little.seconds < large.seconds
    assert 0 <= little.memory < large.memory


@pytest.mark.parametrize("classes", [2, 3])
class TestAFittedModel:
    def test_answers_the_same_from_its_artifact(self, family, classes):
        fitted, rows = fit(family, everything(classes)), awkward_rows(classes)
        loaded = dataclasses.replace(fitted, model=load_model(dump_model(fitted.model)))
        check_foreign(stored.load(dump_model(fitted.model), trusted=False)["model"])
        assert_array_equal(loaded.predict(rows), fitted.predict(rows))
        before, after = fitted.explain(rows[:5], 1), loaded.explain(rows[:5], 1)
        assert_array_equal(after.contributions, before.contributions)
        assert after.details == before.details
        assert fitted.summary()

    def test_answers_the_same_in_onnx_runtime(self, family, classes):
        fitted, rows = fit(family, with_gaps(mixed(classes=classes))), awkward_rows(classes)
        answers, exact = run_onnx(to_onnx(fitted.model, None, {}), rows)
        assert np.flatnonzero(~exact).tolist() == [1]
        assert_allclose(answers[exact], fitted.predict(rows)[exact], rtol=0, atol=1e-12)

    def test_explanations_add_up_to_the_prediction(self, family, classes):
        fitted, rows = fit(family, everything(classes)), awkward_rows(classes)
        explained = np.arange(len(rows)) % classes
        parts = fitted.explain(rows, explained)
        assert parts.contributions.shape == (len(rows), 5)
        assert np.abs(parts.contributions[:, 0]).max() > 0
        total = parts.base + parts.contributions.sum(axis=1)
        predicted = fitted.predict(rows)[np.arange(len(rows)), explained]
        assert_allclose(expit(total) if parts.scale == "log_odds" else total, predicted, atol=1e-9)
        assert parts.details is None or len(parts.details) == len(rows)
        json.dumps(parts.details, allow_nan=False)

    def test_a_row_alone_equals_that_row_in_a_batch(self, family, classes):
        fitted = fit(family, everything(classes))
        features, scorer = fitted.features(awkward_rows(classes)), fitted.model.scorer
        alone = np.concatenate([scorer.predict(features.take([row])) for row in range(150)])
        many = np.arange(9000) % 150
        assert_allclose(scorer.predict(features.take(many)), alone[many], rtol=0, atol=1e-12)
        assert scorer.predict(features.take(many[:0])).shape == (0, classes)

    def test_huge_values_get_finite_answers(self, family, classes):
        fitted, rows = fit(family, mixed(classes=classes)), mixed(4)
        rows["length"] = [1e300, -1e300, 1.7e308, 0]
        rows["weight"] = [1e300, 1e300, -1.7e308, 1e300]
        assert_probabilities(fitted.predict(rows))
        parts = fitted.explain(rows, 1)
        assert np.isfinite(parts.base + parts.contributions.sum(axis=1)).all()
        json.dumps(parts.details, allow_nan=False)


def test_an_artifact_that_does_not_fit_its_columns_is_refused(family):
    fitted, frame = fit(family, mixed()), mixed()
    narrower = Encoder.learn(table_of(frame[["length"]]))
    with pytest.raises(DamagedArtifact):
        fitted.model.scorer.check(narrower.encode(table_of(frame[["length"]])), 2)
    with pytest.raises(DamagedArtifact):
        fitted.model.scorer.check(fitted.features(frame), 3)


def test_the_seed_alone_decides_the_model(family):
    frame = everything(3)
    one, many = fit(family, frame, seed=7, threads=1), fit(family, frame, seed=7, threads=3)
    assert_array_equal(one.predict(frame), many.predict(frame))


def test_learning_changes_neither_the_sample_nor_the_family(family):
    rows = rows_of(everything(2), weights=np.linspace(0, 2, 240))
    sample, options = rows.encoded(Encoder.learn(rows.table)), family.describe()
    arrays = (sample.features.values, sample.features.words.counts, sample.target, sample.weights)
    copies = [array.copy() for array in arrays]
    family.learn(sample, Context()).summarize()
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
    assert family.describe() == options


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_weights_decide_which_rows_count(family, unit):
    honest, lying = mixed(), mixed(480, seed=1).assign(y=["yes", "no"] * 240)
    weights = np.repeat([unit, 0.0], [240, 480])
    assert auc(fit(family, pd.concat([honest, lying]), weights=weights), mixed(seed=2)) > 0.7


def test_a_class_that_a_fold_lacks_is_not_predicted(family):
    rows = rows_of(mixed(classes=3))
    sample = rows.encoded(Encoder.learn(rows.table))
    scorer = family.learn(sample.take(np.flatnonzero(sample.target != 1)), Context()).scorer
    predicted = scorer.predict(sample.features)
    assert_probabilities(predicted)
    assert not (predicted.argmax(axis=1) == 1).any()


def test_missing_features(family):
    fitted = fit(family, with_gaps(mixed()))
    assert auc(fitted, with_gaps(mixed(seed=1), seed=1)) > 0.7
    assert auc(fit(family, mixed().assign(noise=np.nan)), awkward_rows(2)) > 0.7


def test_classes_with_fewer_rows_than_folds(family):
    five = pd.DataFrame({"a": [5, 6, 4, 7, 4.5], "b": [2, 3, 1, 2.5, 4], "y": [1, 1, 2, 1, 2]})
    outcome = evaluate(family, five)
    assert_probabilities(outcome.held_out.predictions)
    assert outcome.evaluation.method == "out_of_bag" or outcome.evaluation.folds == 2

    lone = mixed(40)
    lone.loc[0, "y"] = "rare"
    outcome = evaluate(family, lone)
    assert_probabilities(outcome.held_out.predictions)
    assert "class_too_small" in {notice.code for notice in outcome.notices}


@pytest.mark.parametrize("spread", [0, 0.1])
def test_perfect_separation(family, spread):
    frame = mixed(60)
    frame["length"] = (frame.y == "yes") + np.random.default_rng(0).uniform(0, spread, 60)
    fitted = fit(family, frame)
    assert auc(fitted, frame) == 1
    assert fitted.summary()
    if family.name == "logistic":
        assert fitted.warnings
        terms = {row["term"]: row for row in fitted.summary()["coefficients"]}
        assert terms["length"]["p_value"] is None


def test_constant_copied_and_collinear_columns(family):
    def redundant(frame):
        return frame.assign(flat=0.1, twin=frame.length, total=frame.length + 2 * frame.weight)

    fitted = fit(family, redundant(mixed()))
    assert auc(fitted, redundant(mixed(seed=1))) > 0.7
    assert fitted.summary()
    if family.name in INVERTING:
        said = " ".join(fitted.warnings.values())
        assert all(name in said for name in ("flat", "twin", "total")), said


def test_only_constant_columns_give_the_base_rate(family):
    frame = pd.DataFrame({"flat": 3.0, "same": "a", "y": ["no", "no", "no", "yes"] * 25})
    fitted = fit(family, frame)
    assert_allclose(fitted.predict(frame)[:, 1], 0.25, atol=0.1)
    assert fitted.summary()


def test_a_level_that_one_class_never_has(family):
    frame = mixed()
    frame.loc[(frame.y == "no") & (frame.colour == "red"), "colour"] = "blue"
    fitted = fit(family, frame)
    assert auc(fitted, frame) > 0.85
    assert fitted.summary()
    if family.name == "qda":
        assert "colour=red" in fitted.warnings["class_covariance_shrunk"]


def test_more_columns_than_rows(family):
    def wide(rows, seed):
        y = np.arange(rows) % 2
        values = np.random.default_rng(seed).normal(2 * y[:, None], 1, (rows, 60))
        return pd.DataFrame(values).add_prefix("x").assign(y=np.where(y, "yes", "no"))

    fitted = fit(family, wide(24, seed=0))
    assert auc(fitted, wide(200, seed=1)) > 0.7
    assert fitted.summary()
    assert fitted.warnings or family.name not in INVERTING


def test_units_do_not_matter(family):
    def rescaled(frame):
        return frame.assign(length=frame.length * 1e9, weight=frame.weight * 1e-9)

    plain = fit(family, mixed()).predict(mixed(seed=1))
    scaled = fit(family, rescaled(mixed())).predict(rescaled(mixed(seed=1)))
    assert_allclose(scaled, plain, atol=1e-7)


@pytest.fixture(scope="module")
def many_levels():
    frame = mixed(50_000)[["length", "y"]].assign(shop=[f"shop {i}" for i in range(50_000)])
    rows = rows_of(frame)
    return rows.encoded(Encoder.learn(rows.table))


def test_a_category_with_50_000_levels(family, many_levels):
    assert len(many_levels.features.columns[1].levels) == MAX_LEVELS
    sample = many_levels.take(np.arange(0, 50_000, 25))
    predicted = family.learn(sample, Context()).scorer.predict(many_levels.features)
    assert_probabilities(predicted)
    assert roc_auc_score(many_levels.target, predicted[:, 1]) > 0.7


@pytest.mark.parametrize(
    ("spam", "ham", "new_spam", "new_ham"),
    [
        ("恭喜你中奖了请领取奖金", "明天我们一起吃午饭", "快来领取奖金", "今天吃午饭吗"),
        ("คุณได้รับรางวัลเงินสด", "พรุ่งนี้ไปกินข้าวกัน", "รับรางวัลทันที", "วันนี้กินข้าวไหม"),
    ],
    ids=["Chinese", "Thai"],
)
@pytest.mark.parametrize("name", [name for name in catalog.FAMILIES if small(name).reads_text()])
def test_text_without_spaces(name, spam, ham, new_spam, new_ham):
    # The padding keeps a text's length from telling its class too.
    texts = [text + f" {row // 4}" * (row // 2) for row, text in enumerate([ham, spam] * 20)]
    fitted = fit(small(name), pd.DataFrame({"text": texts, "y": ["no", "yes"] * 20}))
    predicted = fitted.predict(pd.DataFrame({"text": [new_ham, new_spam]}))
    assert predicted.argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("name", [name for name in catalog.FAMILIES if small(name).reads_text()])
def test_text_stays_sparse(name):
    count, labels = 2000, ["no", "yes"] * 1000
    texts = [f"{label} a{i} b{i} c{i} d{i}" for i, label in enumerate(labels)]
    rows = rows_of(pd.DataFrame({"text": texts, "y": labels}))
    sample = rows.encoded(Encoder.learn(rows.table))
    small(name).learn(sample.take(np.arange(50)), Context())  # Loads the kernels.
    tracemalloc.start()
    try:
        small(name).learn(sample, Context())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * count * sample.features.words.width / 5


def test_copied_rows_do_not_inflate_the_report(family):
    random = np.random.default_rng(3)
    noise = pd.DataFrame(random.normal(size=(100, 12))).add_prefix("x")
    noise["y"] = random.permutation(["no", "yes"] * 50)
    assert reported_auc(evaluate(family, pd.concat([noise] * 6))) < 0.65


def test_natural_repeats_are_not_punished(family):
    random = np.random.default_rng(0)
    sex, deck = random.integers(0, 2, 600), random.integers(0, 3, 600)
    chance = 0.1 + 0.5 * sex + 0.1 * deck
    survived = random.random(600) < chance
    frame = pd.DataFrame({"sex": [f"s{s}" for s in sex], "deck": [f"d{d}" for d in deck]})
    outcome = evaluate(family, frame.assign(y=np.where(survived, "yes", "no")))
    assert reported_auc(outcome) > roc_auc_score(survived, chance) - 0.05


@pytest.fixture(scope="module")
def untidy(api):
    """Labels 1 and 2, of which 2 is rarer; three rows with no label; a text; a giveaway."""
    frame = with_gaps(mixed(180, classes=3)).assign(y=[1, 2, 1] * 60)
    frame["outcome"] = frame.y * 10 + np.linspace(0, 1, 180)
    frame["note"] = [f"the caller asked about order {row} again today" for row in range(180)]
    frame.loc[:2, "y"] = None
    frame["one"], frame["each"] = "same", np.linspace(0.5, 7.7, 180)
    return api.upload(frame), frame


def test_an_untidy_table_through_http(api, family, untidy):
    dataset, frame = untidy
    request = {"exclude": ["one", "each"], "types": {"note": "text"}}
    version = api.train(dataset, "y", family.describe(), **request)
    described = api.read(version)
    assert described["positive_class"] == "2"
    assert api.read(f"{version}/report")["rows"] <= 177
    warnings = {warning["code"]: warning for warning in described["warnings"]}
    assert "3" in warnings["missing_target"]["message"]
    assert warnings["giveaway"]["column"] == "outcome"
    assert family.reads_text() or warnings["text_unused"]["column"] == "note"
    assert api.read(f"{version}/summary")

    for answer in api.predict(version, records(frame[:20]), explain=True)["predictions"]:
        parts = answer["explanation"]
        total = parts["base"] + sum(parts["contributions"].values())
        expected = pytest.approx(answer["probabilities"]["2"], abs=1e-9)
        assert (expit(total) if parts["scale"] == "log_odds" else total) == expected


@pytest.mark.parametrize(("target", "advice"), [("one", "one"), ("each", "regression")])
def test_a_target_with_no_classes_to_learn_is_refused(api, family, untidy, target, advice):
    body = {"dataset": untidy[0], "target": target, "algorithm": family.describe()}
    reply = api.post("/models/refused/versions", params={"wait": 60}, json=body)
    assert reply.status_code == 422
    assert advice in reply.json()["detail"]
