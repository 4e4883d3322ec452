"""Prometheus counters for requests and predictions, which add up across API processes."""

import os
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# `oddsmith serve` sets this when it starts several API processes.
_IS_SHARED = "PROMETHEUS_MULTIPROC_DIR" in os.environ

disable_created_metrics()
_registry = CollectorRegistry()
_requests = Counter("oddsmith_requests", "HTTP requests.", ["route", "status"], registry=_registry)
_latency = Histogram(
    "oddsmith_request_seconds",
    "Time from a request's start to its reply's end.",
    ["route"],
    buckets=(0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
    registry=_registry,
)
_rows = Counter(
    "oddsmith_predicted_rows",
    "Rows scored on request, by predicted class.",
    ["model", "version", "class"],
    registry=_registry,
)
_unknown = Counter(
    "oddsmith_unknown_categories",
    "Cells that held a category which training never saw.",
    ["model", "version"],
    registry=_registry,
)
_dropped = Counter(
    "oddsmith_dropped_rows",
    "Rows that were scored, but could be neither counted nor logged.",
    ["model"],
    registry=_registry,
)


def counters() -> Collector:
    return MultiProcessCollector(None) if _IS_SHARED else _registry


def count_request(route: str, status: int, seconds: float) -> None:
    requests, latency = _request_series(route, status)
    requests.inc()
    latency.observe(seconds)


def count_predictions(
    model: str, version: int, classes: Sequence[str], rows_by_class: Mapping[int, int], unknown: int
) -> None:
    for position, rows in rows_by_class.items():
        _row_series(model, version, classes[position] if classes else "").inc(rows)
    if unknown:
        _unknown.labels(model, version).inc(unknown)


def count_dropped(model: str, rows: int) -> None:
    _dropped.labels(model).inc(rows)


# Looking a series up by its labels costs more than counting in it.
@cache
def _request_series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(route, status), _latency.labels(route)


@lru_cache(maxsize=10_000)
def _row_series(model: str, version: int, label: str) -> Counter:
    return _rows.labels(model, version, label)
