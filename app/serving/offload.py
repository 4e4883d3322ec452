"""Takes requests that are too long for the event loop: in a thread, or else in the helper."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from starlette.concurrency import run_in_threadpool

from app.core.errors import TooBusy
from app.core.runtime import Runtime
from app.scoring.predictor import Predictor
from app.serving.call import THREAD_PYTHON_BYTES, Answer, Call, Codec, NeedsOffload, Place
from app.serving.scoring_process import Helper

#: Waiting bodies may add up to this many of the largest allowed.
MAX_WAITING_BODIES = 8


class Offload:
    def __init__(self, runtime: Runtime) -> None:
        self._helper = runtime.shared(Helper)
        # Short bodies have threads of their own, so that they never wait behind long ones.
        self._short_threads, self._long_threads = asyncio.Semaphore(2), asyncio.Semaphore(1)
        self._room: int = MAX_WAITING_BODIES * runtime.settings.max_prediction_bytes

    async def answer(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        """Answer a call whose body is in `chunks`, since even joining them takes too long here."""
        size = sum(map(len, chunks))
        if size > self._room:
            raise TooBusy("too_busy", "Too many large requests are waiting. Try again soon.")
        self._room -= size
        try:
            threads = self._short_threads if size <= THREAD_PYTHON_BYTES else self._long_threads
            with suppress(NeedsOffload):
                async with threads:
                    return await run_in_threadpool(_in_thread, codec, predictor, call, chunks)
            call.place = Place.HELPER
            return await self._helper.answer(codec, predictor, call, chunks)
        finally:
            self._room += size


def _in_thread(codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]) -> Answer:
    return codec(predictor, replace(call, body=b"".join(chunks), place=Place.THREAD))
