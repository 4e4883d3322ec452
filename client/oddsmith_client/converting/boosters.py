"""A fitted booster as its own file, with what that file leaves out."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oddsmith_client.converting.kinds import pick
from oddsmith_client.errors import Json
from oddsmith_client.tables import library_of


def convert_booster(booster: Any, inputs: Any) -> Json | None:
    """`inputs` is the sample, as the booster is given it. `None` if this is no booster."""
    if (rule := pick(booster, _RULES)) is None:
        return None
    described: Json = {"type": "booster"}
    if library_of(inputs):
        described["names"] = list(map(str, inputs.columns))
    if library_of(inputs) == "pandas":
        categories = {name: kind for name, kind in inputs.dtypes.items() if kind == "category"}
        described["levels"] = {str(n): kind.categories.tolist() for n, kind in categories.items()}
        described["categories"] = list(described["levels"])
    return described | rule(booster, inputs)


def _lightgbm(fitted: Any, _: Any) -> Json:
    return {"file": getattr(fitted, "booster_", fitted).model_to_string()}


def _xgboost_booster(booster: Any, _: Any) -> Json:
    """Unlike the wrapper, it goes on past the best iteration."""
    return {"file": booster.save_raw("json").decode(), "iterations": booster.num_boosted_rounds()}


def _xgboost(fitted: Any, inputs: Any) -> Json:
    described = _xgboost_booster(fitted.get_booster(), inputs)
    described["iterations"] = getattr(fitted, "best_iteration", described["iterations"] - 1) + 1
    if hasattr(inputs, "tocsr"):  # What a sparse matrix leaves out is missing to XGBoost.
        described["missing"] = 0.0
    elif fitted.missing is not None and not math.isnan(fitted.missing):
        described["missing"] = float(fitted.missing)
    return described


def _catboost(fitted: Any, inputs: Any) -> Json:
    """The model has only hashes of its levels. It takes their names from a pool of rows."""
    import catboost

    positions = fitted.get_cat_feature_indices()
    has_text = fitted.get_text_feature_indices() or fitted.get_embedding_feature_indices()
    pool = catboost.Pool(inputs, cat_features=positions) if positions and not has_text else None
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.json"
        fitted.save_model(str(file), format="json", pool=pool)
        described: Json = {"file": file.read_text(encoding="utf-8")}
    if library_of(inputs):
        names = [inputs.columns[position] for position in positions]
        described["levels"] = {str(n): list(dict.fromkeys(inputs[n].to_list())) for n in names}
    return described


_RULES: dict[str, Callable[[Any, Any], Json]] = {
    "lightgbm.LGBMModel": _lightgbm,
    "lightgbm.Booster": _lightgbm,
    "xgboost.XGBModel": _xgboost,
    "xgboost.Booster": _xgboost_booster,
    "catboost.CatBoost": _catboost,
}
