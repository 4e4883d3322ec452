"""A second process for big requests, since parsing holds the GIL and would stall small ones.

It holds one model at a time, and never touches the database.
"""

from multiprocessing.connection import Connection

from msgspec.structs import replace

from app.core.errors import Unavailable
from app.core.settings import Settings
from app.core.subprocess_pool import Subprocess, SubprocessDied, SubprocessPool, attempt, serve
from app.scoring.predictor import Predictor
from app.serving.call import Answer, Call, Handler
from app.serving.routes import SCORING_ROUTES
from models.artifact import dump_model, load_model

NICENESS = 5


class ScoringProcess(SubprocessPool):
    def __init__(self) -> None:
        handlers = {handler.__module__ for _, handler, _ in SCORING_ROUTES.values()}
        super().__init__(__name__, 1, NICENESS, handlers)

    async def answer(
        self, handler: Handler, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Answer:
        def exchange(process: Subprocess) -> Answer:
            artifact = b"" if process.holds == predictor.version else dump_model(predictor.model)
            process.connection.send((handler, predictor.version, replace(call, body=b"")))
            process.connection.send_bytes(artifact)
            process.connection.send_bytes(b"".join(chunks))
            process.holds = predictor.version
            answer: Answer = process.outcome()
            return replace(answer, body=process.connection.recv_bytes())

        try:
            return await self.run(exchange)
        except SubprocessDied as death:
            raise Unavailable(
                "scoring_interrupted",
                "The process that scores large requests stopped, perhaps for lack of memory. "
                "Try again, or send fewer rows.",
            ) from death


def _score_requests(connection: Connection, _: Settings) -> None:
    while True:
        handler, version, call = connection.recv()
        if artifact := connection.recv_bytes():
            predictor = Predictor(version, load_model(artifact))
        call.body = connection.recv_bytes()
        outcome = attempt("score a large request", handler, predictor, call)
        if isinstance(outcome, Answer):
            connection.send(replace(outcome, body=b""))
            connection.send_bytes(outcome.body)
        else:
            connection.send(outcome)
        del artifact, call, outcome  # An idle process holds no body.


if __name__ == "__main__":
    serve(_score_requests)
