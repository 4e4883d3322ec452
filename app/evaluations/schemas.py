from datetime import datetime
from typing import Annotated, Any

from pydantic import Discriminator, Field, StrictBool, Tag

from app.datasets.subgroups import By
from app.datasets.weights import WeightsAre
from app.registry.drift_schemas import ColumnShift, Shift
from app.registry.report_schemas import Figure, Interval, Metrics, ReportOut
from app.registry.schemas import VersionReference
from app.web.schemas import Name, Reply, RequestBody, ShortText, WarningOut
from models.reports.thresholds import ScoreThreshold, Threshold

MAX_CANDIDATES = 20


class VersionCandidate(RequestBody):
    """A version from the registry."""

    model: Name
    version: VersionReference = "production"
    threshold: Threshold | None = Field(default=None, description="Default: the version's own.")


class ColumnCandidate(RequestBody):
    """A column of scores made elsewhere."""

    column: str
    reverse: StrictBool = Field(
        default=False, description="True if lower scores mean positive, as where higher is safer."
    )
    threshold: ScoreThreshold | None = Field(default=None, description="Default: 0.5.")


def _kind_of(candidate: Any) -> str:
    fields = candidate if isinstance(candidate, dict) else getattr(candidate, "__dict__", {})
    return "scores" if "column" in fields else "registry"


Candidate = Annotated[
    Annotated[VersionCandidate, Tag("registry")] | Annotated[ColumnCandidate, Tag("scores")],
    Discriminator(_kind_of),
]


class EvaluationIn(RequestBody):
    dataset: ShortText
    target: str | None = Field(
        default=None, description="Default: the versions' own. With no labels, only drift is given."
    )
    positive_class: str | StrictBool | int | float | None = Field(
        default=None, description="Default: the first version's; else chosen as in training."
    )
    candidates: list[Candidate] = Field(min_length=1, max_length=MAX_CANDIDATES)
    weights: str | None = Field(default=None, description="A column of row weights.")
    weights_are: WeightsAre = "auto"
    group: str | None = Field(
        default=None, description="A column whose equal rows count once in intervals and tests."
    )
    by: By = Field(default=[])


class ComparisonOut(Reply):
    """DeLong's paired test of two candidates, given by their positions in `candidates`."""

    a: int
    b: int
    rows: int = Field(description="The labelled rows that both have a score for.")
    auc_difference: Figure = Field(description="a's AUC minus b's.")
    auc_difference_ci: Interval
    z: Figure
    p_value: Figure


class DriftOut(Reply):
    candidate: int = Field(description="The version's position in `candidates`.")
    model: str
    version: int
    rows: int
    scores: Shift | None
    columns: list[ColumnShift]


class EvaluationResult(Reply):
    """Also the `result` of the evaluation's job."""

    comparisons: list[ComparisonOut]
    warnings: list[WarningOut]
    drift: list[DriftOut] = Field(description="One for each candidate that is a version.")
    reports: list[ReportOut] = Field(description="One a candidate; none if no row has a label.")


class EvaluationOverview(Reply):
    id: str = Field(description="The id of its job.")
    dataset: str
    target: str | None
    candidates: list[Candidate] = Field(description="With each version as its number.")
    metrics: list[Metrics] = Field(description="Those of each report.")
    comparisons: list[ComparisonOut]
    warnings: list[WarningOut]
    created_at: datetime
    created_by: str


class EvaluationOut(EvaluationOverview):
    result: EvaluationResult
