"""For the commands that work on the database itself, rather than through a server."""

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.startup.migrate import prepare_database


def migrated_runtime() -> Runtime:
    runtime = Runtime(Settings())
    prepare_database(runtime.engine, upgrade=True)
    return runtime
