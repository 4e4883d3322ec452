"""A second process for big requests, since parsing holds the GIL and would stall small ones.

It holds one model at a time, and never touches the database.
"""

import asyncio
from dataclasses import replace
from multiprocessing.connection import Connection

from app.core.errors import Unavailable
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.core.subprocess_pool import Companion, attempt, companion_threads, serve
from app.scoring.predictor import Predictor
from app.scoring.records import Version
from app.serving.call import Answer, Call, Codec
from models.artifact import dump_model, load_model

NICENESS = 5


class Helper:
    def __init__(self, _: Runtime) -> None:
        self._turns = companion_threads(1, "prediction-helper")
        self._child: Companion | None = None
        self._holds: Version | None = None

    def start(self) -> None:
        """Let the process load in the background, so that no request waits for its imports."""
        self._turns.submit(self._running_child).result()

    async def answer(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        """Answer a call whose body is in `chunks`, since even joining them takes too long here."""
        turn = self._turns.submit(self._exchange, codec, predictor, replace(call, body=b""), chunks)
        return await asyncio.wrap_future(turn)

    def stop(self) -> None:
        if self._child is not None:
            self._child.stop()

    def _exchange(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        child = self._running_child()
        artifact = b"" if self._holds == predictor.version else dump_model(predictor.model)
        try:
            child.connection.send((codec, predictor.version, call))
            child.connection.send_bytes(artifact)
            child.connection.send_bytes(b"".join(chunks))
            self._holds = predictor.version
            reply: Answer = child.outcome()
            return replace(reply, body=child.connection.recv_bytes())
        except (EOFError, OSError) as error:
            child.stop()
            raise Unavailable(
                "scoring_interrupted",
                "The process that scores large requests stopped, perhaps for lack of memory. "
                "Try again, or send fewer rows.",
            ) from error

    def _running_child(self) -> Companion:
        if self._child is None or not self._child.is_alive():
            self._child, self._holds = Companion(__name__, NICENESS), None
        return self._child


def _score_requests(connection: Connection, _: Settings) -> None:
    while True:
        codec, version, call = connection.recv()
        if artifact := connection.recv_bytes():
            predictor = Predictor(version, load_model(artifact))
        call.body = connection.recv_bytes()
        outcome = attempt("score a large request", codec, predictor, call)
        if isinstance(outcome, Answer):
            connection.send(replace(outcome, body=b""))
            connection.send_bytes(outcome.body)
        else:
            connection.send(outcome)
        del artifact, call, outcome  # An idle helper holds no body.


if __name__ == "__main__":
    import app.server.scoring_routes  # noqa: F401  (brings in every codec)

    serve(_score_requests)
