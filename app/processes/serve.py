"""`oddsmith serve`."""

import uvicorn

from app.database import connect
from app.migrate import migrate as upgrade_schema
from app.settings import Settings


def serve(*, host: str, port: int, processes: int, worker: bool, migrate: bool) -> None:
    if migrate:
        upgrade_schema(connect(Settings()))
    uvicorn.run("app.main:create_app", factory=True, host=host, port=port, access_log=False)
