"""However requests are cut into packets and mixed on one connection, each gets its own reply."""

import json
import socket
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.support.loans import ROW
from tests.support.wire import Wire


def request(path, threshold, *headers):
    body = json.dumps({"rows": [ROW], "threshold": threshold})
    lines = [f"POST /api/v1{path}/predict HTTP/1.1", "Host: localhost", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", body]).encode()


def read_reply(stream):
    status = int(stream.readline().split()[1])
    headers = dict(line.decode().split(": ", 1) for line in iter(stream.readline, b"\r\n"))
    return status, stream.read(int(headers.get("content-length", 0)))


def read_threshold(stream):
    status, body = read_reply(stream)
    assert status == 200, body
    return json.loads(body)["threshold"]


@pytest.fixture
def stream(sqlite_server):
    with socket.create_connection(("127.0.0.1", sqlite_server.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rwb") as file:
            yield file


def send(stream, *pieces):
    for piece in pieces:
        stream.write(piece)
        stream.flush()
        time.sleep(0.01)


def test_pipelined_requests_are_answered_in_order(stream, credit):
    thresholds = [n / 100 for n in range(50)]
    scoring = b"".join(request(credit.path, threshold) for threshold in thresholds)
    send(stream, scoring + b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" + scoring)
    assert [read_threshold(stream) for _ in thresholds] == thresholds
    assert read_reply(stream)[0] == 200
    assert [read_threshold(stream) for _ in thresholds] == thresholds


def test_requests_that_come_at_one_moment_each_get_their_own_reply(sqlite_server, credit):
    thresholds = [7 if n == 5 else n / 20 for n in range(20)]
    process = psutil.Process(sqlite_server.process.pid).children()[0]
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(sqlite_server)) for _ in thresholds]
        assert all(wire.send(request(credit.path, 1)).reply().status_code == 200 for wire in wires)
        process.suspend()
        try:
            for wire, threshold in zip(wires, thresholds, strict=True):
                wire.send(request(credit.path, threshold))
            wires[3].socket.shutdown(socket.SHUT_WR)
            wires.pop().__exit__()
        finally:
            process.resume()
        replies = [wire.reply().json() for wire in wires]
    assert replies.pop(5)["code"] == "invalid_request"
    assert [reply["threshold"] for reply in replies] == thresholds[:5] + thresholds[6:-1]


def test_requests_may_be_cut_anywhere(stream, credit):
    first, second = request(credit.path, 0.1), request(credit.path, 0.2)
    end_of_head = first.index(b"{")
    for cut in (len(first) - 1, end_of_head + 5, end_of_head, end_of_head - 1, 3):
        send(stream, first[:cut], first[cut:] + second[:-4], second[-4:])
        assert [read_threshold(stream), read_threshold(stream)] == [0.1, 0.2]


def test_a_body_that_looks_like_a_request_is_not_answered_as_one(stream, credit):
    inner = request(credit.path, 0.1)
    head = b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(inner)
    send(stream, head, inner, request(credit.path, 0.2))
    assert read_reply(stream)[0] == 404
    assert read_threshold(stream) == 0.2


def test_an_error_leaves_the_connection_as_it_was(stream, credit):
    send(stream, request(credit.path, 0.1), request(credit.path, 7), request(credit.path, 0.2))
    assert read_threshold(stream) == 0.1
    assert read_reply(stream)[0] == 422
    assert read_threshold(stream) == 0.2


def test_a_refused_requests_body_is_skipped(stream, credit):
    refused = request(credit.path, 0.1, "Origin: http://elsewhere.example")
    send(stream, refused[:-10])
    assert read_reply(stream)[0] == 403
    send(stream, refused[-10:] + request(credit.path, 0.2))
    assert read_threshold(stream) == 0.2


def test_connection_close_is_honoured(stream, credit):
    send(stream, request(credit.path, 0.1, "Connection: close"))
    assert read_threshold(stream) == 0.1
    assert stream.read() == b""


def test_expect_is_honoured(stream, credit):
    head, blank, body = request(credit.path, 0.1, "Expect: 100-continue").partition(b"\r\n\r\n")
    send(stream, head + blank)
    assert read_reply(stream)[0] == 100
    send(stream, body)
    assert read_threshold(stream) == 0.1


@pytest.mark.parametrize("header", ["Content-Length: 5", "Transfer-Encoding: chunked", "No colon"])
def test_a_request_of_doubtful_length_or_form_is_refused(stream, credit, header):
    send(stream, request(credit.path, 0.1, header))
    assert read_reply(stream)[0] == 400
