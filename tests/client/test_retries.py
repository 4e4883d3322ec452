"""The client behind a gateway that loses requests and replies."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from oddsmith_client import Client, Unavailable
from tests.support.loans import loans

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith_client.OddsmithWarning")


@pytest.fixture
def faults():
    """What happens to each request in turn, before the gateway starts to behave."""
    return []


@pytest.fixture
def odds(api, faults):
    class Gateway(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = faults.pop(0) if faults else None
            if fault == "busy":
                problem = {"status": 429, "code": "too_busy", "detail": "Try later."}
                kind = {"content-type": "application/problem+json"}
                reply = httpx.Response(429, headers=kind, json=problem)
            else:
                headers = {k: v for k, v in self.headers.items() if k != "Host"}
                reply = api.request(
                    self.command, api.url + self.path, headers=headers, content=body
                )
            if fault != "reply lost":
                self.send_response(reply.status_code)
                self.send_header("Content-Type", reply.headers.get("content-type", ""))
                self.end_headers()
                self.wfile.write(reply.content)

        do_GET = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.01,)).start()
        with Client(f"http://127.0.0.1:{gateway.server_port}") as client:
            yield client
        gateway.shutdown()


def test_a_job_whose_reply_was_lost_runs_once(api, odds, faults):
    faults += ["busy", None, "reply lost", "busy"]
    assert odds.train("retried", loans(), "default", algorithm="lda")["version"] == 1
    assert not faults
    assert len([j for j in odds.jobs() if (j["result"] or {}).get("model") == "retried"]) == 1
    assert api.read("/models/retried")["version_count"] == 1


def test_an_upload_that_may_have_been_stored_is_not_sent_again(api, odds, faults):
    faults += ["reply lost"]
    with pytest.raises(Unavailable):
        odds.upload(loans(), name="sent once")
    assert [each["name"] for each in odds.datasets()].count("sent once") == 1


def test_a_delete_whose_reply_was_lost_has_succeeded(api, odds, faults):
    dataset = api.upload(loans())
    faults += ["reply lost"]
    odds.delete_dataset(dataset)
    assert api.get(f"/datasets/{dataset}").status_code == 404
