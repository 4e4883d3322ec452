"""Gates, an alias's canary and shadow, and what each entry of the history did."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "gates",
        sa.Column("model", sa.String, sa.ForeignKey("models.name"), primary_key=True),
        sa.Column("alias", sa.String, primary_key=True),
        sa.Column("min", sa.JSON, nullable=False),
        sa.Column("max", sa.JSON, nullable=False),
        sa.Column("dataset", sa.String, index=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("created_by", sa.String, nullable=False),
    )
    for table, is_indexed in (("aliases", True), ("alias_moves", False)):
        op.add_column(table, sa.Column("canary_version", sa.Integer, index=is_indexed))
        op.add_column(table, sa.Column("canary_share", sa.Double))
        op.add_column(table, sa.Column("shadow", sa.Integer, index=is_indexed))
    for column in (
        sa.Column("action", sa.String, nullable=False, server_default="promotion"),
        sa.Column("overridden", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("gate", sa.JSON),
    ):
        op.add_column("alias_moves", column)
    _name_past_actions()


def _name_past_actions() -> None:
    """Or a version that was rolled back could return past the gate, as if that were the undoing."""
    connection = op.get_bind()
    moves = "SELECT id, model, alias, version, previous_version FROM alias_moves ORDER BY id"
    rename = sa.text("UPDATE alias_moves SET action = :action WHERE id = :id")
    undoes: dict[tuple[str, str], int | None] = {}
    for move_id, model, alias, version, previous in connection.execute(sa.text(moves)).all():
        if version == previous:
            action = "traffic"
        elif version is None or version == undoes.get((model, alias)):
            action, undoes[model, alias] = "removal" if version is None else "rollback", None
        else:
            undoes[model, alias] = previous
            continue
        connection.execute(rename, {"action": action, "id": move_id})
