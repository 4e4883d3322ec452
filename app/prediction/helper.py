"""A second process for big requests, since parsing holds the GIL and would stall small ones.

It holds one model at a time, never touches the database, and ends when its connection to the API
process closes.
"""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

from app.errors import ServiceError, TooBusy, Unavailable, problem_of
from app.observe.logs import configure_logging
from app.prediction.call import Call, Codec, Reply
from app.prediction.predictor import Predictor
from app.prediction.records import Version
from app.runtime import Runtime
from app.settings import Settings
from models.artifact import dump_model, load_model
from models.errors import OddsmithError
from models.jit import load_kernels

#: Waiting bodies may add up to this many of the largest allowed.
MAX_WAITING_BODIES = 8
NICENESS = 5

logger = logging.getLogger(__name__)


class Helper:
    def __init__(self, runtime: Runtime) -> None:
        self._room: int = MAX_WAITING_BODIES * runtime.settings.max_prediction_bytes
        self._turns = ThreadPoolExecutor(1, "prediction-helper", _block_stop_signals)
        self._child: _Child | None = None

    def start(self) -> None:
        """Let the process load in the background, so that no request waits for its imports."""
        self._turns.submit(self._running_child).result()

    async def answer(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Reply:
        """Answer a call whose body is in `chunks`, since even joining them takes too long here."""
        size = sum(map(len, chunks))
        if size > self._room:
            raise TooBusy("too_busy", "Too many large requests are waiting. Try again soon.")
        self._room -= size
        try:
            call = replace(call, body=b"")
            turn = self._turns.submit(self._exchange, codec, predictor, call, chunks)
            return await asyncio.wrap_future(turn)
        finally:
            self._room += size

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.process.kill()
            child.process.wait()

    def _exchange(
        self, codec: Codec, predictor: Predictor, call: Call, chunks: list[bytes]
    ) -> Reply:
        child = self._running_child()
        try:
            return child.exchange(codec, predictor, call, b"".join(chunks))
        except (EOFError, OSError) as error:
            self.stop()
            raise Unavailable(
                "scoring_interrupted",
                "The process that scores large requests stopped, perhaps for lack of memory. "
                "Try again, or send fewer rows.",
            ) from error

    def _running_child(self) -> "_Child":
        if self._child is None or self._child.process.poll() is not None:
            self._child = _Child()
        return self._child


def _block_stop_signals() -> None:
    """The child inherits this, so a signal to the whole group cannot cut a request short."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])


class _Child:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # -P keeps an `app.py` in the working folder from being imported.
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + NICENESS)
        self._holds: Version | None = None

    def exchange(self, codec: Codec, predictor: Predictor, call: Call, body: bytes) -> Reply:
        artifact = b"" if self._holds == predictor.version else dump_model(predictor.model)
        self._connection.send((codec, predictor.version, call))
        self._connection.send_bytes(artifact)
        self._connection.send_bytes(body)
        self._holds = predictor.version
        outcome: Reply | OddsmithError = self._connection.recv()
        if isinstance(outcome, OddsmithError):
            raise outcome
        return replace(outcome, body=self._connection.recv_bytes())


def _serve(connection: Connection) -> None:
    while True:
        codec, version, call = connection.recv()
        if artifact := connection.recv_bytes():
            predictor = Predictor(version, load_model(artifact))
        call.body = connection.recv_bytes()
        _answer(connection, codec, predictor, call)
        del artifact, call  # An idle helper holds no body.


def _answer(connection: Connection, codec: Codec, predictor: Predictor, call: Call) -> None:
    try:
        reply = codec(predictor, call)
    except OddsmithError as error:
        connection.send(error)
    except Exception as error:
        logger.exception("Could not score a large request.")
        problem = problem_of(error)
        connection.send(ServiceError(problem["code"], problem["detail"]))
    else:
        connection.send(replace(reply, body=b""))
        connection.send_bytes(reply.body)


if __name__ == "__main__":
    import app.prediction.lean  # noqa: F401  (brings in every codec)

    configure_logging(Settings())
    load_kernels(serving_only=True)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
