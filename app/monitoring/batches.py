"""Counts and logs the rows of a batch, which show all at once when its job succeeds."""

import time
from threading import Lock

from sqlalchemy.orm import Session

from app.core.runtime import Runtime
from app.monitoring import segments
from app.monitoring.recorder import Bucket
from app.monitoring.seen import Seen
from app.monitoring.segments import ANSWERS, Entries, Staged, Stream
from app.monitoring.traffic import HOUR_NANOSECONDS, Slot
from app.registry.logs import find_log
from app.scoring.predictor import Predictor


class BatchRecord:
    def __init__(self, runtime: Runtime, predictor: Predictor) -> None:
        self._runtime, self._predictor = runtime, predictor
        name, number = predictor.version.model, predictor.version.number
        with runtime.transaction() as db:
            log = find_log(db, name)
        self.id_column = log.id_column if log else None
        self._stream = Stream(log.id, ANSWERS, number) if log else None
        self._at = time.time_ns()
        self._slot = Slot(name, number, self._at // HOUR_NANOSECONDS)
        self._bucket, self._adding = Bucket(), Lock()
        self._sample = self._bucket.start(predictor)
        self._staged: list[Staged] = []

    def add(self, seen: Seen, first_row: int) -> None:
        """Any thread may call this, with blocks in any order."""
        with self._adding:
            self._sample.add(seen)
        if self._stream:
            entries = Entries(self._predictor.model)
            entries.add(seen, self._at + first_row)
            self._staged.append(entries.stage(self._runtime, self._stream))

    def finish(self) -> None:
        self._bucket.prepare(self._runtime, self._slot)

    def publish(self, db: Session) -> None:
        self._bucket.publish(db, self._slot)
        segments.publish(self._runtime, db, self._staged)
