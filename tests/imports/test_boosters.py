"""Each library's own file gives that library's answers."""

import json

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

from models.core.errors import BadInput
from tests.imports.making import (
    NUMBERS,
    QUIET_CATBOOST,
    QUIET_LIGHTGBM,
    QUIET_XGBOOST,
    answers,
    around,
    assert_same,
    features_of,
    loans,
    model_of,
)

FLOAT32 = 1e-6
FRESH = loans(seed=1)[0]


def fit_lightgbm(frame, target, kind=lightgbm.LGBMClassifier, **options):
    fitted = kind(**QUIET_LIGHTGBM | options).fit(frame, target)
    return fitted, fitted.booster_.model_to_string()


def fit_xgboost(frame, target, **options):
    fitted = xgboost.XGBClassifier(**QUIET_XGBOOST | options).fit(frame, target)
    return fitted, fitted.get_booster().save_raw("json")


def fit_catboost(folder, frame, target, categories=(), with_pool=True, **options):
    pool = catboost.Pool(frame, target, cat_features=list(categories))
    fitted = catboost.CatBoostClassifier(**QUIET_CATBOOST | options).fit(pool)
    fitted.save_model(str(folder / "model.json"), format="json", pool=pool if with_pool else None)
    return fitted, (folder / "model.json").read_bytes()


def refusal(content, code, cause, **hints):
    with pytest.raises(BadInput, match=cause) as caught:
        model_of(content, **hints)
    assert caught.value.code == code


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"sigmoid": 0.7},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart", "drop_rate": 0.5},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"min_child_samples": 10_000},
    ],
    ids=str,
)
def test_lightgbm(options, classes):
    fitted, text = fit_lightgbm(*loans(classes=classes), **options)
    rows = pd.concat(
        [
            FRESH,
            FRESH.assign(age=np.nan, grade=None),
            FRESH.assign(town=FRESH.town.cat.rename_categories(str.upper)),
            around(FRESH, "debts", [0, 1e-35, -1e-35, 1e-36, 0.05, 0.15]),
        ]
    ).astype({"town": "category", "grade": "category"})
    assert_same(model_of(text), rows, fitted.predict_proba(rows))


def test_lightgbm_at_its_thresholds():
    fitted, text = fit_lightgbm(*loans())
    splits = fitted.booster_.trees_to_dataframe().query("split_feature == 'net_income'")
    rows = around(FRESH, "net income", splits.threshold.astype(float).clip(-1e30, 1e30))
    assert_same(model_of(text), rows, fitted.predict_proba(rows))


def test_lightgbm_regresses():
    fitted, text = fit_lightgbm(*loans(classes=9), lightgbm.LGBMRegressor)
    assert_same(model_of(text), FRESH, fitted.predict(FRESH))


def test_lightgbm_with_codes_for_levels():
    frame, target = loans()
    frame = frame.assign(town=frame.town.cat.codes * 37, grade=frame.grade.cat.codes)
    fitted = lightgbm.LGBMClassifier(**QUIET_LIGHTGBM)
    fitted.fit(frame, target, categorical_feature=["town"])
    rows = pd.concat([frame, frame.assign(town=5), frame.assign(town=np.nan)])
    assert_same(model_of(fitted.booster_.model_to_string()), rows, fitted.predict_proba(rows))


def test_lightgbm_must_be_told_of_an_ordered_category():
    frame, target = loans()
    frame["grade"] = frame.grade.cat.as_ordered()
    fitted, text = fit_lightgbm(frame, target)
    refusal(text, "categories_required", "ordered")
    assert_same(model_of(text, categories=["town", "grade"]), frame, fitted.predict_proba(frame))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_levels_are_not_pooled(library):
    frame, target = loans(rows=6_000, towns=700)
    if library == "lightgbm":
        fitted, file = fit_lightgbm(frame, target, cat_smooth=1, max_bin=1000, min_child_samples=2)
    else:
        fitted, file = fit_xgboost(frame, target)
    model = model_of(file)
    assert sum(column.name == "town" for column in model.scorer.derivation.columns) > 1
    assert_same(model, frame, fitted.predict_proba(frame), FLOAT32)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"linear_tree": True}, "linear trees"),
        ({"objective": "multiclassova"}, "multiclassova"),
        ({"objective": "poisson", "kind": lightgbm.LGBMRegressor}, "poisson"),
    ],
)
def test_what_lightgbm_cannot_bring(options, cause):
    refusal(fit_lightgbm(*loans(classes=3), **options)[1], "unsupported_model", cause)


