"""No caller can take more than its share of memory, time or connections."""

import gzip
import json
import resource
import select
import socket
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.codes import assert_refused
from tests.support.server import Server, checked, eventually
from tests.support.wire import Wire, request

MIB = 2**20
PROBE = request("GET", "/healthz")
LIMITS = {"max_prediction_bytes": 4 * MIB, "max_upload_bytes": 4 * MIB, "max_reply_bytes": 16 * MIB}
#: What the API process may take in one test, and what it may have kept after all of them.
SPARE_MEMORY, KEPT_MEMORY = 160 * MIB, 200 * MIB
LONG = "x" * 5000


def errors_of(server):
    return [line for line in server.output().splitlines() if '"level": "error"' in line]


def api_process(server):
    return psutil.Process(server.process.pid).children()[0]


@pytest.fixture(scope="module")
def wordy(api):
    """A model and its dataset, with long labels and a long column name."""
    rows = [{LONG: n % 7, "label": f"{n % 4}{LONG}"[:1000]} for n in range(40)]
    dataset = api.upload(rows)
    version = api.train(dataset, "label", "naive_bayes", evaluation={"method": "none"})
    return version, api.upload(f"{LONG},label\n" + "1,a\n2,b\n" * 50_000)


def wordy_rows(rows, cell=1, **options):
    return json.dumps({"columns": [LONG], "rows": [[cell]] * rows, **options}).encode()


@pytest.fixture(scope="module")
def warm(sqlite_server, predict_path, one_row, wordy):
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to cap another process's memory")
    settings = {"data_dir": sqlite_server.data_dir, "max_connections": 60, **LIMITS}
    with Server("--no-worker", **settings) as server:
        server.api.post(f"{server.api.url}{predict_path}?format=csv", content=one_row)
        server.api.post(f"{wordy[0]}/predict", content=wordy_rows(2000))
        server.api.get(f"/datasets/{wordy[1]}/rows")
        server.api.read(f"{wordy[0].partition('/versions')[0]}/monitor")
        process = api_process(server)
        before = process.memory_info().rss
        yield server
        assert api_process(server) == process
        assert errors_of(server) == []
        assert process.memory_info().rss - before < KEPT_MEMORY


@pytest.fixture
def capped(warm):
    """A server on the shared database whose allocations fail past a cap.

    The cap is set anew, since it also counts the unused stacks of threads that earlier tests left.
    """
    process = api_process(warm)
    cap = process.memory_info().data + SPARE_MEMORY
    process.rlimit(resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
    return warm


@pytest.fixture(scope="module")
def impatient(sqlite_server, predict_path, one_row, wordy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(folder))
        server = Server("--no-worker", data_dir=sqlite_server.data_dir, idle_seconds=1)
    with server:
        server.api.post(server.api.url + predict_path, content=one_row)
        server.uploads = lambda: list(folder.rglob("upload"))
        yield server
        assert errors_of(server) == []


@pytest.mark.parametrize(
    ("start", "filling"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nA: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"a:b\r\n"),
        (request("POST", "/api/v1/batches", "Transfer-Encoding: chunked") + b"0\r\nA: ", b"a"),
    ],
    ids=["URL", "header", "headers", "trailer"],
)
def test_an_endless_head_is_refused(capped, start, filling):
    with Wire(capped) as wire:
        wire.send(start + filling * (30 * MIB // len(filling)))
        assert_refused(wire.reply(), 431, "head_too_large", "32,768 bytes")


def test_requests_whose_replies_are_not_read_are_not_read_either(capped):
    with Wire(capped) as wire:
        wire.socket.settimeout(2)
        with pytest.raises(TimeoutError):
            wire.send(request("GET", "/docs/swagger-ui.css") * 2**20)


@pytest.mark.parametrize("route", ["predict", "/api/v1/datasets", "/api/v1/batches"])
def test_a_body_is_inflated_no_further_than_its_limit(capped, predict_path, route):
    path = predict_path if route == "predict" else route
    gibibyte = gzip.compress(b" " * 8 * MIB) * 120
    with Wire(capped) as wire:
        reply = wire.send(request("POST", path, "Content-Encoding: gzip", body=gibibyte)).reply()
    assert_refused(reply, 413, "too_large", "inflates past")


@pytest.mark.parametrize("door", ["socket", "gateway", "upload"])
def test_unfinished_bodies_are_bounded_together(capped, predict_path, one_row, door):
    path = "/api/v1/datasets" if door == "upload" else predict_path
    headers = ["Connection: close"] if door == "gateway" else []
    whole = request("POST", path, *headers, body=one_row.ljust(4 * MIB))
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(capped)).send(whole[:-1]) for _ in range(55)]

        def refused():
            return [wire for wire in wires if select.select([wire.socket], [], [], 0)[0]]

        eventually(lambda: len(refused()) >= 55 - 8)
        assert_refused(refused()[0].reply(), 429, "too_busy", "large requests")
        assert capped.api.post(capped.api.url + predict_path, content=one_row).is_success

    def is_served():
        with Wire(capped) as wire:
            return wire.send(whole).reply().status_code < 300

    eventually(is_served)


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", wordy_rows(200_000)),
        ("?format=json", wordy_rows(200_000)),
        ("?format=csv", wordy_rows(200_000)),
        ("?format=csv", wordy_rows(10_000, cell=1e6)),
        ("", wordy_rows(1500, explain=True)),
    ],
    ids=["labels", "labels in JSON rows", "labels in CSV", "warnings", "explanations"],
)
def test_a_reply_is_bounded_in_bytes(capped, wordy, query, body):
    reply = capped.api.post(f"{wordy[0]}/predict{query}", content=body)
    assert_refused(reply, 413, "reply_too_large", "ODDSMITH_MAX_REPLY_BYTES")


