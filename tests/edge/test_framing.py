"""Each request gets one reply, and no body is ever taken for a request."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.codes import assert_refused
from tests.support.wire import request

H2C = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
OFFERS = [
    H2C,
    ("Connection: upgrade", "Upgrade: websocket"),
    ("Proxy-Connection: upgrade", "UPGRADE: a", "Upgrade: b"),
]
PROBE = request("GET", "/healthz")
LAST = request("GET", "/v2", "Connection: close")
CSV = b"balance,income,student\n1500,40000,Yes\n"


def chunked(body, trailer=b""):
    return b"%x\r\n%b\r\n0\r\n%b\r\n" % (len(body), body, trailer)


def assert_nothing_else_was_answered(wire):
    assert wire.send(LAST).reply().json()["name"] == "oddsmith"
    assert wire.rest() == b""


@pytest.mark.parametrize("offer", OFFERS)
def test_an_offer_to_upgrade_is_ignored_however_it_is_cut(wire, predict_path, one_row, offer):
    wholes = [request("POST", predict_path, *offer, body=body) for body in (one_row, CSV)]
    head = request("POST", predict_path, *offer, "Transfer-Encoding: chunked")
    for whole in [*wholes, head + chunked(one_row)]:
        for cut in (0, 70, whole.index(b"\r\n\r\n") + 4, len(whole) - 3):
            wire.send(whole[:cut])
            time.sleep(0.01)
            assert wire.send(whole[cut:]).reply().json()["predictions"]
    wire.send(b"".join(wholes) * 2)
    assert [wire.reply().status_code for _ in range(4)] == [200] * 4
    assert_nothing_else_was_answered(wire)


def test_an_offer_may_come_with_the_last_request(wire, predict_path):
    wire.send(request("POST", predict_path, "Connection: close, upgrade", "Upgrade: h2c", body=CSV))
    assert wire.reply().json()["predictions"]
    assert wire.rest() == b""


@pytest.mark.parametrize("offer", OFFERS)
def test_the_body_of_a_refused_offer_is_not_run(wire, offer):
    foreign = "Origin: http://elsewhere.example"
    wire.send(request("POST", "/api/v1/datasets", foreign, *offer, length=len(PROBE)))
    assert wire.reply().status_code == 403
    assert_nothing_else_was_answered(wire.send(PROBE))


@pytest.mark.parametrize("target", ["localhost:80", "/healthz"])
def test_connect_is_refused_with_all_that_follows(wire, target):
    reply = wire.send(request("CONNECT", target, body=PROBE) + PROBE).reply()
    assert_refused(reply, 400, "malformed_request", "CONNECT")
    assert wire.rest() == b""


@pytest.mark.parametrize(("size", "status"), [(32_768, 200), (32_769, 431)])
def test_a_head_may_take_32_kib(wire, size, status):
    padding = "x" * (size - len(request("GET", "/healthz", "A: ")))
    assert wire.send(request("GET", "/healthz", f"A: {padding}")).reply().status_code == status


def test_a_refusal_waits_for_the_replies_before_it(wire):
    wire.send(request("GET", "/api/v1/models") + request("GET", "/healthz", *["A: b"] * 200))
    assert wire.reply().status_code == 200
    assert_refused(wire.reply(), 431, "head_too_large", "200 headers")
    assert wire.rest() == b""


def test_a_trailer_is_not_a_header(wire, predict_path, one_row):
    head = request("POST", predict_path, "Transfer-Encoding: chunked")
    assert (
        wire.send(head + chunked(one_row, b"Origin: http://a.example\r\n")).reply().json()["model"]
    )


def test_a_length_of_absurdly_many_digits_is_refused(wire, predict_path, one_row):
    for zeros in (50, 5000):
        length = "0" * zeros + str(len(one_row))
        reply = wire.send(request("POST", predict_path, body=one_row, length=length)).reply()
        assert_refused(reply, 400, "malformed_request", "Content-Length")


def test_a_client_that_has_finished_sending_gets_its_replies(wire, predict_path, one_row):
    scoring = [request("POST", predict_path, body=body) for body in (one_row, CSV)]
    wire.send(b"".join(scoring) + request("GET", "/api/v1/models") + scoring[0][:-5])
    wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.reply().status_code for _ in range(3)] == [200] * 3
    assert wire.rest() == b""


@pytest.mark.parametrize("is_file", [False, True])
def test_a_lone_request_may_be_followed_by_a_half_close(wire, predict_path, one_row, is_file):
    wire.send(request("POST", predict_path, body=CSV if is_file else one_row))
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.reply().json()["predictions"]
    assert wire.rest() == b""


def test_a_refusal_reaches_a_client_that_sends_all_before_it_reads(wire):
    wire.send(request("POST", "/api/v1/batches", "Connection: close", body=b" " * 2**24))
    assert_refused(wire.reply(), 413, "body_too_large", "ODDSMITH_MAX_REQUEST_BYTES")


def test_a_long_pipeline_is_answered_to_its_end(wire):
    with ThreadPoolExecutor() as pool:
        pool.submit(wire.send, PROBE * 1500)
        assert {wire.reply().status_code for _ in range(1500)} == {200}
    assert_nothing_else_was_answered(wire)