@pytest.mark.parametrize(("level", "cause"), [("a ", "another level"), ("", "a missing cell")])
def test_levels_that_our_readers_cannot_tell_apart_are_refused(level, cause):
    frame, target = loans()
    renamed = {"b": level} if level else {"a": level}
    text = fit_lightgbm(frame.assign(grade=frame.grade.cat.rename_categories(renamed)), target)[1]
    refusal(text, "unsupported_model", cause)


def test_levels_may_have_spaces_around_them():
    frame, target = loans()
    frame["town"] = frame.town.cat.rename_categories(lambda town: f" {town}é")
    fitted, text = fit_lightgbm(frame, target)
    assert_same(model_of(text), frame, fitted.predict_proba(frame))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"max_cat_to_onehot": 5},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"missing": 0.1},
        {"tree_method": "exact", "gamma": 6, "enable_categorical": False},
    ],
    ids=str,
)
def test_xgboost(options, classes):
    frame, target = loans(classes=classes)
    columns = NUMBERS if "gamma" in options else frame.columns
    fitted, file = fit_xgboost(frame[columns], target, **options)
    trees = json.loads(file)["learner"]["gradient_booster"]
    first = trees.get("gbtree", trees)["model"]["trees"][0]
    edges = [around(FRESH, name, [*first["split_conditions"], 0.1]) for name in NUMBERS]
    rows = pd.concat([FRESH, FRESH.assign(age=np.nan), *edges])[columns]
    model = model_of(file, missing=options.get("missing"))
    assert_same(model, rows, fitted.predict_proba(rows), FLOAT32)


def test_xgboost_sends_an_unknown_level_as_an_unknown_code():
    fitted, file = fit_xgboost(*loans())
    codes = FRESH.assign(town=99, grade=FRESH.grade.cat.codes).to_numpy(float)
    matrix = xgboost.DMatrix(codes, feature_names=list(FRESH), feature_types=[*"qqcqc"])
    assert_same(
        model_of(file), FRESH.assign(town="T001"), fitted.get_booster().predict(matrix), 1e-6
    )


def test_xgboost_with_whole_numbers_for_levels():
    frame, target = loans()
    frame["town"] = frame.town.cat.rename_categories([70, -5, 1000, 3, 2, 1, 0, 300])
    fitted, file = fit_xgboost(frame, target)
    assert_same(model_of(file), frame, fitted.predict_proba(frame), FLOAT32)


def test_xgboost_after_early_stopping():
    (frame, target), fresh = loans(), loans(rows=40, seed=1)
    fitted = xgboost.XGBClassifier(**QUIET_XGBOOST | {"n_estimators": 50}, learning_rate=1)
    fitted.set_params(early_stopping_rounds=3).fit(frame, target, eval_set=[fresh], verbose=False)
    booster = fitted.get_booster()
    file, every = booster.save_raw("json"), booster.num_boosted_rounds()
    assert fitted.best_iteration + 1 < every
    assert_same(model_of(file), frame, fitted.predict_proba(frame), FLOAT32)
    whole = booster.predict(xgboost.DMatrix(frame, enable_categorical=True))
    assert_same(model_of(file, iterations=every), frame, whole, FLOAT32)


