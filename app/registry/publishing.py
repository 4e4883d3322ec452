"""Adding a version: its blobs are staged first, and one short transaction then makes it appear."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from app.core.blobs.store import Blob
from app.core.database import now
from app.core.errors import Conflict, NotFound
from app.core.json_values import encode_json
from app.core.runtime import Runtime
from app.registry import aliases, service
from app.registry.contents import report_at
from app.registry.deleting import has_version_with
from app.registry.history import Author
from app.registry.tables import AliasRow, ModelRow, VersionRow
from app.registry.trials import Trials
from models.artifact import dump_model
from models.base.model import Model
from models.core import stored
from models.core.notice import Notice
from models.core.threads import map_ahead
from models.reports.drift import Baseline
from models.reports.held_out import HeldOut


@dataclass(frozen=True, kw_only=True)
class NewVersion:
    """`warnings` are those of training; the report adds its own.

    With no `alias`, a model's first version gets `production` unless `serve_if_first` is off.
    """

    name: str
    dataset: str
    dataset_sha256: str
    target: str
    algorithm: dict[str, Any]
    request: dict[str, Any]
    model: Model
    threshold: float | None
    summary: dict[str, Any]
    held_out: HeldOut | None
    baseline: Baseline
    warnings: Sequence[Notice]
    example: dict[str, Any]
    reading: dict[str, Any]
    alias: str | None
    created_by: str
    serve_if_first: bool = True


@dataclass(frozen=True)
class StagedVersion:
    """A row that lacks only its number, and the blobs that it is the first to refer to."""

    row: VersionRow
    blobs: Sequence[Blob]
    alias: str | None
    serve_if_first: bool = False
    trials: Trials = field(default_factory=Trials)


def stage(runtime: Runtime, new: NewVersion) -> StagedVersion:
    """Build the report and write the blobs. Call this outside any write transaction."""
    row = describe(new)

    def contents() -> Iterator[tuple[str, bytes]]:
        yield "artifact_blob", dump_model(new.model)
        yield "report_blob", _add_report(row, new.held_out)
        yield "summary_blob", encode_json(new.summary)
        yield "baseline_blob", stored.dump(new.baseline)
        if new.held_out is not None:
            yield "held_out_blob", stored.dump(new.held_out.for_storage())

    def write(named: tuple[str, bytes]) -> Blob:
        blob = runtime.blobs.stage(named[1])
        setattr(row, named[0], blob.id)
        return blob

    # The database takes one while the next is made.
    blobs = list(map_ahead(write, contents(), threads=1))
    trials = Trials({row.artifact_blob: (new.model, new.baseline)})
    return StagedVersion(row, blobs, new.alias, new.serve_if_first, trials)


def stage_report(runtime: Runtime, row: VersionRow, held_out: HeldOut | None) -> Blob:
    blob = runtime.blobs.stage(_add_report(row, held_out))
    row.report_blob = blob.id
    return blob


def publish(runtime: Runtime, db: Session, staged: StagedVersion) -> dict[str, Any]:
    """Number the version and move its alias. Returns the job's result. May raise `NotReady`."""
    # A copy, so that a transaction that is rolled back can be tried again.
    row = copy_of(staged.row)
    model = _lock_or_create(db, row.model)
    if row.from_version is not None and not has_version_with(db, row.artifact_blob):
        raise NotFound("version_not_found", f"Version {row.from_version} has since been deleted.")
    is_first = model.version_count == 0
    model.last_number += 1
    model.version_count += 1
    row.number = model.latest_version = model.last_number
    row.created_at = now()
    db.add(row)
    db.flush()
    for blob in staged.blobs:
        runtime.blobs.keep(db, blob)
    alias = staged.alias or (service.PRODUCTION if is_first and staged.serve_if_first else None)
    refusals = _move_alias(runtime, db, staged.trials, alias, row) if alias else []
    runtime.changes.announce(db, "registry")
    pointers = service.aliases_by_model(db, [row.model])[row.model]
    return {
        "model": row.model,
        "version": row.number,
        "serving_version": pointers.get(service.PRODUCTION),
        "aliases": [name for name, number in pointers.items() if number == row.number],
        "positive_class": row.positive_class,
        "threshold": row.threshold,
        "metrics": row.metrics,
        "warnings": [*refusals, *row.warnings],
    }


def copy_of(row: VersionRow) -> VersionRow:
    return VersionRow(**{column.key: getattr(row, column.key) for column in VersionRow.__table__.c})


def without_alias(request: dict[str, Any]) -> dict[str, Any]:
    """Posted again, it must serve a new model's first version, yet move no existing alias."""
    return {name: value for name, value in request.items() if name != "alias"}


def _add_report(row: VersionRow, held_out: HeldOut | None) -> bytes:
    """Give the row its metrics and warnings, and return the whole report."""
    report = report_at(row, held_out, row.threshold)
    row.metrics, row.warnings = report["metrics"], report["warnings"]
    return encode_json(report)


def describe(new: NewVersion) -> VersionRow:
    classes, positive = new.model.classes, new.model.positive
    is_default = new.alias is None and new.serve_if_first
    return VersionRow(
        model=new.name,
        dataset=new.dataset,
        dataset_sha256=new.dataset_sha256,
        threshold=None if positive is None else new.threshold,
        target=new.target,
        positive_class=None if positive is None else classes[positive],
        classes=list(classes),
        features=[{"name": known.name, "type": known.kind} for known in new.model.encoder.inputs],
        algorithm=new.algorithm,
        request=without_alias(new.request) if is_default else new.request,
        reading=new.reading,
        example=new.example,
        notices=[notice.to_json() for notice in new.warnings],
        created_by=new.created_by,
    )


def _lock_or_create(db: Session, name: str) -> ModelRow:
    """One statement, which concurrent first versions cannot race."""
    insert = sqlite.insert if db.get_bind().dialect.name == "sqlite" else postgresql.insert
    upsert = insert(ModelRow).values(name=name)
    upsert = upsert.on_conflict_do_update(index_elements=["name"], set_={"updated_at": now()})
    model = db.scalars(upsert.returning(ModelRow).execution_options(populate_existing=True)).one()
    if model.deleted:
        model.deleted, model.created_at = False, now()
    return model


def _move_alias(
    runtime: Runtime, db: Session, trials: Trials, alias: str, row: VersionRow
) -> list[dict[str, Any]]:
    """A move that is refused is no reason to lose the version."""
    before = db.get(AliasRow, (row.model, alias), populate_existing=True)
    canary, shadow = (before.canary_version, before.shadow) if before else (None, None)
    change = aliases.Change(
        alias, row, shadow=service.resolve(db, row.model, shadow) if shadow else None
    )
    author = Author(row.created_by, note="Moved by the request that made the version.")
    try:
        _, notices = aliases.move(runtime, db, trials, change, author)
    except Conflict as refusal:
        return [Notice("alias_not_moved", refusal.detail).to_json()]
    if canary:
        message = f"Version {canary} is no longer the canary of {alias!r}, since that has moved."
        notices.append(Notice("canary_ended", message))
    return [notice.to_json() for notice in notices]
