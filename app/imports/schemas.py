from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from app.web.schemas import Name, ShortText

_Names = list[ShortText] | None


@dataclass(frozen=True)
class ImportOptions:
    classes: Annotated[
        _Names,
        Query(
            description="The labels, in the model's order. Default: the file's, or else 0, 1, ..."
        ),
    ] = None
    positive_class: Annotated[
        ShortText | None,
        Query(description="Default: the one that names an event, or else the second."),
    ] = None
    threshold: Annotated[float | None, Query(description="Default: 0.5.", ge=0, le=1)] = None
    alias: Annotated[
        Name | None,
        Query(description="One to move to the new version. A model's first gets `production`."),
    ] = None
    dataset: Annotated[
        ShortText | None,
        Query(description="Rows that it was not fitted on, for its report and for drift."),
    ] = None
    target: Annotated[ShortText | None, Query(description="The column that it predicts.")] = None
    features: Annotated[
        _Names, Query(description="The columns' names, in the model's order. Default: the file's.")
    ] = None
    categories: Annotated[
        _Names,
        Query(description="LightGBM: the columns that were pandas categories, if any was ordered."),
    ] = None
    iterations: Annotated[
        int | None,
        Query(description="Default: up to the best, after early stopping.", ge=1, le=10**9),
    ] = None
    missing: Annotated[
        float | None,
        Query(
            description="XGBoost: the number for a missing cell; 0 if sparse.", allow_inf_nan=False
        ),
    ] = None


_FILE = {"type": "string", "format": "binary"}
_STUMP = {
    "left_children": [1, -1, -1],
    "right_children": [2, -1, -1],
    "split_indices": [0, 0, 0],
    "split_conditions": [15.0, -2.0, 2.5],
    "default_left": [1, 0, 0],
    "sum_hessian": [140.0, 100.0, 40.0],
    "loss_changes": [280.0, 0.0, 0.0],
    "tree_param": {},
}
_TREES = {"trees": [_STUMP], "tree_info": [0], "gbtree_model_param": {"num_trees": "1"}}
_XGBOOST = {
    "learner": {
        "feature_names": ["mean radius"],
        "gradient_booster": {"name": "gbtree", "model": _TREES},
        "learner_model_param": {"base_score": "[0.5]", "num_class": "0", "num_feature": "1"},
        "objective": {"name": "binary:logistic"},
    },
    "version": [3, 2, 0],
}

IMPORT_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"title": "ModelDocument", "type": "object"},
            "example": _XGBOOST,
        },
        "multipart/form-data": {
            "schema": {
                "title": "ModelFile",
                "type": "object",
                "required": ["file"],
                "additionalProperties": False,
                "properties": {"file": _FILE},
            }
        },
        "application/octet-stream": {"schema": _FILE},
    },
}
