"""Has shadows score the requests that were answered, in a process of low priority.

That process reads each request anew, as the shadow itself would have, and records what it finds.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from io import BytesIO
from itertools import chain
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
#: The shadow; the count of rows; and the handler, with the body's length and what else it reads.
Order = tuple[
    Shadow, int, Handler, tuple[int, dict[bytes, bytes], bytes, Sequence[str] | None, str | None]
]


class Shadows(SubprocessPool):
    """The process runs only while some alias has a shadow."""

    def __init__(self, runtime: Runtime) -> None:
        handlers = {handler.__module__ for _, handler, _ in SCORING_ROUTES.values()}
        super().__init__(__name__, 1, NICENESS, handlers)
        self._recorder = runtime.shared(Recorder)
        self._room = int(runtime.settings.monitor_buffer_bytes) // 2
        self._waiting: list[Order] = []
        self._bodies: list[list[bytes]] = []
        self._sending: asyncio.Task[None] | None = None
        self._models = runtime.shared(ModelCache)
        self._is_needed = False
        runtime.changes.listen("registry", self._start_or_retire)

    def _start_or_retire(self) -> None:
        was_needed = self._is_needed
        self._is_needed = any(split.shadow for split in self._models.splits.values())
        if self._is_needed and not was_needed:
            self._turns.submit(self._lend, lambda _: None)
        elif was_needed and not self._is_needed and self._sending is None:
            self._turns.submit(self._retire)

    def _retire(self) -> None:
        """End the process, once it has stored all that it holds."""
        while self._idle:
            process = self._idle.pop()
            if process.holds:
                with suppress(EOFError, OSError):
                    _exchange([], [], process)
            process.stop()

    def order(
        self, shadow: Shadow, rows: int, handler: Handler, call: Call, chunks: list[bytes]
    ) -> None:
        if self._room <= 0:
            return self._recorder.note(shadow[0], shadow[1], "unshadowed", rows)
        read = sum(map(len, chunks)), call.headers, call.query, call.matrix_columns, call.id_column
        self._waiting.append((shadow, rows, handler, read))
        self._bodies.append(chunks)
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
            if self._sending is None:
                await asyncio.wrap_future(self._turns.submit(self._retire))

    async def _send(self) -> None:
        await asyncio.sleep(GATHER_SECONDS)
        while orders := self._waiting[:_REQUESTS_AT_ONCE]:
            try:
                await self.run(partial(_exchange, orders, self._bodies[: len(orders)]))
            except (SubprocessDied, TooLarge, OSError):
                self._skip(orders)
            del self._waiting[: len(orders)], self._bodies[: len(orders)]
            self._room += sum(map(_bytes_of, orders))
        self._sending = None
        if not self._is_needed:
            self._turns.submit(self._retire)

    def _skip(self, orders: list[Order]) -> None:
        for (model, number, _), rows, *_ in orders:
            self._recorder.note(model, number, "unshadowed", rows)


def _exchange(orders: list[Order], bodies: list[list[bytes]], process: Subprocess) -> None:
    """With no orders, the process stores all that it holds."""
    process.holds = True
    process.connection.send(orders)
    # Pickling the bodies would hold the GIL, and so every reply. A long join lets go of it.
    process.connection.send_bytes(b"".join(chain.from_iterable(bodies)))
    process.outcome()


def _bytes_of(order: Order) -> int:
    length, headers, query, *_ = order[3]
    return length + sum(map(len, [*headers, *headers.values(), query])) + _REQUEST_BYTES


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
            bodies, shadows = BytesIO(connection.recv_bytes()), {}
            for key in {order[0][:2] for order in orders}:
                with suppress(OddsmithError, SQLAlchemyError):
                    shadows[key] = load(*key)
            for order in orders:
                (model, number, _), rows, _, (length, *_) = order
                shadow, body = shadows.get((model, number)), bodies.read(length)
                if shadow is None or not _score(recorder, shadow, order, body, settings):
                    recorder.note(model, number, "unshadowed", rows)
            connection.send(None if orders else recorder.flush())


def _score(
    recorder: Recorder, shadow: Predictor, order: Order, body: bytes, settings: Settings
) -> bool:
    (model, number, stream), rows, handler, (_, headers, query, columns, id_column) = order
    call = Call(body, headers, query, settings, Place.PROCESS, is_shadow=True)
    call.matrix_columns, call.id_column = columns, id_column
    answer = attempt("score a request with a shadow", handler, shadow, call)
    if isinstance(answer, OddsmithError) or not recorder.record(shadow, answer.seen, stream):
        return False
    recorder.note(model, number, "shadowed", rows)
    return True


if __name__ == "__main__":
    serve(_score_orders)
