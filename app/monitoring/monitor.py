"""Puts the monitor together: hourly counts for drift and estimates, and the log for metrics."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import select

from app.core.runtime import Runtime
from app.monitoring.comparisons import compare_versions
from app.monitoring.labelled import Labelled, LogReader, Span, read_log
from app.monitoring.periods import period_of, span_of, time_of, whole_hours
from app.monitoring.recorder import Recorder
from app.monitoring.references import Reference, References
from app.monitoring.schemas import MonitorOut, Period
from app.monitoring.tables import TrafficRow
from app.monitoring.traffic import HOUR_NANOSECONDS, read_counts
from app.registry.service import get_model
from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.notice import Notice
from models.reports.classification import Classification
from models.reports.drift import about_drift
from models.reports.metrics import regression_errors

#: Of all versions together: how many periods a reply may hold, and how many columns in them.
MAX_PERIODS, MAX_SHIFTS = 2500, 250_000
_TOTALS = ("rows", "shadowed", "unshadowed", "dropped")
#: With more labelled rows, probabilities keep only so many bits, so that there are few to rank.
_EXACT_ROWS, _KEPT_BITS = 1_000_000, 14
_BLOCK_ROWS = 2**16

#: One at a time, since a long log takes much memory.
_reading_log = threading.Lock()


@dataclass
class Tally:
    totals: Counter[str] = field(default_factory=Counter)
    counts: Floats | None = None

    def add(self, totals: dict[str, int], counts: Floats | None) -> None:
        self.totals.update(totals)
        if counts is not None:
            self.counts = counts if self.counts is None else self.counts + counts


@dataclass
class Traffic:
    """One version's, in all and by each period's first hour."""

    reference: Reference
    whole: Tally = field(default_factory=Tally)
    periods: defaultdict[int, Tally] = field(default_factory=lambda: defaultdict(Tally))


def monitor(
    runtime: Runtime, name: str, since: datetime | None, until: datetime | None, by: Period
) -> MonitorOut:
    span = whole_hours(span_of(since, until))
    runtime.shared(Recorder).flush()
    figures = read_figures(runtime, name, span, by)
    asked = {"since": since and time_of(span.start), "until": until and time_of(span.end)}
    return MonitorOut.model_validate({"model": name, "by": by, **asked, **figures})


def read_figures(runtime: Runtime, name: str, span: Span, by: Period | None) -> dict[str, Any]:
    """Without `by`, there are no periods."""
    with _reading_log:
        return read_log(runtime, name, span, partial(_figures, runtime, name, span, by))


def read_traffic(runtime: Runtime, name: str, span: Span, by: Period | None) -> dict[int, Traffic]:
    query = select(TrafficRow).filter_by(model=name).order_by(TrafficRow.version, TrafficRow.hour)
    query = query.where(TrafficRow.hour >= span.start // HOUR_NANOSECONDS)
    query = query.where(TrafficRow.hour < span.end // HOUR_NANOSECONDS)
    with runtime.transaction() as db:
        get_model(db, name)
        rows = db.scalars(query).all()
    numbers = dict.fromkeys(row.version for row in rows)
    found = {number: Traffic(runtime.shared(References).get(name, number)) for number in numbers}
    if by:
        periods = {(row.version, period_of(row.hour, by)) for row in rows}
        _check_size([len(found[number].reference.version.features) for number, _ in periods])
    for row in rows:
        totals = {total: getattr(row, total) for total in _TOTALS}
        counts = None if row.counts is None else read_counts(row.counts)
        found[row.version].whole.add(totals, counts)
        if by and row.rows:
            found[row.version].periods[period_of(row.hour, by)].add(totals, counts)
    return found


def counted_figures(reference: Reference, tally: Tally) -> dict[str, Any]:
    """What needs no log."""
    figures = {"rows": tally.totals["rows"], "shadowed": tally.totals["shadowed"]}
    if tally.counts is None:
        return figures | {"estimated": {}, "drift": {"scores": None, "columns": []}}
    counts = tally.counts
    return figures | {"estimated": reference.estimate(counts), "drift": reference.drift(counts)}


def _check_size(widths: list[int]) -> None:
    if len(widths) > MAX_PERIODS or sum(widths) > MAX_SHIFTS:
        raise BadInput(
            "too_many_periods",
            f"That makes {len(widths):,} periods with {sum(widths):,} columns in all, and the "
            f"limits are {MAX_PERIODS:,} and {MAX_SHIFTS:,}. Give a later `since` or longer `by`.",
        )


def _figures(
    runtime: Runtime, name: str, span: Span, by: Period | None, log: LogReader | None
) -> dict[str, Any]:
    # After the log's list of segments, so that every logged row has been counted.
    traffic = read_traffic(runtime, name, span, by)
    rows = {number: each.reference.version for number, each in traffic.items()}
    versions = [_version(each, log) for each in traffic.values() if each.whole.totals["rows"]]
    comparisons = list(compare_versions(log, rows)) if log and by else []
    dropped = sum(each.whole.totals["dropped"] for each in traffic.values())
    notices = list(_about_gaps(traffic, dropped, log))
    for each in versions:
        notices += about_drift(each["drift"], f"version {each['version']}")
    return {
        "logging": log is not None,
        "versions": versions,
        "comparisons": comparisons,
        "dropped": dropped,
        "warnings": [notice.to_json() for notice in notices],
    }


def _version(traffic: Traffic, log: LogReader | None) -> dict[str, Any]:
    reference, number = traffic.reference, traffic.reference.version.number
    labelled = None
    if log is not None:
        segments = [segment for segment in log.segments if segment.version == number]
        labelled = log.labelled(reference.version, segments)
        if len(labelled) > _EXACT_ROWS and len(reference.version.classes) == 2:
            _coarsen(labelled.predictions)
    starts = [hour * HOUR_NANOSECONDS for hour in traffic.periods]
    whole = counted_figures(reference, traffic.whole) | _measured(reference, labelled)
    if len(starts) == 1:
        return {"version": number, **whole, "periods": [whole | {"start": time_of(starts[0])}]}
    parts = zip(starts, traffic.periods.values(), _split(labelled, starts), strict=True)
    periods = [
        {"start": time_of(start)} | counted_figures(reference, tally) | _measured(reference, part)
        for start, tally, part in parts
    ]
    return {"version": number, **whole, "periods": periods}


def _split(labelled: Labelled | None, starts: list[int]) -> Iterator[Labelled | None]:
    if labelled is None or not starts:
        yield from [None] * len(starts)
        return
    periods = np.searchsorted(starts[1:], labelled.times, "right").astype(np.int16)
    order = np.argsort(periods, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(periods, minlength=len(starts)))[:-1]):
        is_run = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        yield labelled.take(slice(rows[0], rows[-1] + 1) if is_run else rows)


def _measured(reference: Reference, labelled: Labelled | None) -> dict[str, Any]:
    if not labelled:
        return {"labelled": 0, "metrics": {}}
    if reference.version.classes:
        metrics = Classification(labelled.held_out(reference.version), None).metrics
    else:
        metrics = regression_errors(labelled.actual, labelled.predictions[:, 0], None)
    return {"labelled": len(labelled), "metrics": metrics}


def _coarsen(predictions: Floats) -> None:
    """Round the smaller of two probabilities, which stays as exact near 1 as near 0."""
    dropped_bits = 52 - _KEPT_BITS
    for start in range(0, len(predictions), _BLOCK_ROWS):
        first, second = predictions[start : start + _BLOCK_ROWS].T
        bits = np.minimum(first, second).view(np.int64) + (1 << dropped_bits - 1)
        smaller = (bits >> dropped_bits << dropped_bits).view(np.float64)
        is_first, larger = first < second, 1 - smaller
        first[:], second[:] = (
            np.where(is_first, smaller, larger),
            np.where(is_first, larger, smaller),
        )


def _about_gaps(
    traffic: dict[int, Traffic], dropped: int, log: LogReader | None
) -> Iterator[Notice]:
    if dropped:
        message = f"{dropped:,} rows were answered while the database could not take them."
        yield Notice("rows_dropped", f"{message} No figure here includes them.")
    for number, each in traffic.items():
        if missed := each.whole.totals["unshadowed"]:
            yield Notice(
                "shadow_skipped",
                f"As a shadow, version {number} did not score {missed:,} rows: it fell behind, "
                "or would have refused their requests.",
            )
    if log and (rows := sum(log.without_id.values())):
        column = log.log.id_column
        message = f"{rows:,} logged rows came with no `{column}`, so no outcome can find them."
        yield Notice("missing_id", message, column)
    if log and (rows := sum(log.unknown.values())):
        message = (
            f"Left out {rows:,} rows whose outcome is no class of the version that scored them."
        )
        yield Notice("unknown_outcome", message)
