"""Deletes what has expired, and merges the small segments that each second of traffic leaves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from time import time_ns

import polars as pl
from sqlalchemy import delete, select

from app.core.database import now
from app.core.errors import Conflict, NotFound
from app.core.runtime import Runtime
from app.core.settings import MIB
from app.datasets import service as datasets
from app.datasets.tables import DatasetRow
from app.monitoring import segments
from app.monitoring.labelled import oldest_kept
from app.monitoring.segments import Stream, read_frame
from app.monitoring.tables import TrafficRow
from app.monitoring.traffic import this_hour
from app.registry.logs import LogRow, SegmentRow, hold_log, remove_segments

KEPT_HOURS = 400 * 24
#: Segments with fewer rows and bytes than this are merged, into up to four times as many.
_FULL_ROWS, _FULL_BYTES = 50_000, 4 * MIB
#: So many of about one size are merged at a time, so that a row is rewritten only a few times.
_AT_ONCE = 8


def expire_traffic(runtime: Runtime) -> None:
    old = TrafficRow.hour < this_hour() - KEPT_HOURS
    with runtime.transaction() as db:
        if db.scalar(select(TrafficRow.hour).where(old).limit(1)) is not None:
            db.execute(delete(TrafficRow).where(old))


def tidy_logs(runtime: Runtime) -> None:
    """Any number of workers may do this at once. With nothing to do, it only reads."""
    with runtime.transaction() as db:
        logs = db.scalars(select(LogRow)).all()
    for log in logs:
        own = SegmentRow.log == log.id
        expired = own & (SegmentRow.last_at < oldest_kept(log))
        with runtime.transaction() as db:
            if db.scalar(select(SegmentRow.id).where(expired).limit(1)) and hold_log(db, log.id):
                remove_segments(runtime, db, expired)
            small = select(SegmentRow).where(
                SegmentRow.rows < _FULL_ROWS, SegmentRow.size < _FULL_BYTES
            )
            rows = db.scalars(small.where(own).order_by(SegmentRow.first_at, SegmentRow.id)).all()
        for group in _groups(log, rows):
            with suppress(NotFound):  # Another worker has merged them, or the log is erased.
                _merge(runtime, group)
        _expire_datasets(runtime, log)


def _expire_datasets(runtime: Runtime, log: LogRow) -> None:
    """Each lasts `keep_days` from when it was made, and then for as long as it is in use."""
    is_old = DatasetRow.created_at < now() - timedelta(days=log.keep_days)
    with runtime.transaction() as db:
        old = db.scalars(select(DatasetRow.id).filter_by(from_log=log.model).where(is_old)).all()
    for dataset_id in old:
        with suppress(Conflict, NotFound), runtime.transaction() as db:
            datasets.delete(runtime, db, dataset_id)


def _groups(log: LogRow, rows: Sequence[SegmentRow]) -> Iterator[list[SegmentRow]]:
    """A segment goes when its last row expires, so none may span more than a day."""
    window = max(int(min(log.keep_days / 24, 1) * 86_400e9), 1)
    current = time_ns() // window
    alike: defaultdict[tuple[Stream, int, int | None], list[SegmentRow]] = defaultdict(list)
    for row in rows:
        tier = row.rows.bit_length() // 3 if row.first_at // window == current else None
        alike[Stream.of(row), row.first_at // window, tier].append(row)
    for (_, _, tier), group in alike.items():
        if len(group) >= (2 if tier is None else _AT_ONCE):
            yield from (pack for pack in _packs(group) if len(pack) > 1)


def _packs(rows: list[SegmentRow]) -> Iterator[list[SegmentRow]]:
    pack: list[SegmentRow] = []
    fullness = 0.0
    for row in rows:
        pack.append(row)
        fullness += max(row.rows / _FULL_ROWS, row.size / _FULL_BYTES, 1 / 500)
        if fullness >= 3:
            yield pack
            pack, fullness = [], 0
    yield pack


def _merge(runtime: Runtime, rows: list[SegmentRow]) -> None:
    stream = Stream.of(rows[0])
    figures = pl.concat((read_frame(runtime, row.figures_blob) for row in rows), rechunk=True)
    inputs = None
    if rows[0].inputs_blob:
        inputs = pl.concat((read_frame(runtime, row.inputs_blob) for row in rows), rechunk=True)
    merged = segments.stage(runtime, stream, figures, inputs, "zstd")
    with runtime.transaction() as db:
        hold_log(db, stream.log)
        parts = SegmentRow.id.in_([row.id for row in rows])
        if len(db.scalars(select(SegmentRow.id).where(parts)).all()) == len(rows):
            remove_segments(runtime, db, parts)
            segments.publish(runtime, db, [merged])
        else:
            runtime.blobs.release(db, *segments.blob_ids([merged]))
