"""The shapes of a prediction request and its reply."""

from typing import Literal

from pydantic import ConfigDict, Field

from app.reading.options import ReadOptions
from app.scoring.file_formats import MEDIA_TYPES, Format
from app.serving.options import ScoringOptions
from app.web.schemas import Reply, WarningOut

Cell = float | str | bool | None

#: A list of rows has a type of its own, so that `application/json` keeps one schema.
FILE_TYPES = MEDIA_TYPES | {"json": "application/vnd.oddsmith.rows+json"}


class PredictQuery(ReadOptions, ScoringOptions):
    """A file has no envelope, so its options, and how to read it, go in the query."""

    format: Format | None = Field(
        default=None, description="Answer with a file like a batch's, in place of the usual JSON."
    )


class PredictRequest(ScoringOptions):
    rows: list[dict[str, Cell] | list[Cell]] = Field(
        description="Objects keyed by column name, or lists in the order of `columns`."
    )
    columns: list[str] | None = Field(default=None, fail_fast=True)


class ExplanationOut(Reply):
    """`base` plus the contributions is the prediction, on `scale`. Families add fields."""

    model_config = ConfigDict(extra="allow")

    class_: str | None = Field(alias="class", description="The class that is explained.")
    scale: Literal["log_odds", "probability", "value"]
    base: float | None
    contributions: dict[str, float | None]


class ReasonOut(Reply):
    column: str
    value: float | str | None = Field(description="The row's cell, as it was read.")
    contribution: float


class ClassPrediction(Reply):
    label: str
    probabilities: dict[str, float]
    explanation: ExplanationOut | None = None
    reasons: list[ReasonOut] | None = None


class ValuePrediction(Reply):
    value: float
    explanation: ExplanationOut | None = None
    reasons: list[ReasonOut] | None = None


class PredictionsOut(Reply):
    model: str
    version: int
    positive_class: str | None
    threshold: float | None
    warnings: list[WarningOut]
    predictions: list[ClassPrediction | ValuePrediction]
