"""Starting, describing and searching a model's log."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.core.database import new_id
from app.core.errors import Conflict, NotFound
from app.core.runtime import Runtime
from app.monitoring.ids import NO_ID, keys_of, spell_ids
from app.monitoring.labelled import LogReader, Span, oldest_kept, read_log
from app.monitoring.periods import time_of
from app.monitoring.schemas import LoggedOut, LoggedRow, LoggingIn, LoggingOut
from app.monitoring.segments import INPUT, SHADOWED, outputs_of, read_frame
from app.registry.logs import LogRow, SegmentRow, find_log, hold_log, remove_segments
from app.registry.service import (
    LATEST,
    PRODUCTION,
    aliases_by_model,
    get_model,
    lock_model,
    resolve,
)
from app.registry.tables import VersionRow
from models.core.errors import BadInput
from models.core.labels import loose_key

_LISTED_ROWS = 100
_HOW_TO_START = "PUT /models/{name}/logging starts one."


def put_log(runtime: Runtime, db: Session, name: str, asked: LoggingIn, caller: str) -> LogRow:
    lock_model(db, name)
    targets = db.scalars(select(VersionRow.target).filter_by(model=name))
    if loose_key(asked.id_column) in {loose_key(target) for target in targets if target}:
        detail = f"`id_column` must tell rows apart, but `{asked.id_column}` is the target."
        raise BadInput("invalid_column", detail)
    log = find_log(db, name) or LogRow(model=name, created_by=caller)
    if log.id and loose_key(log.id_column) != loose_key(asked.id_column):
        _start_afresh(runtime, db, log)
    log.id_column, log.keep_days = asked.id_column, asked.keep_days
    db.add(log)
    db.flush()
    runtime.changes.announce(db, "registry")
    return log


def _start_afresh(runtime: Runtime, db: Session, log: LogRow) -> None:
    """An outcome under the new id column must not meet a row under the old one."""
    hold_log(db, log.id)
    held = describe(db, log)
    if held.rows or held.outcomes:
        raise Conflict(
            "log_not_empty",
            f"The log holds {held.rows:,} rows and {held.outcomes:,} outcomes by "
            f"`{log.id_column}`, which other ids would match wrongly. To change `id_column`, "
            "erase the log first.",
        )
    remove_segments(runtime, db, SegmentRow.log == log.id)
    log.id = new_id()


def get_log(db: Session, name: str) -> LogRow:
    if log := find_log(db, get_model(db, name).name):
        return log
    raise NotFound("log_not_found", f"The model {name!r} has no prediction log. {_HOW_TO_START}")


def require_log(db: Session, name: str) -> LogRow:
    if log := find_log(db, get_model(db, name).name):
        return log
    raise logging_off(name)


def logging_off(name: str) -> Conflict:
    return Conflict("logging_off", f"That needs a prediction log of {name!r}. {_HOW_TO_START}")


def served_version(db: Session, name: str) -> VersionRow:
    """The version whose target the outcomes are of."""
    return resolve(db, name, aliases_by_model(db, [name])[name].get(PRODUCTION, LATEST))


def target_of(version: VersionRow) -> str:
    """An imported version may name none."""
    return version.target or "outcome"


def describe(db: Session, log: LogRow) -> LoggingOut:
    sums = select(
        func.sum(SegmentRow.rows).filter(SegmentRow.version.is_not(None)),
        func.sum(SegmentRow.rows).filter(SegmentRow.version.is_(None)),
        func.sum(SegmentRow.size),
    ).where(SegmentRow.log == log.id, SegmentRow.last_at >= oldest_kept(log))
    rows, outcomes, size = (int(total or 0) for total in db.execute(sums).one())
    own = {
        name: getattr(log, name) for name in ("id_column", "keep_days", "created_at", "created_by")
    }
    return LoggingOut(rows=rows, outcomes=outcomes, size=size, **own)


def look_up(runtime: Runtime, name: str, wanted: str) -> LoggedOut:
    with runtime.transaction() as db:
        get_log(db, name)
        versions = select(VersionRow.number, VersionRow.classes).filter_by(model=name)
        classes = dict(db.execute(versions).all())
    return read_log(runtime, name, Span(), partial(_look_up, runtime, wanted, classes))


def _look_up(
    runtime: Runtime, wanted: str, classes: dict[int, list[Any]], log: LogReader | None
) -> LoggedOut:
    keys, rows = keys_of(spell_ids([wanted])), []
    if log is None or keys[0] == NO_ID:
        return LoggedOut(id=wanted, rows=[], outcome=None)
    for segment in log.segments:
        figures = read_frame(runtime, segment.figures_blob)
        marks = (figures["key"].to_numpy() == keys[0]) & log.span.holds(figures["at"].to_numpy())
        if len(found := np.flatnonzero(marks)[-_LISTED_ROWS:]):
            inputs = read_frame(runtime, segment.inputs_blob)[found]
            rows += _logged(segment, classes.get(segment.version or 0), figures[found], inputs)
            rows = sorted(rows, key=lambda row: row.at)[-_LISTED_ROWS:]
    places = log.outcomes.find(keys)
    outcome = log.outcomes.cells(places).item() if places[0] >= 0 else None
    return LoggedOut(id=wanted, rows=rows[::-1], outcome=outcome)


def _logged(
    segment: SegmentRow, classes: list[Any] | None, figures: pl.DataFrame, inputs: pl.DataFrame
) -> list[LoggedRow]:
    return [
        LoggedRow(
            at=time_of(figures["at"][row]),
            version=segment.version or 0,
            shadow=segment.kind == SHADOWED,
            inputs={name.removeprefix(INPUT): cell for name, cell in cells.items()},
            label=classes[figures["decided"][row]] if classes else None,
            outputs=[output[row] for output in outputs_of(figures)],
        )
        for row, cells in enumerate(inputs.drop("id").iter_rows(named=True))
    ]
