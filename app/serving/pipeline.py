"""The one path of a prediction: pick the version, run the handler somewhere, follow the answer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.core.metrics import count_predictions
from app.core.runtime import Runtime
from app.registry.service import PRODUCTION
from app.scoring.predictor import Predictor
from app.serving.cache import ModelCache
from app.serving.call import INLINE_BYTES, Answer, Call, NeedsOffload, Place
from app.serving.offload import Offload
from app.serving.routes import ScoringRoute
from app.web.queries import refuse_unknown_parameters
from models.core.jit import load_kernels


class Pipeline:
    def __init__(self, runtime: Runtime) -> None:
        self._models = runtime.shared(ModelCache)
        self._offload = Offload()

    @contextmanager
    def running(self) -> Iterator[None]:
        load_kernels(serving_only=True)
        with self._offload.process.standing_by():
            yield

    def answer_at_once(self, route: ScoringRoute, call: Call) -> Answer | None:
        """None if the version has to be waited for. May raise `NeedsOffload`."""
        refuse_unknown_parameters(call.query, route.parameters)
        predictor = self._models.peek(route.model, self._pick_version(route))
        return self._follow(predictor, route.handler(predictor, call)) if predictor else None

    async def answer(self, route: ScoringRoute, call: Call, chunks: list[bytes]) -> Answer:
        """The body is in `chunks`, since even joining them may take too long for the event loop."""
        refuse_unknown_parameters(call.query, route.parameters)
        predictor = await self._models.get(route.model, self._pick_version(route))
        answer = None
        if call.place is Place.LOOP and sum(map(len, chunks)) <= INLINE_BYTES:
            call.body = b"".join(chunks)
            with suppress(NeedsOffload):
                answer = route.handler(predictor, call)
        answer = answer or await self._offload.answer(route.handler, predictor, call, chunks)
        return self._follow(predictor, answer)

    def _pick_version(self, route: ScoringRoute) -> str:
        return route.version or PRODUCTION

    def _follow(self, predictor: Predictor, answer: Answer) -> Answer:
        """What comes after each answer: exactly once, on the event loop, and without waiting."""
        name, classes = predictor.version.model, predictor.model.classes
        count_predictions(name, classes, answer.rows_by_class, answer.unknown_cells)
        if predictor.has_grown:
            predictor.has_grown = False
            asyncio.get_running_loop().run_in_executor(None, self._models.recount, predictor)
        return answer
