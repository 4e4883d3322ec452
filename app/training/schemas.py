"""What a training request may hold."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, ValidatorFunctionWrapHandler, WrapValidator

from app.datasets.subgroups import By
from app.datasets.weights import WeightsAre
from app.registry.schemas import VersionReference
from app.web.schemas import Name, RequestBody, ShortText
from models.base.calibration import Calibration
from models.catalog import Algorithm
from models.data.table import Kind
from models.reports.thresholds import Threshold
from models.training.evaluation import Evaluation

Alias = Annotated[
    Name | None,
    Field(description="An alias to move to the new version. A model's first gets `production`."),
]
_Ids = Annotated[list[ShortText], Field(min_length=1, max_length=100)]
_THRESHOLD = "A row is positive when its probability is at least this: a number, or a rule."


class TrainingRequest(RequestBody):
    """Fit a model on a dataset. Only `dataset` and `target` are required."""

    dataset: ShortText | _Ids = Field(
        description="The id of the dataset to learn from, or a list of ids with the same columns."
    )
    target: str = Field(description="The column to predict.")
    algorithm: Algorithm = Field(default={"name": "auto"}, validate_default=True)
    features: list[str] | None = Field(
        default=None,
        min_length=1,
        description="Default: every other column, except identifiers, constants and dates.",
    )
    exclude: list[str] = Field(default=[], description="Columns to leave out.")
    types: dict[str, Kind] = Field(default={}, description="Overrides the inferred types.")
    task: Literal["classification", "regression"] = "classification"
    positive_class: str | StrictBool | int | float | None = Field(
        default=None,
        description="For two classes. Default: the one that names an event, such as yes, 1, dead "
        "or fraud; else the rarer.",
    )
    weights: str | None = Field(default=None, description="A column of row weights.")
    weights_are: WeightsAre = "auto"
    monotone: dict[str, Literal[-1, 0, 1]] = Field(
        default={},
        description="Columns with which the positive class's probability, or a regression's "
        "value, never falls (1) or never rises (-1).",
    )
    alias: Alias = None
    threshold: Threshold | None = Field(default=None, description=f"{_THRESHOLD} Default: 0.5.")
    calibration: Calibration = Field(
        default="auto",
        description="`auto` is `sigmoid` for AdaBoost, and for the `auto` algorithm's winner "
        "where that lowers the log loss; else `none`.",
    )
    evaluation: Evaluation = Evaluation()
    by: By = Field(default=[])
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same seed gives the same model.")

    @property
    def dataset_ids(self) -> list[str]:
        return [self.dataset] if isinstance(self.dataset, str) else self.dataset

    @property
    def target_kind(self) -> Kind:
        return "number" if self.task == "regression" else "category"


class ThresholdChange(RequestBody):
    """Add a version that is another one with a new threshold, without fitting again."""

    from_version: VersionReference
    threshold: Threshold = Field(description=_THRESHOLD)
    positive_class: str | StrictBool | int | float | None = Field(
        default=None, description="Confirms the version's positive class, where that was a guess."
    )
    alias: Alias = None


def _as_its_kind(body: Any, _: ValidatorFunctionWrapHandler) -> TrainingRequest | ThresholdChange:
    """Unlike a union's, these errors name only the fields of the request that was meant."""
    is_change = isinstance(body, dict) and "from_version" in body
    return (ThresholdChange if is_change else TrainingRequest).model_validate(body)


VersionRequest = Annotated[TrainingRequest | ThresholdChange, WrapValidator(_as_its_kind)]
