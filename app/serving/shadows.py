"""Has shadows score the requests that were answered, in a process of low priority.

That process reads each request anew, as the shadow itself would have, and records what it finds.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from multiprocessing.connection import Connection

from sqlalchemy.exc import SQLAlchemyError

from app.core.errors import TooLarge
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.core.subprocess_pool import Subprocess, SubprocessDied, SubprocessPool, attempt, serve
from app.monitoring.recorder import Recorder
from app.monitoring.segments import Stream
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache, find_version, load_predictor
from app.serving.call import Call, Handler, Place
from app.serving.routes import SCORING_ROUTES
from models.core.errors import OddsmithError

NICENESS = 10
GATHER_SECONDS = 0.2
#: How long a server that is stopping waits for its shadows.
LAST_SECONDS = 8
#: The most that one exchange takes, so that packing it does not hold up the event loop.
_REQUESTS_AT_ONCE = 500
_LOADED_SHADOWS = 8
_REQUEST_BYTES = 300

#: The model, the shadow's number, and the stream that its rows are logged in.
Shadow = tuple[str, int, Stream | None]
#: The shadow; the count of rows; and the handler, with what it reads.
Order = tuple[
    Shadow,
    int,
    Handler,
    tuple[list[bytes], dict[bytes, bytes], bytes, Sequence[str] | None, str | None],
]


class Shadows(SubprocessPool):
    """The process starts once some alias has a shadow."""

    def __init__(self, runtime: Runtime) -> None:
        handlers = {handler.__module__ for _, handler, _ in SCORING_ROUTES.values()}
        super().__init__(__name__, 1, NICENESS, handlers)
        self._recorder = runtime.shared(Recorder)
        self._room = int(runtime.settings.monitor_buffer_bytes) // 2
        self._waiting: list[Order] = []
        self._sending: asyncio.Task[None] | None = None
        self._models = runtime.shared(ModelCache)
        self._has_started = self._has_sent = False
        runtime.changes.listen("registry", self._start_if_needed)

    def _start_if_needed(self) -> None:
        if not self._has_started and any(split.shadow for split in self._models.splits.values()):
            self._has_started = True
            self._turns.submit(self._lend, lambda _: None)

    def order(
        self, shadow: Shadow, rows: int, handler: Handler, call: Call, chunks: list[bytes]
    ) -> None:
        if self._room <= 0:
            return self._recorder.note(shadow[0], shadow[1], "unshadowed", rows)
        read = chunks, call.headers, call.query, call.matrix_columns, call.id_column
        self._waiting.append((shadow, rows, handler, read))
        self._room -= _bytes_of(self._waiting[-1])
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._sending:
                await asyncio.wait([self._sending], timeout=LAST_SECONDS)
            self._skip(self._waiting)
            if self._sending is None and self._has_sent:
                with suppress(SubprocessDied):
                    await self._exchange([])
            while self._idle:
                self._idle.pop().stop()

    async def _send(self) -> None:
        self._has_sent = True
        await asyncio.sleep(GATHER_SECONDS)
        while orders := self._waiting[:_REQUESTS_AT_ONCE]:
            try:
                await self._exchange(orders)
            except (SubprocessDied, TooLarge, OSError):
                self._skip(orders)
            del self._waiting[: len(orders)]
            self._room += sum(map(_bytes_of, orders))
        self._sending = None

    async def _exchange(self, orders: list[Order]) -> None:
        """With no orders, the process stores all that it holds."""

        def exchange(process: Subprocess) -> None:
            process.connection.send(orders)
            process.outcome()

        await self.run(exchange)

    def _skip(self, orders: list[Order]) -> None:
        for (model, number, _), rows, *_ in orders:
            self._recorder.note(model, number, "unshadowed", rows)


def _bytes_of(order: Order) -> int:
    chunks, headers, query, *_ = order[3]
    return sum(map(len, [*chunks, *headers, *headers.values(), query])) + _REQUEST_BYTES


def _score_orders(connection: Connection, settings: Settings) -> None:
    runtime = Runtime(settings)
    recorder = runtime.shared(Recorder)

    @lru_cache(_LOADED_SHADOWS)
    def load(model: str, number: int) -> Predictor:
        with runtime.transaction() as db:
            version = find_version(db, model, number)
        return load_predictor(runtime, version)

    with recorder.running():
        while True:
            orders: list[Order] = connection.recv()
            shadows = {}
            for key in {order[0][:2] for order in orders}:
                with suppress(OddsmithError, SQLAlchemyError):
                    shadows[key] = load(*key)
            for order in orders:
                (model, number, _), rows, *_ = order
                shadow = shadows.get((model, number))
                if shadow is None or not _score(recorder, shadow, order, settings):
                    recorder.note(model, number, "unshadowed", rows)
            connection.send(None if orders else recorder.flush())


def _score(recorder: Recorder, shadow: Predictor, order: Order, settings: Settings) -> bool:
    (model, number, stream), rows, handler, (chunks, headers, query, columns, id_column) = order
    call = Call(b"".join(chunks), headers, query, settings, Place.PROCESS, is_shadow=True)
    call.matrix_columns, call.id_column = columns, id_column
    answer = attempt("score a request with a shadow", handler, shadow, call)
    if isinstance(answer, OddsmithError) or not recorder.record(shadow, answer.seen, stream):
        return False
    recorder.note(model, number, "shadowed", rows)
    return True


if __name__ == "__main__":
    serve(_score_orders)
