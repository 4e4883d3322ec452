"""Takes requests that are too long for the event loop: in a thread, or else in a process."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from starlette.concurrency import run_in_threadpool

from app.core.errors import TooBusy
from app.core.runtime import Runtime
from app.scoring.predictor import Predictor
from app.serving.call import THREAD_PYTHON_BYTES, Answer, Call, Handler, NeedsOffload, Place
from app.serving.scoring_process import ScoringProcess

#: Waiting bodies may add up to this many of the largest allowed.
MAX_WAITING_BODIES = 8


class Offload:
    def __init__(self, runtime: Runtime) -> None:
        self.process = ScoringProcess()
        # Short bodies have threads of their own, so that they never wait behind long ones.
        self._short_threads, self._long_threads = asyncio.Semaphore(2), asyncio.Semaphore(1)
        self._room: int = MAX_WAITING_BODIES * runtime.settings.max_prediction_bytes

    async def answer(
        self, handler: Handler, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        size = sum(map(len, chunks))
        if size > self._room:
            raise TooBusy("too_busy", "Too many large requests are waiting. Try again soon.")
        self._room -= size
        try:
            threads = self._short_threads if size <= THREAD_PYTHON_BYTES else self._long_threads
            with suppress(NeedsOffload):
                async with threads:
                    return await run_in_threadpool(_in_thread, handler, predictor, call, chunks)
            call.place = Place.PROCESS
            return await self.process.answer(handler, predictor, call, chunks)
        finally:
            self._room += size


def _in_thread(handler: Handler, predictor: Predictor, call: Call, chunks: list[bytes]) -> Answer:
    return handler(predictor, replace(call, body=b"".join(chunks), place=Place.THREAD))
