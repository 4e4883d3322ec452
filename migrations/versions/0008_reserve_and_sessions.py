"""The space that PostgreSQL sets aside for a full disk, and sessions that were signed out of."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table("reserve", sa.Column("filler", sa.LargeBinary, nullable=False))
    op.create_table(
        "ended_sessions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
