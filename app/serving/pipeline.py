"""The one path of a prediction: pick the version, run the handler somewhere, follow the answer."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b

from sqlalchemy.exc import SQLAlchemyError

from app.core.errors import NotFound
from app.core.metrics import count_predictions
from app.core.runtime import Runtime
from app.monitoring.recorder import Recorder
from app.monitoring.segments import ANSWERS, SHADOWED, Stream
from app.registry.service import PRODUCTION
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache, Split
from app.serving.call import INLINE_BYTES, Answer, Call, NeedsOffload, Place
from app.serving.offload import Offload
from app.serving.routes import ScoringRoute
from app.serving.shadows import Shadows
from app.web.queries import refuse_unknown_parameters
from models.core.jit import load_kernels

ROUTING_KEY = b"oddsmith-routing-key"


class Pipeline:
    def __init__(self, runtime: Runtime) -> None:
        self._models = runtime.shared(ModelCache)
        self._offload = Offload()
        self._recorder = runtime.shared(Recorder)
        self._shadows = Shadows(runtime)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        load_kernels(serving_only=True)
        with self._offload.process.standing_by(), self._recorder.running():
            async with self._shadows.running():
                yield

    def answer_at_once(self, route: ScoringRoute, call: Call) -> Answer | None:
        """None if the version or its log has to be waited for. May raise `NeedsOffload`."""
        refuse_unknown_parameters(call.query, route.parameters)
        predictor = self._models.peek(route.model, route.version or PRODUCTION)
        if predictor is None:
            return None
        split, canary = self._direct(route, call, predictor)
        if call.id_column and self._recorder.is_behind:
            return None
        try:
            if canary and (predictor := self._models.peek(route.model, canary)) is None:
                raise NeedsOffload
            return self._follow(route, call, split, predictor, route.handler(predictor, call))
        except NeedsOffload as offload:
            offload.draw = call.draw  # A second draw would favour the side that stays on the loop.
            raise

    async def answer(
        self, route: ScoringRoute, call: Call, chunks: list[bytes], admit: Callable[[int], None]
    ) -> Answer:
        """The body is in `chunks`, since even joining them may take too long for the event loop.

        `admit` gets the reply's size, and may refuse it while nothing has been counted or logged.
        """
        refuse_unknown_parameters(call.query, route.parameters)
        predictor = await self._models.get(route.model, route.version or PRODUCTION)
        split, canary = self._direct(route, call, predictor)
        if canary:
            with suppress(NotFound, SQLAlchemyError):  # It has just gone, or cannot be read yet.
                predictor = await self._models.get(route.model, canary)
        while call.id_column and self._recorder.is_behind:
            await asyncio.sleep(0.005)
        answer = None
        if call.place is Place.LOOP and sum(map(len, chunks)) <= INLINE_BYTES:
            call.body = b"".join(chunks)
            with suppress(NeedsOffload):
                answer = route.handler(predictor, call)
        answer = answer or await self._offload.answer(route.handler, predictor, call, chunks)
        admit(len(answer.body))
        return self._follow(route, call, split, predictor, answer, chunks)

    def _direct(
        self, route: ScoringRoute, call: Call, main: Predictor
    ) -> tuple[Split | None, str | None]:
        """Ready a call for its log. Returns its alias's split, and the canary if that answers."""
        if log := self._models.logs.get(route.model):
            call.id_column = log.id_column
        split = self._models.splits.get((route.model, route.version or PRODUCTION))
        if split is None:
            return None, None
        call.matrix_columns = main.cells.names
        return split, _pick_canary(route.model, split, call)

    def _follow(
        self,
        route: ScoringRoute,
        call: Call,
        split: Split | None,
        predictor: Predictor,
        answer: Answer,
        chunks: list[bytes] | None = None,
    ) -> Answer:
        """What comes after each answer: exactly once, on the event loop, and without waiting."""
        name, number, classes = route.model, predictor.version.number, predictor.model.classes
        count_predictions(name, number, classes, answer.rows_by_class, answer.unknown_cells)
        if rows := len(answer.seen.decided):
            stream = self._stream(name, ANSWERS, number, split) if call.id_column else None
            self._recorder.record(predictor, answer.seen, stream)
            if split and split.shadow and split.shadow != number:
                stream = stream and self._stream(name, SHADOWED, split.shadow, split)
                shadow = name, split.shadow, stream
                self._shadows.order(shadow, rows, route.handler, call, chunks or [call.body])
        if predictor.has_grown:
            predictor.has_grown = False
            asyncio.get_running_loop().run_in_executor(None, self._models.recount, predictor)
        return answer

    def _stream(self, name: str, kind: str, number: int, split: Split | None) -> Stream | None:
        if (log := self._models.logs.get(name)) is None:
            return None
        if split is None:
            return Stream(log.id, kind, number)
        return Stream(log.id, kind, number, split.main, split.canary, split.shadow)


def _pick_canary(model: str, split: Split, call: Call) -> str | None:
    """The canary's number, if there is one and this call falls in its share.

    A routing key falls in the same place on every replica, so it stays as the share grows.
    """
    if split.canary is None:
        return None
    if key := call.headers.get(ROUTING_KEY, b"").strip():
        # Salted, so that the same customers do not meet every canary first.
        salted = b"%b/%d/%b" % (model.encode(), split.canary, key)
        call.draw = int.from_bytes(blake2b(salted, digest_size=6).digest()) / 2**48
    elif call.draw is None:
        call.draw = random.random()
    return str(split.canary) if call.draw < split.share else None
