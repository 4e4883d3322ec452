"""A damaged file is refused, or else gives a model that answers. `FUZZ_ROUNDS` sets the effort."""

import json
import os
import random
import re

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from models.artifact import probe_rows
from models.core.errors import BadInput
from oddsmith_client.converting.document import document_of
from tests.imports.making import (
    NUMBERS,
    QUIET_CATBOOST,
    QUIET_LIGHTGBM,
    QUIET_XGBOOST,
    loans,
    model_of,
)

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
TOKEN = re.compile(r'"[^"]*"|-?[0-9][-+0-9.eE]*|true|false')
STRANGE = [
    *map(
        str, (0, 1, 2, 3, -1, -2, 255, 0.5, 2**31, -(2**31), 2**64, 10**30, 1e308, -1e308, 1e-320)
    ),
    *("NaN", "Infinity", "-Infinity", "nan", "null", "true", "[]", "{}", '""', '"1"', '"\\ud800"'),
    *('"0"', '"-1"', '"99999999999"', ""),
]


@pytest.fixture(scope="module")
def files():
    frame, target = loans(rows=200, classes=3)
    texts = frame.astype({"town": object, "grade": object}).fillna({"town": ""})
    small = {"n_estimators": 1, "max_depth": 3}
    prepared = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), NUMBERS),
        (OneHotEncoder(), ["grade"]),
        sparse_threshold=1,
    )
    cats = {"iterations": 2, "depth": 3, "cat_features": ["town", "grade"], "one_hot_max_size": 20}
    estimators = {
        "lightgbm": lightgbm.LGBMClassifier(**QUIET_LIGHTGBM | small),
        "xgboost": xgboost.XGBClassifier(**QUIET_XGBOOST | small),
        "catboost": catboost.CatBoostClassifier(**QUIET_CATBOOST | cats),
        "depthwise": catboost.CatBoostClassifier(**QUIET_CATBOOST | cats, grow_policy="Depthwise"),
        "logistic": make_pipeline(prepared, LogisticRegression()),
        "forest": make_pipeline(prepared, ensemble.RandomForestClassifier(**small, random_state=0)),
    }
    made = {}
    for name, estimator in estimators.items():
        rows = texts if name in ("catboost", "depthwise") else frame
        document = json.loads(document_of(estimator.fit(rows, target), rows, {})) | {"sample": None}
        made[name] = document["estimator"].get("file") or json.dumps(document)
        if rows is texts:  # Most of the file is a record of training, which is not read.
            whole = json.loads(made[name])
            info = whole["model_info"]
            kept = {"loss_function": info["params"]["loss_function"]}
            whole["model_info"] = {"params": kept, "class_params": info["class_params"]}
            made[name] = json.dumps(whole)
    made["lightgbm"] = re.sub(r"\[(?!categorical_f)[a-z_0-9]+: .*\]\n", "", made["lightgbm"])
    return made


def damaged(text, draw):
    for _ in range(draw.choice((1, 1, 2, 3))):
        tokens = list(TOKEN.finditer(text))
        if len(tokens) < 2:
            break
        one, other = draw.choice(tokens), draw.choice(tokens)
        start, end = text[: one.start()], text[one.end() :]
        text = draw.choice(
            [start + draw.choice(STRANGE) + end] * 8
            + [start + other[0] + end] * 4
            + [start, start + text[other.start() :], f"{start}{one[0]}, {one[0]}{end}"]
        )
    return text


@pytest.mark.parametrize(
    "name", ["lightgbm", "xgboost", "catboost", "depthwise", "logistic", "forest"]
)
def test_fuzz(files, name):
    draw, codes = random.Random(name), set()
    for _ in range(ROUNDS):
        try:
            model = model_of(damaged(files[name], draw))
        except BadInput as refusal:
            codes.add(refusal.code)
            refusal.detail.encode()
            continue
        codes.add("imported")
        rows = probe_rows(model.encoder)
        np.testing.assert_allclose(model.scorer.predict(rows).sum(axis=1), 1)
        parts = model.scorer.explain(rows, np.zeros(len(rows), int), model.classes)
        assert np.isfinite(parts.contributions).all()
    assert {"imported", "invalid_model"} <= codes


def changed(text, field, value):
    return re.sub(rf"\n{field}=\S+", f"\n{field}={value}", text, count=1)


def test_each_fault_is_named(files):
    text = files["lightgbm"]
    for content, cause in (
        (changed(text, "left_child", 0), "cycle"),
        (changed(text, "left_child", 10**6), "child is out of range"),
        (changed(text, "split_feature", 5), "feature is out of range"),
        (changed(text, "leaf_value", "nan"), "leaf's value"),
        (text[: text.index("end of trees")], "stops before the end"),
        (text[: text.index("parameters:")], "stops before its levels"),
        (changed(text, "num_tree_per_iteration", 10**9), "ODDSMITH_MAX_CLASSES"),
        (files["xgboost"].replace('feature":"5"', 'feature":"1000000000"'), "ODDSMITH_MAX_COLUMNS"),
        ('{"learner":' + "[" * 10**6, "nested too deeply"),
        ('{"tree_info": []}', "no model that can be read"),
    ):
        with pytest.raises(BadInput, match=cause):
            model_of(content)


def chain(depth):
    """A tree whose every split has a leaf on its left."""
    size = 2 * depth + 1
    left = [node + 1 if node % 2 == 0 and node < size - 1 else -1 for node in range(size)]
    tree = {
        "left": left,
        "right": [child + 1 for child in left],
        "features": [0] * size,
        "thresholds": [node // 2 for node in range(size)],
        "missing_left": [True] * size,
        "values": [node // 2 for node in range(size)],
        "covers": [1] * size,
    }
    forest = {"type": "trees", "trees": [tree], "base": [0], "link": "identity"}
    return {"oddsmith_pipeline": 1, "estimator": forest, "features": [{"column": "x"}]}


def test_the_deepest_tree():
    model = model_of(chain(1_000))
    rows = probe_rows(model.encoder)
    rows.values[:, 0] = [0, 1, 999, 5_000]
    assert model.scorer.predict(rows).ravel().tolist() == [0, 1, 999, 1_000]
    parts = model.scorer.explain(rows, np.zeros(4, int), ())
    np.testing.assert_allclose(
        parts.base + parts.contributions[:, 0], [0, 1, 999, 1_000], atol=1e-3
    )
    with pytest.raises(BadInput, match="deeper than 1,000"):
        model_of(chain(1_001))
