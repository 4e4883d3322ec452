"""Describes the predict routes for OpenAPI. `LeanRoutes` answers them before FastAPI is reached."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query

from app.prediction.schemas import FILE_TYPES, PredictionsOut, PredictQuery, PredictRequest
from app.registry.schemas import ModelName, VersionName
from app.serving.example import BREAST_CANCER_ROW

router = APIRouter(prefix="/api/v1/models/{name}", tags=["Predicting"])

Request = Annotated[
    PredictRequest,
    Body(
        openapi_examples={
            "rows": {"summary": "One tumour", "value": {"rows": [BREAST_CANCER_ROW]}},
            "explained": {
                "summary": "With an explanation",
                "value": {"rows": [BREAST_CANCER_ROW], "explain": True},
            },
        }
    ),
]
Options = Annotated[PredictQuery, Query()]

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_FILES = {
    "text/csv": {"schema": _FILE},
    FILE_TYPES["json"]: {"schema": {"type": "array", "items": {"type": "object"}}},
    FILE_TYPES["parquet"]: {"schema": _FILE},
}
_ROUTE: dict[str, Any] = {
    "response_model": PredictionsOut,
    "responses": {200: {"content": _FILES}},
    "openapi_extra": {"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
}


@router.post("/predict", **_ROUTE)
def predict(name: ModelName, options: Options, request: Request) -> None:
    """Score JSON rows, or a file, with the model's production version."""


@router.post("/versions/{version}/predict", **_ROUTE)
def predict_with_version(
    name: ModelName, version: VersionName, options: Options, request: Request
) -> None:
    """Score JSON rows, or a file, with any version."""
