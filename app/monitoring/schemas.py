from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StrictFloat, StringConstraints

from app.registry.drift_schemas import ColumnShift, Shift
from app.registry.report_schemas import Figure, Interval, Metrics, Sparse
from app.web.schemas import Reply, RequestBody, ShortText, WarningOut

Period = Literal["hour", "day", "week", "month"]


class LoggingIn(RequestBody):
    id_column: Annotated[ShortText, StringConstraints(min_length=1)] = Field(
        description="The column that names a row, in predictions and in outcomes."
    )
    keep_days: StrictFloat = Field(default=90, gt=0, le=3660)


class LoggingOut(Reply):
    id_column: str
    keep_days: float
    rows: int = Field(description="How many are stored.")
    outcomes: int = Field(description="How many are stored, with those that were replaced.")
    size: int = Field(description="The bytes that both take.")
    created_at: datetime
    created_by: str


class LoggedRow(Reply):
    at: datetime
    version: int
    shadow: bool = Field(description="True if nobody was given this answer.")
    inputs: dict[str, Any]
    label: str | None = Field(description="Null for a regression, or if the version is deleted.")
    outputs: list[float] = Field(description="Each class's probability, or a regression's value.")


class LoggedOut(Reply):
    id: str
    rows: list[LoggedRow] = Field(description="The latest hundred, the latest first.")
    outcome: str | float | None


class OutcomesOut(Reply):
    rows: int = Field(description="Those that had both an id and an outcome.")
    warnings: list[WarningOut]


class LiveDrift(Reply):
    scores: Shift | None
    columns: list[ColumnShift]


class Figures(Reply):
    rows: int = Field(description="Every row that was scored, even if its id was scored before.")
    shadowed: int = Field(description="Those of the rows that it scored as a shadow.")
    labelled: int = Field(description="Logged ids with an outcome, each by its latest answer.")
    metrics: Metrics = Field(description="Of the labelled rows. Empty if there are none.")
    estimated: Metrics = Field(description="What the probabilities imply. It is not measured.")
    drift: LiveDrift


class PeriodOut(Figures):
    start: datetime


class MonitoredVersion(Figures):
    version: int
    periods: list[PeriodOut] = Field(description="Those with traffic, the earliest first.")


class LiveComparison(Sparse):
    """a's figure less b's: `auc_difference` for classes, and `mse_difference` for a regression."""

    a: int = Field(description="The alias's own version.")
    b: int = Field(description="Its shadow or canary.")
    kind: Literal["shadow", "canary"]
    paired: bool
    rows: int = Field(description="The labelled ids: that both scored, or that either answered.")
    auc_difference: Figure = None
    auc_difference_ci: Interval = None
    mse_difference: Figure = None
    mse_difference_ci: Interval = None
    z: Figure = None
    p_value: Figure = None


class MonitorOut(Reply):
    model: str
    since: datetime | None = Field(description="Moved back to a whole hour.")
    until: datetime | None = Field(description="Moved on to a whole hour.")
    by: Period
    logging: bool = Field(description="Whether rows are logged, without which none is labelled.")
    versions: list[MonitoredVersion] = Field(description="Those with traffic, by number.")
    comparisons: list[LiveComparison]
    dropped: int = Field(description="Rows that were answered, but neither counted nor logged.")
    warnings: list[WarningOut]
