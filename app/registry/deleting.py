"""Deleting versions and models, and giving up their blobs."""

from itertools import chain

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from app.core.errors import Conflict
from app.core.runtime import Runtime
from app.registry import aliases, gates, service
from app.registry.history import Author
from app.registry.logs import erase_log
from app.registry.tables import GateRow, VersionRow

_SHARED_BLOBS = (
    VersionRow.artifact_blob,
    VersionRow.summary_blob,
    VersionRow.baseline_blob,
    VersionRow.held_out_blob,
)
_IDS_A_STATEMENT = 5000


def delete_version(runtime: Runtime, db: Session, name: str, version: str) -> None:
    model = service.lock_model(db, name)
    row = service.resolve(db, name, version)
    if pointing := service.aliases_by_version(db, name, [row.number])[row.number]:
        raise Conflict(
            "version_in_use",
            f"Version {row.number} has the aliases {pointing}. Move or delete them first.",
        )
    for alias in service.challenged_aliases(db, [name]):
        if row.number in (alias.canary_version, alias.shadow):
            part = "shadow" if row.number == alias.shadow else "canary"
            detail = f"Version {row.number} is the {part} of {alias.name!r}. End that first."
            raise Conflict("version_in_use", detail)
    db.delete(row)
    db.flush()
    model.version_count -= 1
    model.latest_version = db.scalar(select(func.max(VersionRow.number)).filter_by(model=name))
    released = [row.report_blob]
    if not has_version_with(db, row.artifact_blob):
        released += [getattr(row, column.key) for column in _SHARED_BLOBS]
    runtime.blobs.release(db, *filter(None, released))
    runtime.changes.announce(db, "registry")


def delete_model(runtime: Runtime, db: Session, name: str, caller: str) -> None:
    model = service.lock_model(db, name)
    author = Author(caller, note="The model was deleted.", is_admin=True)
    for alias in db.scalars(select(GateRow.alias).filter_by(model=name)).all():
        gates.remove(db, name, alias, author)
    for alias in service.aliases_by_model(db, [name])[name]:
        aliases.remove(db, name, alias, author)
    removal = delete(VersionRow).filter_by(model=name)
    rows = db.execute(removal.returning(VersionRow.report_blob, *_SHARED_BLOBS))
    blobs = list(filter(None, set(chain.from_iterable(rows))))
    for start in range(0, len(blobs), _IDS_A_STATEMENT):
        runtime.blobs.release(db, *blobs[start : start + _IDS_A_STATEMENT])
    erase_log(runtime, db, name)  # After the counts, which is the order in which writers lock them.
    model.deleted, model.version_count, model.latest_version = True, 0, None
    runtime.changes.announce(db, "registry")


def has_version_with(db: Session, artifact_blob: str) -> bool:
    return bool(db.scalar(select(exists().where(VersionRow.artifact_blob == artifact_blob))))
