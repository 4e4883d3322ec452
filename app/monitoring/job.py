"""Makes a dataset of the logged rows that have an outcome."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.core.errors import NotFound
from app.core.scratch import ScratchFolder
from app.datasets import service as datasets
from app.datasets.ingest import ingest
from app.jobs.handler import JobContext, Publish
from app.jobs.service import JobOrder
from app.monitoring.labelled import LogReader, Span, read_log
from app.monitoring.segments import ANSWERS, INPUT, read_frame
from app.monitoring.service import logging_off, require_log, served_version, target_of
from app.reading.options import ReadOptions
from app.registry.logs import SegmentRow, hold_log
from models.core.arrays import Integers
from models.core.errors import BadInput
from models.core.notice import Notice, listing

#: A rough figure, which only picks the queue.
SECONDS_PER_BYTE = 5e-8


class _Part(NamedTuple):
    file: Path
    columns: set[str]
    rows: int


def prepare(db: Session, name: str, span: Span) -> JobOrder:
    log = require_log(db, name)
    size = db.scalar(select(func.sum(SegmentRow.size)).filter_by(log=log.id)) or 0
    version = served_version(db, name)
    payload = {"model": name, "log": log.id, "span": list(span), "target": target_of(version)}
    payload |= {"id_column": log.id_column, "features": [f["name"] for f in version.features]}
    payload["trained_on"] = []
    with suppress(NotFound):
        payload["trained_on"] = [c["name"] for c in datasets.get(db, version.dataset).columns]
    return JobOrder(payload, [], int(size) * SECONDS_PER_BYTE)


def run(job: JobContext) -> Publish:
    runtime, name = job.runtime, job.payload["model"]
    with ScratchFolder() as folder:
        span = Span(*job.payload["span"])
        file, notices = read_log(runtime, name, span, partial(_write, job, folder))
        staged = ingest(runtime, file, ReadOptions())
    staged.profile.warnings.extend(notice.to_json() for notice in notices)
    for column in staged.profile.columns:
        if not column["distinct"] and column["name"] not in job.payload["features"]:
            column["unlogged"] = True
    if job.payload["id_column"] not in job.payload["features"]:
        staged.profile.columns[0]["identifier"] = True  # Even if it looks like a measurement.

    def publish(db: Session) -> dict[str, Any]:
        if not hold_log(db, job.payload["log"]):
            raise logging_off(name)
        dataset = datasets.add(runtime, db, staged, f"{name}: logged rows", job.caller)
        dataset.from_log = name
        return {"dataset": dataset.id, "rows": dataset.rows, "warnings": dataset.warnings}

    return publish


def _write(job: JobContext, folder: Path, log: LogReader | None) -> tuple[Path, list[Notice]]:
    """The id, the columns that the versions read, and the target. Answers would leak."""
    if log is None:
        raise logging_off(job.payload["model"])
    parts: list[_Part] = []
    for frame in _frames(job, log):
        parts.append(_Part(folder / f"{len(parts)}.arrow", set(frame.columns), len(frame)))
        frame.write_ipc(parts[-1].file)
    if not parts:
        raise BadInput(
            "no_labels", "No row that was logged in that time has an outcome. Post some first."
        )
    kept = _fullest(parts, {f"{INPUT}{name}" for name in job.payload["features"]})
    rows = pl.concat([pl.scan_ipc(part.file, glob=False) for part in kept], how="diagonal_relaxed")
    shared = set.intersection(*(part.columns for part in kept))
    logged = [name for name in rows.collect_schema() if name in shared]
    rows.select(**_columns(job.payload, logged)).sink_parquet(folder / "rows")
    return folder / "rows", _partly_logged(parts, kept)


def _fullest(parts: list[_Part], served: set[str]) -> list[_Part]:
    """Those with the most of the served version's columns. Others would bring false blanks."""
    fullest = max((part.columns & served for part in parts), key=len)
    return [part for part in parts if part.columns >= fullest]


def _partly_logged(parts: list[_Part], kept: list[_Part]) -> list[Notice]:
    columns = [part.columns for part in parts]
    patchy = sorted(set.union(*columns) - set.intersection(*columns))
    if not patchy:
        return []
    message = (
        f"Some versions do not read {listing([name.removeprefix(INPUT) for name in patchy])}, so "
        f"those cells were not always logged. The dataset has {sum(p.rows for p in kept):,} of the "
        f"{sum(p.rows for p in parts):,} rows, and fills only the columns that all of those have."
    )
    return [Notice("partly_logged", message)]


def _columns(payload: dict[str, Any], logged: Iterable[str]) -> dict[str, pl.Expr]:
    """Training columns that no version read are empty, so that the datasets can be joined."""
    columns = dict.fromkeys([payload["id_column"], *payload["trained_on"]], pl.lit(None, pl.String))
    columns[payload["id_column"]] = pl.col("id")
    columns |= {name.removeprefix(INPUT): pl.col(name) for name in logged if name.startswith(INPUT)}
    return columns | {payload["target"]: pl.col("outcome")}


def _frames(job: JobContext, log: LogReader) -> Iterator[pl.DataFrame]:
    """Each id's latest row, whichever version answered it."""
    answered = sorted((s for s in log.segments if s.kind == ANSWERS), key=lambda s: s.first_at)
    for done, (segment, rows, places) in enumerate(_latest(log, answered)):
        job.progress(done, len(answered), "joining")
        if len(rows):
            inputs = read_frame(job.runtime, segment.inputs_blob)[rows]
            yield inputs.with_columns(log.outcomes.cells(places).alias("outcome"))


def _latest(
    log: LogReader, segments: Sequence[SegmentRow]
) -> Iterator[tuple[SegmentRow, Integers, Any]]:
    rows, places, times = [], [], []
    for segment in segments:
        figures, found = log.figures(segment)
        rows.append(np.flatnonzero(found >= 0))
        places.append(found[rows[-1]])
        times.append(figures["at"].to_numpy()[rows[-1]])
    if segments:
        marks = log.are_latest(np.concatenate(places), np.concatenate(times))
        for at, latest in enumerate(np.split(marks, np.cumsum(list(map(len, rows)))[:-1])):
            yield segments[at], rows[at][latest], places[at][latest]
