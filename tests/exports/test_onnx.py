"""ONNX Runtime gives our answers, for every scorer that a version can hold."""

import inspect
import json

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import TypeAdapter

from models import catalog
from models.base.calibration import Bounded, Calibrator, learn_calibrator
from models.base.model import Model
from models.base.scorer import Scorer
from models.core.errors import BadInput
from models.data.encoder import Encoder
from models.family import Context
from models.onnx_export import graph
from models.onnx_export.calibrators import calibrate
from models.onnx_export.model import to_onnx
from models.onnx_export.scorers import predict
from models.training.rows import LabelledRows
from tests.support.exported import VARIANTS, customers
from tests.support.frames import Fit, fit, table_of
from tests.support.onnx_files import run_onnx


def build(algorithm):
    return catalog.build(TypeAdapter(catalog.Algorithm).validate_python(algorithm))


def assert_same(fitted, frame, tolerance=1e-12):
    answers, exact = run_onnx(to_onnx(fitted.model, 0.5, {}), frame)
    assert_allclose(answers[exact], fitted.predict(frame)[exact], rtol=0, atol=tolerance)
    assert np.isfinite(answers).all()
    return exact


def kinds_of(base):
    below = [kind for each in base.__subclasses__() for kind in (each, *kinds_of(each))]
    return [k for k in below if k.__module__.startswith("models.") and not inspect.isabstract(k)]


@pytest.mark.parametrize(("base", "export"), [(Scorer, predict), (Calibrator, calibrate)])
def test_every_scorer_and_calibrator_has_an_export(base, export):
    assert len(kinds_of(base)) >= 4
    assert [kind for kind in kinds_of(base) if kind not in export.registry] == []


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_options_that_change_the_scorer(variant, classes):
    fitted, rows = fit(build(VARIANTS[variant]), customers(400, classes)), customers(300, seed=1)
    assert assert_same(fitted, rows).all()

    rows.loc[0, "region"], rows.loc[1, "shop"], rows.loc[2, "age"] = "moon", "new", np.nan
    rows.loc[3:5, "age"] = [1e300, -1.7e308, np.inf]
    exact = assert_same(fitted, rows.drop(index=5))
    assert not exact[:2].any()
    assert exact[3:].all()
    assert not run_onnx(to_onnx(fitted.model, 0.5, {}), rows[5:6])[1].any()


@pytest.mark.parametrize("name", ["logistic", "naive_bayes", "qda"])
def test_without_trees_an_unknown_level_and_a_new_gap_get_our_answer(name):
    fitted, rows = fit(build({"name": name}), customers(400)), customers(20, seed=1)
    rows = rows.assign(region="moon", age=np.nan)
    answers, _ = run_onnx(to_onnx(fitted.model, 0.5, {}), rows)
    assert_allclose(answers, fitted.predict(rows), rtol=0, atol=1e-12)


def test_a_tree_takes_the_heavier_side_where_we_take_both():
    frame = pd.DataFrame({"x": [0.0] * 30 + [1.0] * 70, "y": ["no"] * 30 + ["yes"] * 70})
    for cells, odd in ((frame.x, np.nan), (frame.x.map({0: "a", 1: "b"}), "c")):
        fitted = fit(build({"name": "tree"}), frame.assign(x=cells))
        rows = pd.DataFrame({"x": [cells[99], odd]})
        answers, exact = run_onnx(to_onnx(fitted.model, 0.5, {}), rows)
        assert exact.tolist() == [True, False]
        assert_array_equal(answers[1], answers[0])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["logistic", "tree", "gradient_boosting"])
def test_pooled_levels(name, classes):
    frame = customers(900, classes, shops=400)[["age", "shop", "y"]]
    fitted = fit(build({"name": name}), frame)
    assert fitted.model.encoder.inputs[1].pooled
    assert assert_same(fitted, frame).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("curve", ["sigmoid", "isotonic", "bounded"])
def test_calibration(curve, classes):
    fitted, rows = fit(build({"name": "lda"}), customers(400, classes)), customers(300, classes, 1)
    actual = np.searchsorted(fitted.model.classes, rows.y)
    learned = curve != "bounded" and learn_calibrator(curve, fitted.predict(rows), actual, None)
    calibrated = Fit(fitted.model.calibrated(learned or Bounded(0.1)), fitted.fitted)
    assert assert_same(calibrated, customers(300, seed=2), tolerance=1e-10).all()


@pytest.mark.parametrize("name", ["random_forest", "gradient_boosting"])
def test_a_regression(name):
    frame = customers(200).drop(columns="y")
    rows = LabelledRows(table_of(frame.drop(columns="age")), frame.age.to_numpy(), (), None, None)
    encoder = Encoder.learn(rows.table)
    fitted = build({"name": name, "n_estimators": 40}).learn(rows.encoded(encoder), Context())
    assert assert_same(Fit(Model(encoder, fitted.scorer, (), None), fitted), frame, 1e-10).all()


@pytest.mark.parametrize("name", ["logistic", "qda", "naive_bayes", "random_forest", "adaboost"])
def test_a_model_that_learned_nothing(name):
    frame = pd.DataFrame({"flat": 3.0, "same": "a", "y": ["no", "no", "no", "yes"] * 10})
    assert assert_same(fit(build({"name": name}), frame), frame).all()


def test_any_column_name_is_its_inputs_name():
    names = {"age": "exact", "income": "t0", "region": "région / ville", "shop": "t_1"}
    frame = customers(100).rename(columns=names)
    fitted = fit(build({"name": "lda"}), frame)
    assert assert_same(fitted, frame).all()
    file = onnx.load_from_string(to_onnx(fitted.model, 0.3, {}))
    assert [each.name for each in file.graph.input] == list(frame.columns[:-1])
    assert [each.name for each in file.graph.output] == ["probabilities", "exact_"]
    facts = {each.key: json.loads(each.value) for each in file.metadata_props}
    assert facts == {"classes": ["no", "yes"], "positive_class": "yes", "threshold": 0.3}


def test_a_graph_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(BadInput, match="larger than"):
        to_onnx(fit(build({"name": "lda"}), customers(100)).model, 0.5, {})
