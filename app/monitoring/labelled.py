"""Joins a log's answers to its outcomes, a segment at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
from sqlalchemy import select

from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.monitoring.ids import NO_ID, KeyIndex, Keys, Places, latest_rows
from app.monitoring.segments import LABELS, VALUES, outputs_of, read_frame
from app.registry.logs import LogRow, SegmentRow, find_log
from app.registry.tables import VersionRow
from models.core.arrays import Array, Floats, Integers, Mask
from models.data.encoder import Input
from models.reports.held_out import HeldOut

T = TypeVar("T")

_READ_TRIES = 5
_BLOCK_ROWS = 2**16


class Span(NamedTuple):
    """From `start` up to `end`, in nanoseconds since 1970."""

    start: int = 0
    end: int = 2**63 - 1

    def holds(self, times: Integers) -> Mask:
        return (times >= self.start) & (times < self.end)


def oldest_kept(log: LogRow) -> int:
    return time.time_ns() - int(log.keep_days * 86_400e9)


@dataclass(frozen=True, eq=False)
class Labelled:
    """Answers that have an outcome. `places` are their ids' places among the outcomes."""

    places: Places
    times: Integers
    actual: Array
    decided: Array
    predictions: Floats

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, **{name: array[rows] for name, array in vars(self).items()})

    def held_out(self, version: VersionRow) -> HeldOut:
        """Each row keeps the label that it was given, whatever threshold its request named."""
        classes, label = tuple(version.classes), version.positive_class
        held_out = HeldOut("live", classes, None, self.actual, self.predictions)
        if label is None:
            return held_out
        cut_offs = (self.decided != classes.index(label)) * np.float32(2)  # Always, or never.
        return replace(held_out, positive=classes.index(label), thresholds=cut_offs)


class Outcomes:
    """The latest outcome of each id. `values` are numbers, or positions in `labels`."""

    def __init__(self, runtime: Runtime, segments: Sequence[SegmentRow], span: Span) -> None:
        codes: dict[str, int] = {}
        are_labels = all(segment.kind == LABELS for segment in segments)
        size, filled = sum(segment.rows for segment in segments), 0
        keys, times = np.empty(size, np.uint64), np.empty(size, np.int64)
        values = np.empty(size, np.int32 if are_labels else np.float64)
        for segment in segments:
            frame = read_frame(runtime, segment.figures_blob).filter(pl.col("at") >= span.start)
            rows = slice(filled, filled := filled + len(frame))
            keys[rows], times[rows] = frame["key"].to_numpy(), frame["at"].to_numpy()
            values[rows] = _coded(frame["outcome"], codes) if are_labels else frame["outcome"]
        self.labels, self._index = list(codes), KeyIndex(keys[:filled])
        self.values = values[latest_rows(self._index.firsts, times[:filled], filled)]
        del self._index.firsts

    def find(self, keys: Keys) -> Places:
        return self._index.find(keys)

    def cells(self, places: Places) -> pl.Series:
        values = self.values[places]
        return pl.Series(self.labels).gather(values) if self.labels else pl.Series(values)


def _coded(labels: pl.Series, codes: dict[str, int]) -> Integers:
    distinct = labels.unique()
    known = np.zeros(distinct.to_physical().to_numpy().max(initial=0) + 1, np.int64)
    known[distinct.to_physical()] = [codes.setdefault(label, len(codes)) for label in distinct]
    return known[labels.to_physical().to_numpy()]


