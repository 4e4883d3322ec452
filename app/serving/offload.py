"""Takes requests that are too long for the event loop: in a thread, or else in a process."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool

from app.scoring.predictor import Predictor
from app.serving.call import THREAD_PYTHON_BYTES, Answer, Call, Handler, NeedsOffload, Place
from app.serving.scoring_process import ScoringProcess


class Offload:
    def __init__(self) -> None:
        self.process = ScoringProcess()
        # Short bodies have threads of their own, so that they never wait behind long ones.
        self._short_threads, self._long_threads = asyncio.Semaphore(2), asyncio.Semaphore(1)

    async def answer(
        self, handler: Handler, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        is_short = sum(map(len, chunks)) <= THREAD_PYTHON_BYTES
        with suppress(NeedsOffload):
            async with self._short_threads if is_short else self._long_threads:
                return await run_in_threadpool(_in_thread, handler, predictor, call, chunks)
        call.place = Place.PROCESS
        return await self.process.answer(handler, predictor, call, chunks)


def _in_thread(handler: Handler, predictor: Predictor, call: Call, chunks: list[bytes]) -> Answer:
    return handler(predictor, replace(call, body=b"".join(chunks), place=Place.THREAD))
