"""Metrics of jobs, read from the database, so that they cover every worker on every machine."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.core.database import now
from app.core.runtime import Runtime
from app.jobs.tables import UNFINISHED, JobRow, WorkerRow

#: Only recent jobs are read, so that a scrape costs the same however long the history is.
RECENT = timedelta(hours=1)


class JobMetrics(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        #: When this process first saw each worker's present count of heartbeats.
        self._first_seen: dict[tuple[str, int], float] = {}

    def collect(self) -> list[Metric]:
        try:
            with self._runtime.transaction() as db:
                metrics = [*_waiting(db), self._live_workers(db), *_recently_ended(db)]
        except SQLAlchemyError:
            metrics = []
        is_up = bool(metrics)
        return [*metrics, GaugeMetricFamily("oddsmith_database_up", "1 if it answers.", is_up)]

    def _live_workers(self, db: Session) -> Metric:
        """Workers strike each other off, so the last to die would otherwise count for ever."""
        moment, timeout = time.monotonic(), self._runtime.settings.worker_timeout_seconds
        counts = db.execute(select(WorkerRow.id, WorkerRow.beats)).all()
        self._first_seen = {
            (name, beats): self._first_seen.get((name, beats), moment) for name, beats in counts
        }
        alive = sum(moment - seen < timeout for seen in self._first_seen.values())
        return GaugeMetricFamily("oddsmith_workers", "Live workers.", alive)


def _waiting(db: Session) -> Iterator[Metric]:
    unfinished = select(JobRow.status, func.count()).where(JobRow.status.in_(UNFINISHED))
    counts = dict(db.execute(unfinished.group_by(JobRow.status)).all())
    yield GaugeMetricFamily("oddsmith_queue_depth", "Queued jobs.", counts.get("queued", 0))
    yield GaugeMetricFamily("oddsmith_jobs_running", "Running jobs.", counts.get("running", 0))


def _recently_ended(db: Session) -> Iterator[Metric]:
    ended = select(JobRow.kind, JobRow.status, JobRow.started_at, JobRow.finished_at)
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for kind, status, start, end in db.execute(ended.where(JobRow.finished_at > now() - RECENT)):
        times[kind, status].append((end - start).total_seconds() if start and end else 0)
    for name, meaning, statistic in (
        ("oddsmith_recent_jobs", "Jobs that ended in the last hour.", len),
        ("oddsmith_recent_job_seconds", "Their running time in all.", sum),
        ("oddsmith_recent_job_max_seconds", "The longest of their running times.", max),
    ):
        metric = GaugeMetricFamily(name, meaning, labels=["kind", "status"])
        for labels, seconds in times.items():
            metric.add_metric(labels, statistic(seconds))
        yield metric
