"""Takes each answer with an append, and stores what has gathered once a second, in a thread."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app.core.database import new_id
from app.core.errors import NotFound, StorageFull
from app.core.metrics import count_dropped
from app.core.runtime import Runtime
from app.monitoring import segments
from app.monitoring.references import References
from app.monitoring.seen import Seen
from app.monitoring.segments import Entries, Staged, Stream
from app.monitoring.traffic import HOUR_NANOSECONDS, Sample, Slot, add_traffic, this_hour
from app.scoring.predictor import Predictor
from models.core.arrays import Floats

FLUSH_SECONDS = 1.0
#: So much of a log is stored without waiting for the second to end.
FLUSH_BYTES = 2**24
#: A database that has stored nothing for this long is down, and no request waits for it.
PATIENCE_SECONDS = 1.5
LAST_TRIES = 3
_UNWANTED_BLOBS = 1000
_STORAGE_FAULTS = (SQLAlchemyError, StorageFull)

logger = logging.getLogger(__name__)


class Bucket:
    """What one process has for one version's hour. `totals` are by the names in `TrafficRow`."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.sample: Sample | None = None
        self.entries: dict[Stream, Entries] = {}
        self.staged: list[Staged] = []
        self._counts: Floats | None = None

    def start(self, predictor: Predictor, earlier: int = 0) -> Sample:
        self.sample = Sample(predictor.model, earlier)
        return self.sample

    def log(self, predictor: Predictor, seen: Seen, stream: Stream, at: int) -> int:
        """Returns roughly how many bytes that takes."""
        if (entries := self.entries.get(stream)) is None:
            entries = self.entries[stream] = Entries(predictor.model)
        return entries.add(seen, at)

    def prepare(self, runtime: Runtime, slot: Slot) -> None:
        """Do the slow work, outside any transaction."""
        if self.sample is not None:
            try:
                reference = runtime.shared(References).get(slot.model, slot.version)
                self._counts = self.sample.counts(reference)
            except NotFound:  # The version has just been deleted.
                self._counts = None
            self.totals["rows"], self.sample = self.sample.rows, None
        for stream, entries in self.entries.items():
            self.staged.append(entries.stage(runtime, stream))

    def publish(self, db: Session, slot: Slot, by: tuple[str, int] | None = None) -> bool:
        return add_traffic(db, slot, self.totals, self._counts, by)

    def give_up(self, slot: Slot) -> "Bucket":
        """Only how many rows this held."""
        lost = Bucket()
        rows = self.sample.rows if self.sample else self.totals["rows"]
        count_dropped(slot.model, rows)
        lost.totals.update(dropped=rows + self.totals["dropped"])
        return lost


