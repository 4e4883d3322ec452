"""An alias, its gate, and the verdicts and history of its moves."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, model_validator

from app.registry.report_schemas import Figure, Interval, Metrics
from app.registry.schemas import CanaryOut, VersionReference
from app.web.schemas import Reply, RequestBody, ShortText, WarningOut

_BOUNDED = [name for name, field in Metrics.model_fields.items() if field.annotation == Figure]

Action = Literal["promotion", "rollback", "traffic", "removal", "gate"]
Bounds = Annotated[dict[str, StrictFloat], Field(max_length=len(_BOUNDED))]


class CanaryIn(RequestBody):
    version: VersionReference
    share: StrictFloat = Field(ge=0, le=1, description="Of the alias's requests.")


class AliasIn(RequestBody):
    """The whole alias: a canary or a shadow that is left out ends."""

    version: VersionReference
    canary: CanaryIn | None = Field(default=None, description="Answers some of the requests.")
    shadow: VersionReference | None = Field(default=None, description="Never answers.")
    note: ShortText | None = Field(default=None, description="Kept in the history.")
    force: StrictBool = Field(
        default=False, description="Move it even if callers would break; for `admin`, past a gate."
    )


class GateIn(RequestBody):
    min: Bounds = Field(default={}, description="The least that each of these metrics may be.")
    max: Bounds = Field(default={}, description="The most that each of these may be.")
    dataset: ShortText | None = Field(
        default=None, description="Judge versions on these rows, in place of their own reports."
    )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        for name in self.min | self.max:
            if name not in _BOUNDED:
                raise ValueError(f"{name[:80]!r} is not a metric. Choose from {_BOUNDED}")
            if name in self.min and name in self.max and self.min[name] > self.max[name]:
                raise ValueError(f"`min.{name}` is above `max.{name}`")
        return self


class GateOut(Reply):
    min: dict[str, float]
    max: dict[str, float]
    dataset: str | None
    created_at: datetime
    created_by: str


class AliasOut(Reply):
    model: str
    alias: str
    version: int
    canary: CanaryOut | None
    shadow: int | None
    gate: GateOut | None
    rollback_version: int | None = Field(
        description="Pointing the alias at this undoes its last promotion, whatever the gate says."
    )


class MoveOut(Reply):
    model: str
    alias: str
    action: Action = Field(description="In `traffic` and `gate`, the version stayed.")
    version: int | None = Field(description="Null where the alias was removed.")
    previous_version: int | None = Field(description="Null where the alias was new.")
    canary: CanaryOut | None
    shadow: int | None
    gate: GateOut | None = Field(description="The gate from then on.")
    note: str | None
    forced: bool = Field(description="Whether `force` overrode a gate or a breaking change.")
    overridden: list[str] = Field(description="What `force` overrode.")
    created_at: datetime
    created_by: str


class MovedOut(MoveOut):
    warnings: list[WarningOut] = Field(default_factory=list)


class Difference(Reply):
    """A paired test of one version's figure minus the other's, on the gate's dataset."""

    metric: Literal["auc", "mse"]
    difference: Figure
    difference_ci: Interval
    p_value: Figure


class Verdict(Reply):
    version: int
    current_version: int | None = Field(description="The version that it is measured against.")
    action: Action
    allowed: bool = Field(description="Whether the move would be made without `force`.")
    gate_failures: list[str]
    breaking_changes: list[str]
    metrics: Metrics = Field(description="The figures that the gate judged.")
    comparison: Difference | None
    warnings: list[WarningOut]
