from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Double, ForeignKey, ForeignKeyConstraint, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, now


class ModelRow(Base):
    """A deleted model keeps its row, so that its version numbers are never used again."""

    __tablename__ = "models"
    __table_args__ = (Index(None, "deleted", "name"),)

    name: Mapped[str] = mapped_column(primary_key=True)
    deleted: Mapped[bool] = mapped_column(default=False)
    last_number: Mapped[int] = mapped_column(default=0)
    version_count: Mapped[int] = mapped_column(default=0)
    latest_version: Mapped[int | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now)


class VersionRow(Base):
    """A version made from another shares all of its blobs but the report.

    Text that comes from a dataset is kept in JSON columns, since PostgreSQL's text has no NUL.
    `notices` holds the warnings of training alone, and `warnings` adds those of the report.
    """

    __tablename__ = "versions"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    from_version: Mapped[int | None]
    dataset: Mapped[str]
    dataset_sha256: Mapped[str]
    threshold: Mapped[float | None] = mapped_column(Double)
    target: Mapped[str] = mapped_column(JSON)
    positive_class: Mapped[str | None] = mapped_column(JSON)
    classes: Mapped[list[Any]]
    features: Mapped[list[Any]]
    algorithm: Mapped[dict[str, Any]]
    request: Mapped[dict[str, Any]]
    reading: Mapped[dict[str, Any]]
    example: Mapped[dict[str, Any]]
    metrics: Mapped[dict[str, Any]]
    notices: Mapped[list[Any]]
    warnings: Mapped[list[Any]]
    artifact_blob: Mapped[str] = mapped_column(index=True)
    summary_blob: Mapped[str]
    baseline_blob: Mapped[str]
    held_out_blob: Mapped[str | None]
    report_blob: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]


class Challengers:
    """The other versions that see an alias's requests."""

    canary_version: Mapped[int | None]
    canary_share: Mapped[float | None] = mapped_column(Double)
    shadow: Mapped[int | None]

    @property
    def canary(self) -> dict[str, Any] | None:
        canary = {"version": self.canary_version, "share": self.canary_share}
        return None if self.canary_version is None else canary


class AliasRow(Challengers, Base):
    __tablename__ = "aliases"
    __table_args__ = (
        ForeignKeyConstraint(["model", "number"], ["versions.model", "versions.number"]),
        Index(None, "model", "number"),
        Index(None, "canary_version"),
        Index(None, "shadow"),
    )

    model: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]


class GateRow(Base):
    """It may come before its alias, and outlives it."""

    __tablename__ = "gates"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    min: Mapped[dict[str, Any]]
    max: Mapped[dict[str, Any]]
    dataset: Mapped[str | None] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]


class MoveRow(Challengers, Base):
    """One change of an alias or its gate, with both as they stood afterwards."""

    __tablename__ = "alias_moves"
    __table_args__ = (Index(None, "model", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    alias: Mapped[str]
    version: Mapped[int | None]
    previous_version: Mapped[int | None]
    note: Mapped[str | None]
    action: Mapped[str] = mapped_column(server_default="promotion")
    gate: Mapped[dict[str, Any] | None]
    forced: Mapped[bool]
    overridden: Mapped[list[Any]] = mapped_column(server_default="[]")
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]
