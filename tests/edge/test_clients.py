"""Real clients work with their defaults, directly and through nginx, and while replicas change."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

from tests.support.loans import ROW, expected_risk, loans, risks
from tests.support.needs import program
from tests.support.nginx import nginx
from tests.support.server import Server, eventually
from tests.support.tools import tool_folder
from tests.support.wire import Wire, request

KEY = "k" * 40
BEARER = {"Authorization": f"Bearer {KEY}"}
PREFIX = "/oddsmith"
SCRIPTS = Path(__file__).with_name("clients")
RISK = pytest.approx(expected_risk(pd.DataFrame([ROW])), abs=1e-6)


@pytest.fixture(scope="module")
def site(sqlite_server, predict_path, tmp_path_factory):
    """Two replicas on the shared database, behind nginx."""
    with ExitStack() as stack:

        def start(port=None):
            settings = {"data_dir": sqlite_server.data_dir, "api_key": KEY, "path_prefix": PREFIX}
            return stack.enter_context(Server("--no-worker", port=port, **settings))

        replicas = [start(), start()]
        proxy = nginx(tmp_path_factory.mktemp("nginx"), [each.port for each in replicas])
        yield SimpleNamespace(
            url=stack.enter_context(proxy) + PREFIX, replicas=replicas, start=start
        )


def command(client, posts):
    """One run of a client that makes these posts in turn, and prints each reply on a line."""
    if client.startswith("curl"):
        options = [*client.split()[1:], "-sS", "-w", "\n", "-H", f"Authorization: Bearer {KEY}"]
        steps = [["--next", *options, url, "--data-binary", f"@{path}"] for url, path in posts]
        return [program("curl"), *[word for step in steps for word in step][1:]]
    if client == "java":
        start = [program("java"), SCRIPTS / "Send.java"]
    elif client == "node":
        start = [program("node"), SCRIPTS / "send.mjs"]
    else:
        python = tool_folder("clients") / "python" if client == "requests" else sys.executable
        start = [python, SCRIPTS / "send.py", client]
    return [*start, KEY, *[word for post in posts for word in post]]


@pytest.mark.parametrize("client", ["curl", "curl --http2", "java", "node", "requests", "httpx"])
def test_a_client_works_with_its_defaults(site, client, predict_path, one_row, tmp_path):
    table = loans(50_000).to_csv(index=False).encode()  # Over 1 MiB, so curl sends `Expect`.
    steps = [
        (predict_path, one_row),
        ("/api/v1/batches", table),
        (predict_path, pd.DataFrame([ROW]).to_csv(index=False).encode()),
        ("/api/v1/datasets", table),
        (predict_path, one_row),
    ]
    for place, (_, body) in enumerate(steps):
        (tmp_path / str(place)).write_bytes(body)
    roots = (site.replicas[0].api.url, site.url)
    posts = [(root + path, str(place)) for root in roots for place, (path, _) in enumerate(steps)]
    direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    printed = subprocess.check_output(command(client, posts), cwd=tmp_path, env=direct)
    replies = [json.loads(line) for line in printed.splitlines()]
    for first, too_large, from_file, dataset, last in (replies[:5], replies[5:]):
        assert risks(first) == risks(from_file) == risks(last) == RISK
        assert (too_large["code"], dataset["rows"]) == ("body_too_large", 50_000)


def test_pages_keep_their_prefix(site):
    with httpx.Client(headers=BEARER, follow_redirects=True, trust_env=False) as browser:
        for typed, page in (("", ""), ("/ui/", "/"), ("/docs/", "/docs")):
            reply = browser.get(site.url + typed)
            assert (reply.status_code, str(reply.url)) == (200, site.url + page)


@contextmanager
def load(url, bodies):
    """A client for each body, that posts it again and again. Yields the count of each outcome."""
    outcomes, stop = Counter(), threading.Event()

    def post(body):
        with httpx.Client(headers=BEARER, timeout=120, trust_env=False) as client:
            while not stop.wait(0.01):
                outcomes[client.post(url, content=body).status_code] += 1

    with ThreadPoolExecutor(len(bodies)) as pool:
        clients = [pool.submit(post, body) for body in bodies]
        try:
            yield outcomes
        finally:
            stop.set()
    for client in clients:
        client.result()


def test_replacing_a_replica_fails_no_request(site, predict_path, one_row):
    file = pd.DataFrame([ROW]).to_csv(index=False)
    with load(site.url + predict_path, [one_row] * 3 + [file]) as outcomes:
        eventually(lambda: outcomes.total() > 50)
        old = site.replicas[1]
        old.process.terminate()
        assert old.process.wait(60) == 0
        new = site.replicas[1] = site.start(old.port)
        eventually(
            lambda: "oddsmith_predicted_rows_total{" in new.api.get(f"{new.api.url}/metrics").text
        )
    assert outcomes.keys() == {200}


def test_a_stopping_server_tells_each_busy_connection_to_close(site, predict_path, one_row):
    server, key = site.replicas[1], f"Authorization: Bearer {KEY}"
    asks = [request("POST", predict_path, key, body=one_row), request("GET", "/v2", key)] * 3

    def ask_until_told_to_close(wire, ask):
        while True:
            reply = wire.send(ask).reply()
            assert reply.status_code == 200
            if reply.headers.get("connection") == "close":
                return wire.rest()

    with ExitStack() as stack, ThreadPoolExecutor(len(asks)) as pool:
        wires = [stack.enter_context(Wire(server)) for _ in asks]
        assert wires[0].send(asks[0]).reply().status_code == 200
        ends = pool.map(ask_until_told_to_close, wires, asks)
        server.process.terminate()
        assert list(ends) == [b""] * len(asks)
    assert server.process.wait(60) == 0