def test_tensors_are_bounded_too(capped, wordy):
    def infer(rows):
        tensor = {"name": "input", "shape": [rows, 1], "datatype": "FP64", "data": [1] * rows}
        body = {"inputs": [tensor], "outputs": [{"name": "predict"}] * 3}
        return capped.api.post(f"{capped.api.url}/v2{wordy[0]}/infer", json=body)

    assert len(checked(infer(1000))["outputs"]) == 1
    assert infer(20_000).status_code == 413


def test_a_page_of_rows_is_bounded_in_bytes(capped, wordy):
    reply = capped.api.get(f"/datasets/{wordy[1]}/rows?limit=100000")
    assert_refused(reply, 422, "page_too_large", "ODDSMITH_MAX_REPLY_BYTES")


def test_unread_replies_are_bounded_together(capped, wordy):
    def counted():
        monitor = capped.api.read(f"{wordy[0].partition('/versions')[0]}/monitor")
        return monitor["versions"][0]["rows"]

    asking = request("POST", f"/api/v1{wordy[0]}/predict", body=wordy_rows(3000))
    before = counted()
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(capped)).send(asking) for _ in range(25)]
        statuses = [wire.socket.recv(12, socket.MSG_PEEK)[-3:] for wire in wires]
        assert 2 <= statuses.count(b"200") <= 5
        assert counted() - before == 3000 * statuses.count(b"200")
        assert_refused(wires[statuses.index(b"429")].reply(), 429, "too_busy", "large replies")
        assert capped.api.post(f"{wordy[0]}/predict", content=wordy_rows(1)).is_success
    eventually(lambda: capped.api.post(f"{wordy[0]}/predict", content=wordy_rows(3000)).is_success)


def test_one_connection_too_many_is_refused_until_an_idle_one_gives_way(capped):
    def probe():
        with Wire(capped) as wire:
            return wire.send(PROBE).reply()

    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(capped)) for _ in range(70)]
        assert_refused(probe(), 503, "too_many_connections", "ODDSMITH_MAX_CONNECTIONS")
        assert wires[0].send(PROBE).reply().status_code == 200
        eventually(lambda: probe().status_code == 200)


def test_a_stalled_request_is_refused_and_its_file_removed(impatient, predict_path, one_row):
    starts = [
        PROBE[:20],
        request("POST", predict_path, body=one_row)[:-1],
        request("POST", "/api/v1/datasets", body=b"a,b\n", length=99),
    ]
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(impatient)).send(start) for start in starts]
        eventually(impatient.uploads)
        for wire in wires:
            assert_refused(wire.reply(), 408, "request_timeout", "ODDSMITH_IDLE_SECONDS")
            assert wire.rest() == b""
        eventually(lambda: not impatient.uploads())


@pytest.mark.parametrize("part", ["blank lines", "head", "body", "refused body"])
def test_a_trickle_does_not_keep_a_connection_open(impatient, predict_path, part):
    start, drop = {
        "blank lines": (PROBE, b"\r\n"),
        "head": (b"GET / HTTP/1.1\r\nA: ", b"a"),
        "body": (request("POST", predict_path, length=MIB), b" "),
        "refused body": (request("POST", predict_path, length=2**60), b" " * MIB),
    }[part]
    with Wire(impatient).send(start) as wire:

        def is_closed():
            with suppress(ConnectionError):
                readable = select.select([wire.send(drop).socket], [], [], 0)[0]
                return readable and not wire.socket.recv(MIB)
            return True

        eventually(is_closed)


def test_a_slow_but_steady_sender_is_served(impatient, predict_path, one_row):
    with Wire(impatient).send(request("POST", predict_path, length=10 * 2**17)) as wire:
        for piece in [one_row, *[b""] * 9]:
            time.sleep(0.15)
            wire.send(piece.ljust(2**17))
        assert wire.reply().json()["predictions"]


def test_a_request_that_waits_for_its_job_is_not_idle(impatient, sqlite_server):
    worker = psutil.Process(sqlite_server.process.pid).children()[-1]
    worker.suspend()
    try:
        body = {"dataset": "example-iris", "target": "Species", "algorithm": {"name": "lda"}}
        assert impatient.api.post("/models/waited/versions?wait=1.5", json=body).status_code == 202
    finally:
        worker.resume()


def test_a_reply_that_is_not_read_is_dropped(impatient, wordy):
    with Wire(impatient) as wire:
        wire.send(request("POST", f"/api/v1{wordy[0]}/predict", body=wordy_rows(4000)))
        wire.socket.recv(1, socket.MSG_PEEK)
        own, process = wire.socket.getsockname(), api_process(impatient)
        eventually(lambda: own not in [each.raddr for each in process.net_connections()])
