"""Runs revisions on the connection that `app.startup.migrate` has opened and locked."""

from alembic import context

from app.core.database import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
