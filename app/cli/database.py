"""For the commands that work on the database itself, rather than through a server."""

from app.migrate import migrate
from app.runtime import Runtime
from app.settings import Settings


def migrated_runtime() -> Runtime:
    runtime = Runtime(Settings())
    migrate(runtime.engine)
    return runtime
