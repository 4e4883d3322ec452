"""For the commands that work on the database itself, rather than through a server."""

from app.processes.startup import prepare_database
from app.runtime import Runtime
from app.settings import Settings


def migrated_runtime() -> Runtime:
    runtime = Runtime(Settings())
    prepare_database(runtime.engine, upgrade=True)
    return runtime
