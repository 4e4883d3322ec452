"""Models, versions, aliases and their history, and evaluations."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TIME = sa.DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.Boolean, "deleted"),
        *_required(sa.Integer, "last_number", "version_count"),
        sa.Column("latest_version", sa.Integer),
        *_required(_TIME, "created_at", "updated_at"),
        sa.Index("ix_models_deleted_name", "deleted", "name"),
    )
    op.create_table(
        "versions",
        sa.Column("model", sa.String, sa.ForeignKey("models.name"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("from_version", sa.Integer),
        *_required(sa.String, "dataset", "dataset_sha256", "created_by"),
        *_required(_TIME, "created_at"),
        sa.Column("threshold", sa.Double),
        sa.Column("artifact_blob", sa.String, nullable=False, index=True),
        *_required(sa.String, "summary_blob", "baseline_blob", "report_blob"),
        sa.Column("held_out_blob", sa.String),
        sa.Column("positive_class", sa.JSON),
        *_required(sa.JSON, "target", "classes", "features", "algorithm", "request", "reading"),
        *_required(sa.JSON, "example", "metrics", "notices", "warnings"),
    )
    op.create_table(
        "aliases",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.Integer, "number"),
        sa.ForeignKeyConstraint(["model", "number"], ["versions.model", "versions.number"]),
        sa.Index("ix_aliases_model_number", "model", "number"),
    )
    op.create_table(
        "alias_moves",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("model", sa.String, sa.ForeignKey("models.name"), nullable=False),
        *_required(sa.String, "alias", "created_by"),
        sa.Column("version", sa.Integer),
        sa.Column("previous_version", sa.Integer),
        sa.Column("note", sa.String),
        *_required(sa.Boolean, "forced"),
        *_required(_TIME, "created_at"),
        sa.Index("ix_alias_moves_model_id", "model", "id"),
    )
    op.create_table(
        "evaluations",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.String, "dataset", "created_by"),
        *_required(_TIME, "created_at"),
        *_required(sa.JSON, "overview", "result"),
    )
