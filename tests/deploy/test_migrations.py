from alembic import command
from sqlalchemy import inspect

import app.server.application  # noqa: F401  (declares every table)
from app.core.database import Base, connect
from app.core.settings import Settings
from app.startup.migrate import alembic_config


def schema_of(connection):
    """Everything that the database itself reports, but for the order of columns and indexes."""
    inspector = inspect(connection)
    parts = (
        inspector.get_columns,
        inspector.get_foreign_keys,
        inspector.get_indexes,
        inspector.get_unique_constraints,
        inspector.get_check_constraints,
        lambda table: [inspector.get_pk_constraint(table)],
    )
    return {
        table: [sorted(map(repr, part(table))) for part in parts]
        for table in inspector.get_table_names()
        if table != "alembic_version"
    }


def test_the_migrations_give_exactly_the_schema_of_the_tables(storage):
    engine = connect(Settings(**{"database_url": None, **storage}))
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "head")
        migrated = schema_of(connection)
        Base.metadata.drop_all(connection)
        Base.metadata.create_all(connection)
        declared = schema_of(connection)
    engine.dispose()
    assert migrated.keys() == Base.metadata.tables.keys()
    assert migrated == declared
