import json
import socket
import uuid
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import Api, Server, eventually

KEY = "a-key-for-this-test"
AWKWARD = 'say "no"\\\n<b>'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Two processes, under a path prefix."""
    settings = {"data_dir": tmp_path_factory.mktemp("data"), "api_key": KEY, "path_prefix": "/odds"}
    with Server("--processes", "2", **settings) as server:
        rows = [{"colour": colour, "y": y} for colour, y in [("red", AWKWARD), ("blue", "yes")] * 9]
        server.api.train(server.api.upload(rows), "y", "naive_bayes", "colours")
        yield server


def scrape(server):
    text = server.api.get(f"{server.api.url}/metrics").text
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return Counter({(s.name, *sorted(s.labels.values())): s.value for s in samples})


def log_lines(server):
    return [json.loads(line) for line in server.output().splitlines()]


def test_counts_add_up_across_processes(server):
    rows = [{"colour": "red"}, {"colour": "red"}, {"colour": "blue"}, {"colour": "green"}]
    for _ in range(20):  # New connections land on either process.
        with Api(server.api.url, KEY) as client:
            labels = [p["label"] for p in client.predict("/models/colours", rows)["predictions"]]
    eventually(lambda: scrape(server)["oddsmith_requests_total", "200", "predict"] == 20, 5)
    metrics = scrape(server)
    assert metrics["oddsmith_request_seconds_count", "predict"] == 20
    assert metrics["oddsmith_unknown_categories_total", "1", "colours"] == 20
    for label in (AWKWARD, "yes"):
        assert metrics["oddsmith_predicted_rows_total", "1", "colours", label] == 20 * labels.count(
            label
        )


def test_jobs_are_counted_and_timed(server):
    metrics = scrape(server)
    assert metrics["oddsmith_recent_jobs", "succeeded", "training"] == 1
    assert metrics["oddsmith_recent_job_seconds", "succeeded", "training"] > 0
    assert (metrics["oddsmith_workers",], metrics.get(("oddsmith_queue_depth",))) == (1, 0)


def test_a_request_is_logged_under_its_id_without_its_key_or_cells(server):
    body = {"rows": [{"colour": "private-cell"}], "strict": True}
    reply = server.api.post("/models/colours/predict", json=body)
    assert reply.status_code == 422
    wanted = reply.headers["x-request-id"]
    [line] = eventually(lambda: [e for e in log_lines(server) if e.get("request_id") == wanted])
    assert (line["path"], line["status"]) == ("/api/v1/models/colours/predict", 422)
    assert KEY not in server.output()
    assert "private-cell" not in server.output()


def test_a_scoring_request_with_an_id_is_logged_under_it(server):
    body = {"rows": [{"colour": "red"}]}
    for trace in ("first", "second", "third"):  # The first may have to load the model.
        path = "/models/colours/versions/1/predict"
        reply = server.api.post(path, json=body, headers={"X-Request-ID": trace})
        assert reply.headers["x-request-id"] == trace
    [line] = eventually(lambda: [e for e in log_lines(server) if e.get("request_id") == "third"])
    assert (line["status"], line["caller"]) == (200, "ODDSMITH_API_KEY")


@pytest.mark.parametrize("prefix", ["", "/odds"])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v1/models/colours/predict", '{"rows": [{"colour": "red"}]}'),
        (
            "/v2/models/colours/versions/1/infer",
            '{"inputs": [{"name": "colour", "shape": [1], "datatype": "BYTES", "data": ["red"]}]}',
        ),
    ],
    ids=["predict", "infer"],
)
def test_a_plain_request_takes_the_fast_path_and_gets_the_same_reply(server, prefix, path, body):
    def post(path):
        trace = uuid.uuid4().hex
        reply = server.api.post(
            server.api.url + prefix + path, content=body, headers={"X-Request-ID": trace}
        )
        [line] = eventually(lambda: [e for e in log_lines(server) if e.get("request_id") == trace])
        return line["door"], reply.status_code, sorted(reply.headers), reply.content

    door, *expected = post(path.replace("colours", "%63olours"))  # This also loads the model.
    assert (door, expected[0]) == ("asgi", 200)
    assert post(path) == ("socket", *expected)


def test_a_client_that_leaves_in_the_middle_of_its_body_is_counted(server):
    head = f"POST /v2/models/colours/infer HTTP/1.1\r\nAuthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Host: localhost\r\nContent-Length: 99\r\n\r\n{{".encode())
    eventually(lambda: scrape(server)["oddsmith_requests_total", "499", "infer"] == 1, 5)


def test_a_callers_request_id_is_kept(server):
    reply = server.api.get("/models", headers={"X-Request-ID": "trace-7"})
    assert reply.headers["x-request-id"] == "trace-7"


@pytest.mark.parametrize("prefix", ["", "/odds"])
def test_links_carry_the_prefix_whether_or_not_the_proxy_strips_it(server, prefix):
    api = Api(server.api.url + prefix, KEY)
    assert api.get(f"{api.url}/openapi.json").json()["servers"] == [{"url": "/odds"}]
    assert 'href="/odds/ui/models/colours"' in api.get(f"{api.url}/").text
    reply = api.post("/batches", json={"model": "colours", "dataset": api.upload("colour\nred\n")})
    assert reply.headers["location"] == f"/odds/api/v1/jobs/{reply.json()['id']}"


def test_behind_a_tls_proxy_the_pages_command_uses_https(server):
    address = f"{server.api.url}/ui/models/colours/versions/1"
    page = server.api.get(address, headers={"X-Forwarded-Proto": "https"}).text
    assert f"curl https://127.0.0.1:{server.port}/odds/api/v1/" in page


def test_the_prefix_may_be_api(tmp_path):
    with Server("--no-worker", data_dir=tmp_path, path_prefix="/api") as server:
        for root in (server.api.url, f"{server.api.url}/api"):
            assert Api(root).read("/models")["items"] == []
