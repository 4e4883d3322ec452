"""`oddsmith worker`: runs jobs, watches over the other workers, and tidies the database."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from sqlalchemy.exc import SQLAlchemyError

from app.core.blobs.sweep import sweep
from app.core.database import new_id
from app.core.errors import problem_of
from app.core.logs import configure_logging
from app.core.runtime import Runtime
from app.core.scratch import sweep_scratch
from app.core.settings import Settings
from app.monitoring.upkeep import expire_traffic, tidy_logs
from app.startup.migrate import prepare_database
from app.worker.expiry import expire_jobs, prune_workflows
from app.worker.fork_server import LOADING_KERNELS, fork_server, wait_until_warm
from app.worker.heartbeat import Heartbeat
from app.worker.probe import start_probe
from app.worker.runner import Runner

SWEEP_SECONDS = 3
TIDY_SECONDS = 5
EXPIRY_SECONDS = 3600
HAND_BACK_SECONDS = 2
#: Longer than any wait for the database, so that an outage does not fail the probe.
STUCK_SECONDS = 120

logger = logging.getLogger(__name__)


def work(*, migrate: bool, probe_port: int | None) -> None:
    runtime = Runtime(Settings(), runs_jobs=True)
    configure_logging(runtime.settings)
    prepare_database(runtime.engine, upgrade=migrate)
    worker = Worker(runtime, new_id())
    if probe_port is not None:
        start_probe(probe_port, worker.is_alive)
    signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
    logger.info(LOADING_KERNELS)
    with fork_server(runtime.settings):
        worker.run()
    os._exit(0)  # A normal exit would wait for DBOS's threads, which hold the tasks.


class Worker:
    def __init__(self, runtime: Runtime, worker_id: str) -> None:
        self._runtime = runtime
        self._id = worker_id
        self._heartbeat = Heartbeat(runtime, worker_id)
        self._runner = Runner(runtime, worker_id)
        self._stopping = threading.Event()
        self._last_beat: float | None = None

    def run(self) -> None:
        """Work until SIGTERM, then hand the running tasks back. The caller must end the process."""
        sweep_scratch()
        self._repeat(self._sweep, SWEEP_SECONDS)  # First, since all else needs room on the disk.
        wait_until_warm()  # A cold worker must take no task that a warm one could start at once.
        while not _try(self._heartbeat.beat):
            time.sleep(self._heartbeat.seconds)
        signal.signal(signal.SIGTERM, lambda *_: self._stopping.set())
        self._runner.start()
        logger.info("Worker %s is ready.", self._id)
        self._repeat(self._beat, self._heartbeat.seconds)
        self._repeat(self._heartbeat.take_over, self._heartbeat.seconds)
        kept_seconds = self._runtime.settings.keep_jobs_days * 86_400
        self._repeat(self._expire, min(max(kept_seconds, 1), EXPIRY_SECONDS))
        self._repeat(self._tidy, TIDY_SECONDS)
        self._stopping.wait()
        self._runner.stop(HAND_BACK_SECONDS)
        with suppress(SQLAlchemyError):
            self._heartbeat.leave()

    def is_alive(self) -> bool:
        """Whether the heartbeat is still being tried, with or without success."""
        patience = STUCK_SECONDS + self._heartbeat.seconds
        return self._last_beat is None or time.monotonic() - self._last_beat < patience

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            _try(chore)
            while not self._stopping.wait(seconds):
                _try(chore)

        threading.Thread(target=loop, name=chore.__name__, daemon=True).start()

    def _beat(self) -> None:
        self._last_beat = time.monotonic()
        self._heartbeat.beat()

    def _expire(self) -> None:
        expire_jobs(self._runtime)
        expire_traffic(self._runtime)
        prune_workflows()

    def _tidy(self) -> None:
        tidy_logs(self._runtime)

    def _sweep(self) -> None:
        # A job may stage a value at its start, and keep it only at its end.
        longest_job = timedelta(seconds=min(self._runtime.settings.job_seconds, 1e9))
        sweep(self._runtime.engine, abandoned_after=longest_job + timedelta(minutes=10))


def _try(chore: Callable[[], None]) -> bool:
    try:
        chore()
    except SQLAlchemyError as error:
        logger.warning("Cannot use the database: %s.", problem_of(error)["code"])
    except Exception:
        logger.exception("The worker's %s failed.", chore.__name__)
    else:
        return True
    return False
