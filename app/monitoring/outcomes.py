"""Reads a table of ids and what came of them, and adds it to a model's log."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sqlalchemy import select

from app.core.runtime import Runtime
from app.monitoring import segments
from app.monitoring.ids import NO_ID, keys_of, spell_ids
from app.monitoring.segments import LABELS, VALUES, Staged, Stream
from app.monitoring.service import require_log, served_version, target_of
from app.reading.cells import listed
from app.reading.formats.detection import code_page_of, open_source
from app.reading.names import match_names, with_invented_names
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit, Source, key
from app.reading.tables import Wanted, read_labels, read_numbers, rule_for
from app.registry.tables import VersionRow
from models.core.errors import BadInput
from models.core.notice import Notice
from models.data.encoder import Input


@dataclass(frozen=True)
class Received:
    segments: list[Staged]
    notices: list[Notice]


def receive(
    name: str, runtime: Runtime, upload: Path, options: ReadOptions, limit: SizeLimit | None = None
) -> Received:
    """Stage the outcomes. Nothing is kept of a table that has a fault."""
    with runtime.transaction() as db:
        log, version = require_log(db, name), served_version(db, name)
        classes = db.scalars(select(VersionRow.classes).filter_by(model=name)).all()
    reader = _Reader(log.id_column, version, {tuple(each) for each in classes}, options)
    stream = Stream(log.id, LABELS if version.classes else VALUES)
    limit = limit or SizeLimit.of(runtime.settings, "max_upload_bytes")
    page, wanted = code_page_of(version.reading), [log.id_column, target_of(version)]
    staged: list[Staged] = []
    try:
        with (
            upload.open("rb") as file,
            open_source(file, options, runtime.settings, limit, page, wanted) as source,
        ):
            staged.extend(segments.stage(runtime, stream, each) for each in reader.frames(source))
    except Exception:
        if staged:
            runtime.blobs.discard(*segments.blob_ids(staged))
        raise
    return Received(staged, [*source.notices, *reader.notices()])


class _Reader:
    def __init__(
        self, id_column: str, version: VersionRow, classes: set[tuple[str, ...]], given: ReadOptions
    ) -> None:
        self._id_column, self._version, self._options = id_column, version, given
        self._classes = [Input("", "category", False, each) for each in classes]
        self._without_id = self._without_outcome = 0

    def frames(self, source: Source) -> Iterator[pl.DataFrame]:
        """Each row is a nanosecond after the one before, so that the last for an id stands."""
        at, target = time.time_ns(), target_of(self._version)
        if not source.names:
            return
        names = with_invented_names(source.names)
        ids, outcomes = map(key, match_names([self._id_column, target], names))
        for chunk in source.chunks:
            own = source.reading | {"missing": self._options.missing or (), "marks_named": True}
            decimal = self._options.decimal or source.reading.get("decimal")
            rule = rule_for(own, self._version.reading, decimal, target)
            frame = pl.DataFrame(
                {
                    "key": keys_of(spell_ids(chunk[ids])),
                    "at": np.arange(at, at := at + len(chunk)),
                    "outcome": self._read(chunk, Wanted(target, "number", outcomes, rule), source),
                }
            )
            named = frame.filter(pl.col("key") != NO_ID)
            whole = named.drop_nulls()
            self._without_id += len(frame) - len(named)
            self._without_outcome += len(named) - len(whole)
            if len(whole):
                yield whole

    def notices(self) -> Iterator[Notice]:
        for code, rows, column in (
            ("missing_id", self._without_id, self._id_column),
            ("missing_target", self._without_outcome, target_of(self._version)),
        ):
            if rows:
                yield Notice(code, f"Left out {rows:,} rows with no value in `{column}`.", column)

    def _read(self, chunk: pl.DataFrame, column: Wanted, source: Source) -> pl.Series:
        if not self._version.classes:
            return read_numbers(chunk, column, source.unit).fill_nan(None)
        labels, positions = read_labels(chunk[column.key], column.rule)
        strangers = [
            label
            for label in labels
            if label is not None and all(known.code(label) < 0 for known in self._classes)
        ]
        if strangers:
            raise BadInput(
                "unknown_class",
                f"`{column.name}` holds {listed(strangers)}, but the model's classes are "
                f"{listed(self._version.classes, 20)}. Relabel those rows, or leave them out.",
            )
        return pl.Series(labels, dtype=pl.Categorical).gather(positions)
