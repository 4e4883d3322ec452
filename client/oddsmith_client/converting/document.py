"""The body of an import: a fitted model, a sample, and the answers that the server must match."""

import json
import re
from typing import Any

import numpy as np

from oddsmith_client.converting.boosters import convert_booster
from oddsmith_client.converting.estimators import convert_estimator
from oddsmith_client.converting.kinds import kinds_of
from oddsmith_client.converting.transformers import Feature, as_json, follow, is_missing
from oddsmith_client.errors import Json, invalid
from oddsmith_client.tables import library_of

#: Of a larger sample, this many rows are compared, spread evenly.
COMPARED_ROWS = 10_000


def document_of(fitted: Any, sample: Any, options: Json) -> bytes:
    """`options` are the route's. `sample` is a frame, or a matrix if the model had no names."""
    if len(getattr(sample, "shape", ())) != 2 or not sample.shape[0]:
        detail = "Give a frame or a matrix of rows as `sample`, on which the import must match."
        raise invalid("sample_required", detail)
    fitted = getattr(fitted, "best_estimator_", fitted)
    sample = _own_columns(fitted, sample)
    own = sample.columns if library_of(sample) else (f"x{n}" for n in range(sample.shape[1]))
    names = list(map(str, options.get("features") or own))
    estimator, features, inputs = fitted, [Feature(name) for name in names], sample
    while "sklearn.Pipeline" in kinds_of(estimator):
        if len(estimator) > 1:
            features, inputs = follow(estimator[:-1], features), estimator[:-1].transform(inputs)
        estimator = estimator[-1]
    described = convert_booster(estimator, inputs)
    if described is None:
        described, features = convert_estimator(estimator, features, inputs)
    rows = np.unique(np.linspace(0, sample.shape[0] - 1, COMPARED_ROWS).astype(int))
    compared = sample.iloc[rows] if library_of(sample) == "pandas" else sample[rows]
    read = {feature.column for feature in features}
    document = {
        "oddsmith_pipeline": 1,
        "estimator": described,
        **as_json(features),
        "classes": np.asarray(getattr(fitted, "classes_", ())).tolist(),
        "sample": {
            "cells": {n: _cells(compared, at) for at, n in enumerate(names) if n in read},
            "answers": _answers(fitted, compared, options).tolist(),
        },
    }
    return json.dumps(document, separators=(",", ":"), default=_plain).encode()


def _own_columns(fitted: Any, sample: Any) -> Any:
    """Without the target or an id, and in the order of training."""
    if not library_of(sample):
        return sample
    # LightGBM writes `_` for each space in a name.
    given = {str(name).replace(" ", "_"): name for name in sample.columns}
    given |= {str(name): name for name in sample.columns}
    names = _names_in_training(fitted)
    absent = [name for name in names if name not in given]
    if names and not absent:
        return sample[[given[name] for name in names]]
    if not all(re.fullmatch(r"(Column_)?\d+", name) for name in names):  # Made up for a matrix.
        raise invalid("missing_column", f"The sample lacks the model's columns {absent[:10]}.")
    return sample


def _names_in_training(fitted: Any) -> list[str]:
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        if (names := getattr(fitted, attribute, None)) is not None:
            return list(map(str, names() if callable(names) else names))
    return []


def _cells(sample: Any, position: int) -> list[Any]:
    if library_of(sample):
        cells = sample[sample.columns[position]].to_list()
    else:
        column = sample[:, [position]]
        cells = (column.toarray() if hasattr(column, "toarray") else column).ravel().tolist()
    return [None if is_missing(cell) else cell for cell in cells]


def _answers(fitted: Any, sample: Any, options: Json) -> Any:
    """A column for each class, or one for a regression."""
    kinds = kinds_of(fitted)
    if "xgboost.Booster" in kinds:
        import xgboost

        matrix = xgboost.DMatrix(sample, missing=options.get("missing"), enable_categorical=True)
        answers = fitted.predict(matrix, iteration_range=(0, options.get("iterations") or 0))
    elif hasattr(fitted, "predict_proba"):
        answers = fitted.predict_proba(sample)
    elif "catboost.CatBoost" in kinds and len(fitted.classes_):
        answers = fitted.predict(sample, prediction_type="Probability")
    else:
        answers = fitted.predict(sample)
    return np.asarray(answers, np.float64).reshape(sample.shape[0], -1)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)