def test_xgboost_fitted_on_a_sparse_matrix():
    frame, target = loans()
    frame = frame[NUMBERS].fillna(0)
    fitted, file = fit_xgboost(sparse.csr_matrix(frame), target)
    expected = fitted.predict_proba(sparse.csr_matrix(frame))
    assert_same(model_of(file, names=NUMBERS, missing=0), frame, expected, FLOAT32)


def test_xgboost_levels_beyond_ascii_are_right_or_refused():
    frame, target = loans()
    frame["town"] = frame.town.cat.rename_categories(lambda town: f"{town}é")
    fitted, file = fit_xgboost(frame, target)
    if json.loads(file)["version"] < [3, 4, 1]:
        refusal(file, "unsupported_model", "beyond ASCII")
    model = model_of(file, levels={"town": list(frame.town.cat.categories)})
    codes = frame.assign(town=frame.town.cat.codes.replace(-1, np.nan), grade=frame.grade.cat.codes)
    assert_same(model, frame, fitted.predict_proba(codes.to_numpy(float)), FLOAT32)


@pytest.mark.parametrize(
    ("options", "classes", "cause"),
    [
        ({"multi_strategy": "multi_output_tree"}, 3, "vectors"),
        ({"booster": "gblinear"}, 2, "gblinear"),
        ({"objective": "binary:hinge"}, 2, "binary:hinge"),
    ],
)
def test_what_xgboost_cannot_bring(options, classes, cause):
    frame, target = loans(classes=classes)
    refusal(fit_xgboost(frame[NUMBERS], target, **options)[1], "unsupported_model", cause)


def as_text(frame):
    return frame.astype({"town": object, "grade": object}).fillna({"town": ""})


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"nan_mode": "Max"}, {"grow_policy": "Depthwise"}, {"grow_policy": "Lossguide"}],
    ids=str,
)
def test_catboost(tmp_path, options, classes):
    frame, target = loans(classes=classes)
    fitted, file = fit_catboost(
        tmp_path, as_text(frame), target, ["town", "grade"], one_hot_max_size=20, **options
    )
    fresh, borders = as_text(FRESH), fitted.get_borders()
    edges = around(fresh, "net income", [b for b in borders[0] if abs(b) < 1e30])
    rows = pd.concat([fresh, fresh.assign(age=np.nan, town="T001"), edges])
    assert_same(model_of(file), rows, fitted.predict_proba(rows))


def test_what_catboost_cannot_bring(tmp_path):
    frame, target = loans(classes=3)
    given = (tmp_path, as_text(frame), target, ["town", "grade"])
    refusal(fit_catboost(*given)[1], "unsupported_model", "CTRs")
    hashed = fit_catboost(*given, with_pool=False, one_hot_max_size=20)[1]
    refusal(hashed, "unsupported_model", "only hashes")
    one_against_all = fit_catboost(*given, loss_function="MultiClassOneVsAll", one_hot_max_size=20)
    refusal(one_against_all[1], "unsupported_model", "MultiClassOneVsAll")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_explanations_are_the_librarys_own_shapley_values(tmp_path, library):
    frame, target = loans()
    if library == "lightgbm":
        fitted, file = fit_lightgbm(frame, target, zero_as_missing=True)
        expected = fitted.predict(frame, pred_contrib=True)
    elif library == "xgboost":
        fitted, file = fit_xgboost(frame, target)
        matrix = xgboost.DMatrix(frame, enable_categorical=True)
        expected = fitted.get_booster().predict(matrix, pred_contribs=True)
    else:
        frame = frame[NUMBERS]
        fitted, file = fit_catboost(tmp_path, frame, target)
        expected = fitted.get_feature_importance(catboost.Pool(frame), type="ShapValues")
    model = model_of(file)
    parts = model.scorer.explain(features_of(model, frame), np.ones(len(frame), int), model.classes)
    np.testing.assert_allclose(np.c_[parts.contributions, parts.base], expected, atol=1e-4)
    odds = np.exp(parts.base + parts.contributions.sum(axis=1))
    np.testing.assert_allclose(odds / (1 + odds), answers(model, frame)[:, 1], atol=1e-6)
