"""The limits on a job's time and memory, and on how many may wait."""

import socket

import httpx
import psutil

from tests.jobs.work import SMALL, Job, large, new_name
from tests.support.processes import (
    fork_server,
    wait_until_gone,
    wait_until_ready,
)
from tests.support.server import Process, Server, free_port


def test_waiting_work_is_bounded_and_each_limit_stops_only_its_own_fit(storage):
    """Workers get tighter limits than the API, which would refuse these jobs on its estimate."""
    with Server("--no-worker", max_queued_jobs=2, **storage) as server:
        api = server.api
        forest = large(api)
        kept, dropped = Job.start(api, SMALL), Job.start(api, forest)
        refused = api.post(f"/models/{new_name()}/versions", json=SMALL)
        assert (refused.status_code, refused.json()["code"]) == (429, "too_many_jobs")
        assert int(refused.headers["retry-after"]) > 0
        assert api.delete(f"/datasets/{forest['dataset']}").status_code == 409
        assert dropped.cancel().json()["status"] == "cancelled"

        port = free_port()
        limits = {"job_seconds": 4, "job_memory_bytes": "60MiB", "job_threads": 1}
        with Process("worker", "--probe-port", str(port), **limits, **storage) as worker:
            wait_until_ready(worker)
            warm = fork_server(worker)
            kept.assert_one_version()
            assert dropped.versions() == []

            slow = Job.start(api, forest)
            child = slow.freeze(worker)
            assert child.environ()["OPENBLAS_NUM_THREADS"] == "1"
            assert_stopped(slow, "time_limit", "4 s", "ODDSMITH_JOB_SECONDS")
            wait_until_gone([child])

            greedy = Job.start(api, many_classes(api))
            assert_stopped(greedy, "memory_limit", "60.0 MiB", "ODDSMITH_JOB_MEMORY_BYTES")

            Job.start(api, SMALL).assert_one_version()
            assert fork_server(worker) == warm
            assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success
            if has_ipv6_loopback():
                assert httpx.get(f"http://[::1]:{port}/healthz", trust_env=False).is_success
        assert api.delete(f"/datasets/{forest['dataset']}").is_success


def many_classes(api):
    """Its held-out probabilities alone take 160 MB."""
    rows = "".join(f"{n % 997},c{n % 500}\n" for n in range(40_000))
    return {"dataset": api.upload(f"x,y\n{rows}"), "target": "y", "algorithm": {"name": "lda"}}


def has_ipv6_loopback():
    addresses = [address for found in psutil.net_if_addrs().values() for address in found]
    return any((each.family, each.address) == (socket.AF_INET6, "::1") for each in addresses)


def assert_stopped(job, code, *words):
    error = job.end()["error"]
    assert error["code"] == code, error
    assert all(word in error["detail"] for word in words)
    assert job.versions() == []
