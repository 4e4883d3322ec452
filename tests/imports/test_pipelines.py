"""What the client makes of a pipeline gives its answers, also on rows unlike the sample's."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from oddsmith_client import InvalidRequest
from oddsmith_client.converting.document import document_of
from tests.imports.making import (
    NUMBERS,
    QUIET_CATBOOST,
    QUIET_LIGHTGBM,
    QUIET_XGBOOST,
    around,
    assert_same,
    loans,
    model_of,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LEVELS = ["town", "grade"]
AS_TEXT = dict.fromkeys(LEVELS, "str")
FRESH = loans(rows=200, seed=1)[0].astype(AS_TEXT)
ROWS = pd.concat(
    [
        FRESH,
        FRESH.assign(age=np.nan, town="T001"),
        FRESH.assign(grade=np.nan).astype(AS_TEXT),
        around(FRESH, "debts", [-0.15, -0.05, 0.05, 0.1, 0.15]),
        around(FRESH, "age", np.arange(30, 50, 0.5)),
    ]
)


def split(numbers, levels, **options):
    steps = [make_pipeline(*each) if each else "passthrough" for each in (levels, numbers)]
    return make_column_transformer((steps[0], LEVELS), (steps[1], NUMBERS), **options)


UNKNOWN_IS_9 = {"handle_unknown": "use_encoded_value", "unknown_value": 9}
PREPARATIONS = {
    "usual": split(
        [SimpleImputer(strategy="median"), pre.StandardScaler()],
        [SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")],
    ),
    "sparse": split(
        [SimpleImputer(add_indicator=True), pre.RobustScaler()],
        [pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=6, drop="first")],
        sparse_threshold=1,
    ),
    "ordinal": split(
        [pre.MinMaxScaler(), SimpleImputer(strategy="constant", fill_value=-1)],
        [
            SimpleImputer(strategy="constant", fill_value="none", add_indicator=True),
            pre.OrdinalEncoder(**UNKNOWN_IS_9),
            pre.MaxAbsScaler(),
        ],
    ),
    "selected": make_pipeline(
        split(
            [SimpleImputer()],
            [pre.OrdinalEncoder(**UNKNOWN_IS_9, encoded_missing_value=-2, max_categories=5)],
        ),
        SelectKBest(k=4),
        pre.StandardScaler(),
    ),
}
ESTIMATORS = {
    "logistic": LogisticRegression(),
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(4, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=4),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=4),
    "lightgbm": lightgbm.LGBMClassifier(**QUIET_LIGHTGBM),
    "xgboost": xgboost.XGBClassifier(**QUIET_XGBOOST),
    "catboost": catboost.CatBoostClassifier(**QUIET_CATBOOST),
}


def assert_converts(pipeline, classes=2, rows=ROWS, types=AS_TEXT):
    frame, target = loans(rows=300, classes=classes)
    frame = frame.astype(types)[rows.columns]
    fitted = pipeline.fit(frame, target)
    model = model_of(document_of(fitted, frame, {}))
    tolerance = 1e-6 if "XGB" in repr(getattr(pipeline, "steps", "")) else 1e-11
    assert_same(model, rows, fitted.predict_proba(rows), tolerance)


@pytest.mark.parametrize("preparation", PREPARATIONS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_pipeline(preparation, estimator):
    steps = clone(PREPARATIONS[preparation]), clone(ESTIMATORS[estimator])
    if (preparation, estimator) == ("sparse", "histogram"):
        steps[0].set_params(sparse_threshold=0)  # It takes no sparse matrix.
    assert_converts(make_pipeline(*steps), classes=3 if preparation == "ordinal" else 2)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesClassifier(4, random_state=0),
        ensemble.RandomForestClassifier(4, class_weight="balanced", random_state=0),
        make_pipeline(pre.MinMaxScaler(clip=True), DecisionTreeClassifier(random_state=0)),
        make_pipeline(
            SimpleImputer(), ensemble.GradientBoostingClassifier(n_estimators=4, loss="exponential")
        ),
    ],
    ids=["extra trees", "forest", "clipped", "exponential"],
)
def test_numbers_with_gaps(estimator):
    assert_converts(estimator, rows=ROWS[NUMBERS])


def test_histogram_boosting_on_categories():
    types = dict.fromkeys(LEVELS, "category")
    booster = ensemble.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=5)
    assert_converts(clone(booster), 3, ROWS.astype(types), types)
    encoder = split([], [pre.OrdinalEncoder(**UNKNOWN_IS_9)])
    assert_converts(make_pipeline(encoder, booster.set_params(categorical_features=[0, 1])))


def test_a_booster_whose_categories_pass_through():
    types = dict.fromkeys(LEVELS, "category")
    scaler = split([pre.StandardScaler()], []).set_output(transform="pandas")
    pipeline = make_pipeline(scaler, clone(ESTIMATORS["lightgbm"]))
    assert_converts(pipeline, rows=ROWS.astype(types), types=types)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ((PCA(), LogisticRegression()), "PCA"),
        ((pre.FunctionTransformer(np.abs), LogisticRegression()), "FunctionTransformer"),
        ((SimpleImputer(missing_values=-1), LogisticRegression()), "missing_values"),
        ((LinearSVC(),), "LinearSVC"),
    ],
)
def test_what_cannot_be_converted_is_named(steps, cause):
    frame, target = loans(rows=50)
    frame = frame[NUMBERS].fillna(0)
    with pytest.raises(InvalidRequest, match=cause) as caught:
        document_of(make_pipeline(*steps).fit(frame, target), frame, {})
    assert caught.value.code == "unsupported_model"