class LogReader:
    """A log as it stood at one moment, without the rows that are outside the span or expired."""

    def __init__(self, runtime: Runtime, log: LogRow, rows: Sequence[SegmentRow], span: Span):
        self._runtime, self.log = runtime, log
        kept = Span(oldest_kept(log))
        self.span = Span(max(span.start, kept.start), span.end)
        self.segments = [
            row
            for row in rows
            if row.version and row.last_at >= self.span.start and row.first_at < span.end
        ]
        given = [row for row in rows if row.kind in (LABELS, VALUES)]
        # A model's versions can differ in kind, and the latest outcomes say which is in use.
        self.outcomes = Outcomes(runtime, [row for row in given if row.kind == given[0].kind], kept)
        #: By segment: rows with no id, and rows whose outcome is no class of their version.
        self.without_id: dict[str, int] = {}
        self.unknown: dict[str, int] = {}

    def figures(self, segment: SegmentRow) -> tuple[pl.DataFrame, Places]:
        """With each row's place among the outcomes, or -1."""
        frame = read_frame(self._runtime, segment.figures_blob)
        keys, is_inside = frame["key"].to_numpy(), self.span.holds(frame["at"].to_numpy())
        self.without_id[segment.id] = int(np.count_nonzero(is_inside & (keys == NO_ID)))
        return frame, np.where(is_inside, self.outcomes.find(keys), np.int32(-1))

    def labelled(self, version: VersionRow, segments: Sequence[SegmentRow]) -> Labelled:
        """The latest answer to each id that has an outcome, from segments of this version."""
        size, filled = sum(segment.rows for segment in segments), 0
        # Memory that is never filled is never taken.
        found = Labelled(
            np.empty(size, np.int32),
            np.empty(size, np.int64),
            np.empty(size, np.int64 if version.classes else np.float64),
            np.empty(size, np.int16 if len(version.classes) < 2**15 else np.int32),
            np.empty((size, len(version.classes) or 1)),
        )
        for frame, places, actual in self._joined(version, segments):
            rows = slice(filled, filled := filled + len(frame))
            found.places[rows], found.actual[rows] = places, actual
            found.times[rows] = frame["at"].to_numpy()
            found.decided[rows] = frame["decided"].to_numpy()
            for position, output in enumerate(outputs_of(frame)):
                found.predictions[rows, position] = output.to_numpy()
        found = found.take(slice(filled))
        return _keep(found, self.are_latest(found.places, found.times))

    def are_latest(self, places: Places, times: Integers) -> Mask:
        marks = np.zeros(len(places) + 1, np.bool_)  # The last takes the -1 of other places.
        marks[latest_rows(places, times, len(self.outcomes.values))] = True
        return marks[:-1]

    def _joined(
        self, version: VersionRow, segments: Sequence[SegmentRow]
    ) -> Iterator[tuple[pl.DataFrame, Places, Array]]:
        known = Input("", "category", False, tuple(version.classes))
        classes = np.array([known.code(label) for label in self.outcomes.labels], np.int64)
        for segment in sorted(segments, key=lambda segment: segment.first_at):
            frame, places = self.figures(segment)
            rows = np.flatnonzero(places >= 0)
            if not len(rows) or bool(version.classes) != bool(len(classes)):
                continue
            actual = self.outcomes.values[places[rows]]
            if version.classes:
                actual = classes[actual]
                self.unknown[segment.id] = int(np.count_nonzero(actual < 0))
                rows, actual = rows[actual >= 0], actual[actual >= 0]
            yield frame if len(rows) == len(frame) else frame[rows], places[rows], actual


def _keep(found: Labelled, marks: Mask) -> Labelled:
    """In place, since a copy would double the memory."""
    if marks.all():
        return found
    filled = 0
    for start in range(0, len(marks), _BLOCK_ROWS):
        block = found.take(start + np.flatnonzero(marks[start : start + _BLOCK_ROWS]))
        rows = slice(filled, filled := filled + len(block))
        for name, array in vars(block).items():
            getattr(found, name)[rows] = array
    return found.take(slice(filled))


def read_log(runtime: Runtime, name: str, span: Span, work: Callable[[LogReader | None], T]) -> T:
    """Do the work, and afresh if segments are merged under it. With no log, it is given None."""
    for tries_left in reversed(range(_READ_TRIES)):
        with runtime.transaction() as db:
            log = find_log(db, name)
            newest_first = select(SegmentRow).order_by(SegmentRow.last_at.desc())
            rows = db.scalars(newest_first.filter_by(log=log.id)).all() if log else []
        try:
            return work(LogReader(runtime, log, rows, span) if log else None)
        except NotFound as error:
            if error.code != "deleted" or not tries_left:
                raise
    raise AssertionError
