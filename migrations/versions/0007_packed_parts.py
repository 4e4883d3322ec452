"""Datasets may have packed parts, and batch results Arrow blocks.

No table changes, and what is stored stays as it is. The revision keeps earlier releases, which
cannot read the new forms, from starting on this database.
"""

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    pass
