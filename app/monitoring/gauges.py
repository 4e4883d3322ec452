"""Drift and live metrics for Prometheus, read from the database, so that they cover a cluster."""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.monitoring.labelled import Span
from app.monitoring.monitor import counted_figures, read_figures, read_traffic
from app.monitoring.tables import TrafficRow
from app.monitoring.traffic import HOUR_NANOSECONDS, this_hour
from app.registry.logs import LogRow
from models.core.errors import OddsmithError

RECENT_HOURS = 24
MAX_COLUMNS = 50
#: Figures are used again for this many times as long as they took to work out.
_REUSE = 30

_RECENT = f"in the last {RECENT_HOURS} hours"
#: Each gauge's meaning, and its labels after `model` and `version`.
_GAUGES = {
    "oddsmith_recent_rows": (f"Rows scored {_RECENT}.", []),
    "oddsmith_drift_psi": (f"A column's population stability index {_RECENT}.", ["column"]),
    "oddsmith_score_drift_psi": (f"That of the scores {_RECENT}.", []),
    "oddsmith_estimated_metric": (f"What the probabilities imply {_RECENT}.", ["metric"]),
    "oddsmith_labelled_rows": ("Logged ids that have an outcome.", []),
    "oddsmith_live_metric": ("Measured on the logged ids that have an outcome.", ["metric"]),
}

#: A gauge's name, its labels after `model`, and its value.
Reading = tuple[str, list[str], float]


class MonitorGauges(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._metrics: list[Metric] = []
        self._fresh_until = 0.0
        self._working = Lock()

    def collect(self) -> list[Metric]:
        if time.monotonic() >= self._fresh_until and self._working.acquire(blocking=False):
            started = time.thread_time()
            try:
                self._metrics = self._read()
            except (SQLAlchemyError, OddsmithError):
                self._metrics = []
            finally:
                self._fresh_until = time.monotonic() + _REUSE * (time.thread_time() - started)
                self._working.release()
        return self._metrics

    def _read(self) -> list[Metric]:
        gauges = {
            name: GaugeMetricFamily(name, meaning, labels=["model", "version", *labels])
            for name, (meaning, labels) in _GAUGES.items()
        }
        first = this_hour() - RECENT_HOURS + 1
        with self._runtime.transaction() as db:
            busy = db.scalars(select(TrafficRow.model).where(TrafficRow.hour >= first).distinct())
            sources = [(name, self._recent(name, first)) for name in busy]
            sources += [(name, self._live(name)) for name in db.scalars(select(LogRow.model))]
        for model, readings in sources:
            with suppress(NotFound):
                for name, labels, value in readings:
                    gauges[name].add_metric([model, *labels], value)
        return list(gauges.values())

    def _recent(self, name: str, first: int) -> Iterator[Reading]:
        traffic = read_traffic(self._runtime, name, Span(first * HOUR_NANOSECONDS), None)
        for number, each in traffic.items():
            figures, version = counted_figures(each.reference, each.whole), str(number)
            yield "oddsmith_recent_rows", [version], figures["rows"]
            if scores := figures["drift"]["scores"]:
                yield "oddsmith_score_drift_psi", [version], scores["psi"]
            for shift in sorted(figures["drift"]["columns"], key=lambda s: -s["psi"])[:MAX_COLUMNS]:
                yield "oddsmith_drift_psi", [version, shift["column"]], shift["psi"]
            yield from _each_metric("oddsmith_estimated_metric", version, figures["estimated"])

    def _live(self, name: str) -> Iterator[Reading]:
        for each in read_figures(self._runtime, name, Span(), None)["versions"]:
            yield "oddsmith_labelled_rows", [str(each["version"])], each["labelled"]
            yield from _each_metric("oddsmith_live_metric", str(each["version"]), each["metrics"])


def _each_metric(gauge: str, version: str, metrics: dict[str, Any]) -> Iterator[Reading]:
    for metric, value in metrics.items():
        if isinstance(value, float):
            yield gauge, [version, metric], value