class Recorder:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._id = runtime, new_id()
        self._limit = int(runtime.settings.monitor_buffer_bytes)
        self._flush_bytes = min(FLUSH_BYTES, self._limit // 8)
        self._open: defaultdict[tuple[str, int, int], Bucket] = defaultdict(Bucket)
        #: The delivery that is under way, or is to be tried again; and its number.
        self._sealed: dict[Slot, Bucket] = {}
        self._number = 0
        #: What its failed tries staged. These rows are in no log, so erasing one would miss them.
        self._unwanted: deque[str] = deque(maxlen=_UNWANTED_BLOBS)
        #: All that is held; the sealed part; and what has been logged since that was sealed.
        self._bytes = self._sealed_bytes = self._logged_bytes = 0
        self._sealed_at = self._second_began = 0.0
        #: Rows that were sealed before this second was over, as those of a busy log are.
        self._earlier: dict[tuple[str, int, int], int] = {}
        self._adding, self._flushing = threading.Lock(), threading.Lock()
        self._woken = threading.Event()

    def record(self, predictor: Predictor, seen: Seen, stream: Stream | None = None) -> bool:
        """Count the rows, and log them in the stream if there is one. False if they are dropped."""
        version, at = predictor.version, time.time_ns()
        if self._bytes > self._limit:
            count_dropped(version.model, len(seen.decided))
            self.note(version.model, version.number, "dropped", len(seen.decided))
            return False
        with self._adding:
            bucket = self._open[key := (version.model, version.number, at // HOUR_NANOSECONDS)]
            sample = bucket.sample or bucket.start(predictor, self._earlier.get(key, 0))
            self._bytes += sample.add(seen)
            if stream is None:
                return True
            size = bucket.log(predictor, seen, stream, at)
            self._bytes += size
            self._logged_bytes += size
        if self._logged_bytes > self._flush_bytes and not self._sealed:
            self._woken.set()
        return True

    def note(self, model: str, version: int, total: str, rows: int) -> None:
        with self._adding:
            self._open[model, version, this_hour()].totals[total] += rows

    @property
    def is_behind(self) -> bool:
        """Whether rows come faster than a working database takes them, so that more should wait."""
        if self._bytes <= self._limit // 2:
            return False
        return not self._sealed or time.monotonic() - self._sealed_at < PATIENCE_SECONDS

    @contextmanager
    def running(self) -> Iterator[None]:
        stopped = threading.Event()

        def keep_flushing() -> None:
            while not stopped.is_set():
                if self._sealed or self._logged_bytes <= self._flush_bytes:
                    self._woken.wait(FLUSH_SECONDS)
                self._woken.clear()
                self.flush()

        threading.Thread(target=keep_flushing, name="recorder", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
            if not any(self.flush() for _ in range(LAST_TRIES)):
                logger.error("Could not store the last counts and logged rows before stopping.")

    def flush(self) -> bool:
        """Store all that has been recorded so far. False if the database will not have it yet."""
        if not self._flushing.acquire(timeout=PATIENCE_SECONDS):
            return False
        try:
            self._deliver()
            self._seal()
            self._deliver()
        except _STORAGE_FAULTS:
            logger.debug("Could not store counts and logged rows yet.")
            return False
        except Exception:  # Trying again would fail again, and hold up all that follows.
            logger.exception("Could not store counts and logged rows.")
            self._sealed = {slot: bucket.give_up(slot) for slot, bucket in self._sealed.items()}
            return False
        finally:
            self._flushing.release()
        return True

    def _seal(self) -> None:
        with self._adding:
            self._sealed = {Slot(*key): self._open[key] for key in sorted(self._open)}
            self._open.clear()
            self._sealed_bytes, self._sealed_at = self._bytes, time.monotonic()
            self._number, self._logged_bytes = self._number + 1, 0
            if self._sealed_at - self._second_began >= FLUSH_SECONDS:
                self._second_began, self._earlier = self._sealed_at, {}
                return
            for slot, bucket in self._sealed.items():
                if bucket.sample:
                    self._earlier[slot] = bucket.sample.earlier + bucket.sample.rows

    def _deliver(self) -> None:
        """A commit can fail and yet have happened, so a delivery is tried again just as it was."""
        if not self._sealed:
            return
        try:
            self._prepare()
            self._publish()
        except Exception:
            for bucket in self._sealed.values():
                self._unstage(bucket)
            raise
        finally:
            if self._unwanted:  # Any that were kept after all are left alone.
                self._runtime.blobs.discard(*self._unwanted)
        self._unwanted.clear()
        with self._adding:
            self._bytes -= self._sealed_bytes
            self._sealed, self._sealed_bytes = {}, 0

    def _publish(self) -> None:
        runtime = self._runtime
        with runtime.transaction() as db:
            new: list[Staged] = []
            for slot, bucket in self._sealed.items():
                if bucket.publish(db, slot, (self._id, self._number)):
                    new += bucket.staged
                else:
                    runtime.blobs.release(db, *segments.blob_ids(bucket.staged))
            segments.publish(runtime, db, new)

    def _prepare(self) -> None:
        for slot, bucket in self._sealed.items():
            try:
                bucket.prepare(self._runtime, slot)
            except _STORAGE_FAULTS:
                raise
            except Exception:  # Such as a damaged version, which must not cost others their rows.
                logger.exception("Could not count or log the rows of %r.", slot.model)
                self._unstage(bucket)
                self._sealed[slot] = bucket.give_up(slot)

    def _unstage(self, bucket: Bucket) -> None:
        self._unwanted += segments.blob_ids(bucket.staged)
        bucket.staged = []
