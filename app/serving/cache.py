"""Keeps versions in memory, and what their aliases point at, so that scoring needs no database."""

import asyncio
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import select, tuple_
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.registry.logs import LogRow
from app.registry.service import LATEST, aliases_by_model, challenged_aliases, resolve
from app.registry.tables import ModelRow, VersionRow
from app.scoring.predictor import Predictor
from app.scoring.records import Version
from app.serving.memory import held_bytes
from models.artifact import load_model

#: How long a request for `latest` waits for the database before it trusts the cache.
CATCH_UP_SECONDS = 1.0
KEYS_PER_QUERY = 500

#: A model's name and a version's number.
Key = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Split:
    """The other versions that see an alias's requests. With no canary, `share` is 0."""

    main: int
    canary: int | None
    share: float
    shadow: int | None


@dataclass(frozen=True, slots=True)
class Log:
    id: str
    id_column: str


def find_version(db: Session, name: str, version: str | int) -> Version:
    row = resolve(db, name, version)
    return Version(row.model, row.number, row.artifact_blob, row.threshold, row.reading)


def load_predictor(runtime: Runtime, version: Version) -> Predictor:
    return Predictor(version, load_model(runtime.blobs.read(version.artifact_blob)))


class ModelCache:
    """The event loop reads without the lock, which only orders the threads that make changes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._loaded: OrderedDict[Key, tuple[Predictor, int]] = OrderedDict()
        self._keys: dict[tuple[str, str], Key] = {}
        #: By model and alias, for those that have a canary or a shadow.
        self.splits: dict[tuple[str, str], Split] = {}
        #: By model, for those that are logged.
        self.logs: dict[str, Log] = {}
        self._loading: dict[Key, asyncio.Future[Predictor]] = {}
        self._changing = threading.Lock()
        self._catch_up = CatchUp(runtime)
        runtime.changes.listen("registry", self._follow_registry)

    def peek(self, name: str, version: str) -> Predictor | None:
        """The version, if it can be had without waiting."""
        return None if version == LATEST else self._find(name, version)

    async def get(self, name: str, version: str) -> Predictor:
        if version == LATEST:
            await self._catch_up.wait()
        try:
            return self._find(name, version) or await self._fetch(name, version)
        except NotFound as error:
            if error.code != "deleted":
                raise
        # An alias moved on, and its old version went, while that was being read.
        return await self._fetch(name, version)

    def recount(self, predictor: Predictor) -> None:
        """Make room for what a version has built since it was loaded. This may block."""
        key, size = (predictor.version.model, predictor.version.number), held_bytes(predictor.model)
        with self._changing:
            if key in self._loaded:
                self._loaded[key] = (predictor, size)
                self._evict()

    def _find(self, name: str, version: str) -> Predictor | None:
        try:
            key = self._keys[name, version]
            self._loaded.move_to_end(key)
            return self._loaded[key][0]
        except KeyError:
            return None

    async def _fetch(self, name: str, version: str) -> Predictor:
        found = await run_in_threadpool(self._resolve, name, version)
        key = (found.model, found.number)
        if entry := self._loaded.get(key):
            return entry[0]
        if key not in self._loading:
            self._loading[key] = asyncio.ensure_future(run_in_threadpool(self._load, found))
            self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
        return await asyncio.shield(self._loading[key])

    def _resolve(self, name: str, version: str) -> Version:
        with self._runtime.transaction() as db:
            return find_version(db, name, version)

    def _load(self, version: Version) -> Predictor:
        predictor = load_predictor(self._runtime, version)
        predictor.warm_up()
        size = held_bytes(predictor.model)
        key = (version.model, version.number)
        # Aliases are read anew under the lock, so a move during the load cannot be undone here.
        with self._changing, suppress(SQLAlchemyError):
            keys = self._keys | self._names_of([key])
            self._loaded[key] = (predictor, size)
            self._evict()
            self._keys = {name: key for name, key in keys.items() if key in self._loaded}
        return predictor

    def _evict(self) -> None:
        """Drop the least recently used. A version that is larger than the limit stays alone."""
        total = sum(size for _, size in list(self._loaded.values()))
        while total > self._runtime.settings.model_cache_bytes and len(self._loaded) > 1:
            total -= self._loaded.popitem(last=False)[1][1]

    def _follow_registry(self) -> None:
        with self._changing:
            loaded = set(self._loaded)
            remaining = iter(loaded)
            keys: dict[tuple[str, str], Key] = {}
            while some := list(islice(remaining, KEYS_PER_QUERY)):
                keys |= self._names_of(some)
            self._keys, self.splits, self.logs = keys, self._read_splits(), self._read_logs()
            for deleted in loaded.difference(keys.values()):
                del self._loaded[deleted]

    def _read_splits(self) -> dict[tuple[str, str], Split]:
        with self._runtime.transaction() as db:
            return {
                (row.model, row.name): Split(
                    row.number, row.canary_version, row.canary_share or 0, row.shadow
                )
                for row in challenged_aliases(db)
            }

    def _read_logs(self) -> dict[str, Log]:
        with self._runtime.transaction() as db:
            return {row.model: Log(row.id, row.id_column) for row in db.scalars(select(LogRow))}

    def _names_of(self, keys: list[Key]) -> dict[tuple[str, str], Key]:
        """Every number, alias and `latest` that now stands for one of these versions."""
        names = list({name for name, _ in keys})
        existing = (
            select(VersionRow.model, VersionRow.number, ModelRow.latest_version)
            .join(ModelRow, ModelRow.name == VersionRow.model)
            .where(VersionRow.model.in_(names), VersionRow.number.in_({n for _, n in keys}))
            .where(tuple_(VersionRow.model, VersionRow.number).in_(keys))
        )
        with self._runtime.transaction() as db:
            aliases = aliases_by_model(db, names)
            versions = db.execute(existing).all()
        found = {}
        for name, number, latest in versions:
            for version, target in {str(number): number, LATEST: latest, **aliases[name]}.items():
                if target == number:
                    found[name, version] = (name, number)
        return found


class CatchUp:
    """Lets a request see every change that was committed, by any process, before it came.

    All the requests that come during one look at the database share the next.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._changes = runtime.changes
        self._next: asyncio.Event | None = None
        self._looking: asyncio.Task[None] | None = None
        self._is_stuck = False

    async def wait(self) -> None:
        if self._is_stuck:
            return
        done = self._next = self._next or asyncio.Event()
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        try:
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await done.wait()
        except TimeoutError:
            self._is_stuck = not done.is_set()

    async def _look(self) -> None:
        while done := self._next:
            self._next = None
            try:
                await asyncio.to_thread(self._changes.poll)
            finally:
                self._is_stuck = False
                done.set()
