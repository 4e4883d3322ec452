"""Whichever way a request goes, it is scored once and counted once, and no bug is swallowed."""

import json
import logging
import threading
from types import SimpleNamespace

import pytest
import uvicorn

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.scoring.predictor import Predictor
from app.server.api_process import http_config
from app.serving import pipeline
from tests.support.loans import ROW
from tests.support.server import Api, eventually, free_port


@pytest.fixture(scope="module")
def own(sqlite_server, credit):
    """A second server on the shared database. It runs in this process, where tests can watch it."""
    config = http_config(Runtime(Settings(data_dir=sqlite_server.data_dir, database_url=None)))
    config.port = free_port()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started, seconds=240)
    with Api(f"http://127.0.0.1:{config.port}") as api:
        api.predict(credit.path, [ROW])
        yield api
    server.should_exit = True
    thread.join()


@pytest.fixture
def seen(own, monkeypatch):
    seen, score = SimpleNamespace(scored=[], counted=[], bug=None), Predictor.score

    def watched(self, features, *others):
        seen.scored.append(len(features))
        if seen.bug:
            raise seen.bug
        return score(self, features, *others)

    monkeypatch.setattr(Predictor, "score", watched)
    monkeypatch.setattr(pipeline, "count_predictions", lambda *counts: seen.counted.append(counts))
    return seen


@pytest.mark.parametrize(
    ("rows", "options", "query"),
    [(1, {}, ""), (1, {"explain": True}, ""), (1, {}, "?format=csv"), (100_000, {}, "")],
    ids=["from the socket", "a first explanation", "offloaded", "too long for the socket"],
)
def test_a_request_is_scored_once_and_counted_once(own, credit, seen, rows, options, query):
    body = json.dumps({"rows": [ROW] * rows, **options})
    assert own.post(f"{credit.path}/predict{query}", content=body).status_code == 200
    assert (seen.scored, len(seen.counted)) == ([rows], 1)


def test_a_request_with_very_many_warnings_moves_on_before_it_is_scored(own, credit, seen):
    reply = own.predict(credit.path, [ROW | {"balance": 1e9}] * 100_000)
    assert len(reply["warnings"][0]["rows"]) == 100_000
    assert (seen.scored, len(seen.counted)) == ([], 1)  # The scoring process is out of sight.


def test_a_bug_on_the_fast_path_is_reported_and_not_run_again(own, credit, seen, caplog):
    seen.bug = ZeroDivisionError()
    reply = own.post(f"{credit.path}/predict", json={"rows": [ROW]})
    assert (reply.status_code, reply.json()["code"]) == (500, "internal_error")
    assert (seen.scored, seen.counted) == ([1], [])
    assert [r.exc_info[1] for r in caplog.records if r.levelno == logging.ERROR] == [seen.bug]


def test_an_offloaded_request_does_not_draw_its_side_of_a_canary_again(api, own, monkeypatch):
    path = api.train("example-iris", "Species", "lda")
    name, request = path.split("/")[2], api.read(path)["example"]
    api.train("example-iris", "Species", "qda", name)
    canary = {"version": 1, "canary": {"version": 2, "share": 0.5}}
    assert own.put(f"/models/{name}/aliases/production", json=canary).is_success
    own.predict(path, **request)
    monkeypatch.setattr(pipeline, "random", SimpleNamespace(random=iter([0.1, 0.2, 0.9]).__next__))
    # The first waits for the canary to load, and each is written in a thread.
    replies = [own.post(f"/models/{name}/predict?format=csv", json=request) for _ in range(3)]
    assert [reply.headers["Oddsmith-Version"] for reply in replies] == ["2", "2", "1"]
