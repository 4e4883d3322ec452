"""Hourly counts of each version's traffic, and prediction logs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "traffic",
        sa.Column("model", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("hour", sa.Integer, primary_key=True, index=True),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("rows", "shadowed", "unshadowed", "dropped")
        ),
        sa.Column("counts", sa.LargeBinary),
        sa.Column("writers", sa.JSON, nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"], ["versions.model", "versions.number"], ondelete="CASCADE"
        ),
    )
    op.create_table(
        "logs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("model", sa.String, sa.ForeignKey("models.name"), nullable=False, unique=True),
        sa.Column("id_column", sa.String, nullable=False),
        sa.Column("keep_days", sa.Double, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_by", sa.String, nullable=False),
    )
    op.create_table(
        "log_segments",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("log", sa.String, sa.ForeignKey("logs.id"), nullable=False, index=True),
        sa.Column("kind", sa.String, nullable=False),
        *(sa.Column(name, sa.Integer) for name in ("version", "main", "canary", "shadow")),
        sa.Column("first_at", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("figures_blob", sa.String, nullable=False),
        sa.Column("inputs_blob", sa.String),
    )
