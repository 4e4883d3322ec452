"""Errors that need a server of their own: one with no worker, or with something broken."""

import contextlib
import json
import sqlite3
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import psutil
import pytest

from tests.support.codes import assert_refused
from tests.support.loans import ROW, loans
from tests.support.processes import descendants
from tests.support.server import Process, Server, checked, free_port

LIMIT = 2_000_000
PREDICT = "/models/credit/predict"
#: So many quoted numbers are read by a helper process.
SLOW_BODY = json.dumps({"rows": [ROW | {"balance": "1"}] * 30_000}).ljust(LIMIT)


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def server(data_dir):
    """It has a model, but no worker."""
    with Server("--no-worker", data_dir=data_dir, max_prediction_bytes=LIMIT) as started:
        with Process("worker", data_dir=data_dir):
            started.api.train(started.api.upload(loans()), "default", "lda", "credit")
        yield started


def helpers(server):
    """The processes that listen on no port, and so only work for the one that does."""
    found = []
    for process in descendants(server):
        with contextlib.suppress(psutil.Error):
            if all(each.status != psutil.CONN_LISTEN for each in process.net_connections()):
                found.append(process)
    return found


def first_reply(server, harm, replies):
    """Harm every helper process, even a new one, until a reply comes."""
    while True:
        for process in helpers(server):
            with contextlib.suppress(psutil.NoSuchProcess):
                harm(process)
        if done := wait(replies, 0.02, FIRST_COMPLETED).done:
            return done.pop().result()


@contextlib.contextmanager
def after_each_stored_chunk(data_dir, statement):
    with contextlib.closing(sqlite3.connect(data_dir / "oddsmith.db", timeout=30)) as database:
        database.execute(f"CREATE TRIGGER fault AFTER INSERT ON blob_chunks BEGIN {statement}; END")
        try:
            yield
        finally:
            database.execute("DROP TRIGGER fault")


def test_a_waiting_batch_has_no_result_and_holds_its_dataset(server):
    api, dataset = server.api, server.api.upload(loans(5))
    job = checked(api.post("/batches", json={"model": "credit", "dataset": dataset}))
    assert_refused(api.get(f"/batches/{job['id']}"), 409, "batch_not_finished", "queued")
    assert_refused(api.delete(f"/datasets/{dataset}"), 409, "dataset_in_use", "unfinished job")


def test_large_requests_behind_a_stalled_helper_are_turned_away(server):
    with ThreadPoolExecutor(20) as pool:
        replies = [pool.submit(server.api.post, PREDICT, content=SLOW_BODY) for _ in range(20)]
        try:
            reply = first_reply(server, psutil.Process.suspend, replies)
        finally:
            for process in helpers(server):
                process.resume()
    assert_refused(reply, 429, "too_busy", "Too many large requests")
    assert int(reply.headers["retry-after"]) > 0


@pytest.mark.parametrize(
    ("path", "code"), [(PREDICT, "scoring_interrupted"), ("/datasets", "reading_interrupted")]
)
def test_a_request_whose_helper_is_killed_can_be_sent_again(server, path, code):
    for process in helpers(server):
        process.kill()
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(server.api.post, path, content=SLOW_BODY)
        reply = first_reply(server, psutil.Process.kill, [sent])
    assert_refused(reply, 503, code, "stopped, perhaps for lack of memory")
    assert server.api.post(path, content=SLOW_BODY).is_success


def test_an_upload_that_is_swept_while_it_is_stored_says_so(server, data_dir):
    sweep = "UPDATE blobs SET state = 'released' WHERE id = NEW.blob_id"
    with after_each_stored_chunk(data_dir, sweep):
        reply = server.api.post("/datasets", content="a,b\n1,2\n")
    assert_refused(reply, 500, "storage_expired", "took too long to store")


def test_rows_that_go_between_finding_a_dataset_and_reading_it_are_not_found(server, data_dir):
    dataset = server.api.upload("a,b\n1,2\n")
    newest = "SELECT id FROM blobs ORDER BY created_at DESC LIMIT 1"
    with contextlib.closing(sqlite3.connect(data_dir / "oddsmith.db", timeout=30)) as database:
        database.execute(f"UPDATE blobs SET state = 'released' WHERE id = ({newest})")
        database.commit()
    assert_refused(server.api.get(f"/datasets/{dataset}/rows"), 404, "deleted", "been deleted")


def test_an_unexpected_error_is_not_quoted(server, data_dir):
    with after_each_stored_chunk(data_dir, "SELECT RAISE(ABORT, 'a private value')"):
        reply = server.api.post("/datasets", content="a,b\n1,2\n")
    assert_refused(reply, 500, "internal_error", "An unexpected IntegrityError was logged")
    assert "private" not in reply.text


def test_a_server_whose_jobs_lack_a_library_stops_and_says_why(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['app.imports.job'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with Process("serve", "--port", str(free_port()), data_dir=tmp_path / "data") as command:
        assert command.process.wait(120) == 1
        assert "The process that jobs are forked from did not start" in command.output()
        assert "The worker failed. Its error is above." in command.output()
