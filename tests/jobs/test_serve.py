"""How `oddsmith serve` starts, shares its load and stops."""

import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
from sqlalchemy import text

from app.startup.migrate import migrate
from tests.jobs.work import SMALL, Job, answers, large, runtime_of
from tests.support.processes import (
    api_processes,
    descendants,
    fork_server,
    wait_until_gone,
    wait_until_ready,
)
from tests.support.server import Process, Server, eventually, free_port


def refusal(*arguments, **settings):
    with Process(*arguments, **settings) as command:
        assert command.process.wait(60) != 0
        assert "Traceback" not in command.output()
        return command.output()


def is_refused(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_schema_that_is_behind_or_ahead_is_refused(storage):
    serve = ("serve", "--port", str(free_port()))
    assert "oddsmith migrate" in refusal(*serve, "--no-migrate", **storage)

    runtime = runtime_of(storage)
    migrate(runtime.engine)
    with runtime.transaction() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "(9999) is ahead of this release" in refusal("worker", "--no-migrate", **storage)
    assert "(9999) is ahead of this release" in refusal(*serve, **storage)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/odds"
        message = refusal(
            "worker", database_url=f"postgresql://me:hunter2@{place}", data_dir=tmp_path
        )
    assert place in message
    assert "hunter2" not in message


@pytest.mark.parametrize("url", ["postgresql://me:hunter2/odds", "mysql://me:hunter2@/odds"])
def test_an_unusable_database_url_is_refused_without_its_password(tmp_path, url):
    message = refusal("migrate", database_url=url, data_dir=tmp_path)
    assert "ODDSMITH_DATABASE_URL" in message
    assert "hunter2" not in message


def test_processes_share_the_load_beside_a_users_own_code_and_die_with_their_parent(tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("app.py", "models/__init__.py", "migrations.py", "signal.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    settings = {"data_dir": tmp_path / "data"}
    with Server("--processes", "2", cwd=tmp_path, **settings) as server, ExitStack() as stack:
        assert answers(server.api, server.api.train(**SMALL))
        assert "A first start compiles" in server.output().partition("Listening on")[0]
        second = refusal("serve", "--port", str(server.port), "--processes", "2", **settings)
        assert f"Port {server.port} on 127.0.0.1 is already in use" in second

        if sys.platform == "linux":
            for _ in range(40):
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            eventually(lambda: sum(connections(server)) >= 40)
            assert len(connections(server)) == 2
            assert min(connections(server)) >= 5

        its_processes = descendants(server)
        server.process.kill()
        wait_until_gone(its_processes)
        assert is_refused(server.port)


TELL_THREADS = """
import signal
def tell(*_):
    import polars, threadpoolctl
    pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    print("Threads:", pools | {polars.thread_pool_size()}, flush=True)
signal.signal(signal.SIGUSR1, tell)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's memory map")
def test_forks_inherit_only_what_is_safe_and_jobs_keep_to_their_threads(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(TELL_THREADS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with Server(data_dir=tmp_path / "data", job_threads=1) as server:
        supervisor = psutil.Process(server.process.pid)
        assert not [each for each in supervisor.memory_maps() if "polars" in each.path]
        assert not [each for each in supervisor.open_files() if "oddsmith.db" in each.path]

        wait_until_ready(server)
        for helper in [fork_server(server), *api_processes(server)[0].children()]:
            assert helper.net_connections() == []
        fork_server(server).send_signal(signal.SIGUSR1)
        eventually(lambda: "}\n" in server.output().partition("Threads:")[2])
        assert "Threads: {1}" in server.output()


def connections(server):
    return [
        sum(c.status == psutil.CONN_ESTABLISHED for c in process.net_connections())
        for process in api_processes(server)
    ]


@pytest.mark.parametrize("stop", ["SIGTERM", "Ctrl-C"])
def test_stopping_finishes_requests_in_flight_and_leaves_nothing_running(tmp_path, stop):
    with Server(data_dir=tmp_path) as server, ThreadPoolExecutor(2) as pool:
        wait_until_ready(server)
        job = Job.start(server.api, large(server.api))
        child = job.freeze(server)
        its_processes = descendants(server)

        def slow_file():
            yield b"x,y\n1,a\n"
            eventually(lambda: is_refused(server.port))
            yield b"2,b\n"

        upload = pool.submit(server.api.post, "/datasets", content=slow_file())
        waiting = pool.submit(job.end)
        eventually(lambda: connections(server) == [2])
        time.sleep(0.3)  # For the requests' heads to be read.
        if stop == "SIGTERM":
            server.process.terminate()
        else:
            os.killpg(server.process.pid, signal.SIGINT)
            child.resume()

        assert (upload.result().status_code, upload.result().json()["rows"]) == (201, 2)
        # A job that cannot end in time is left for the next start.
        assert waiting.result()["status"] == ("running" if stop == "SIGTERM" else "succeeded")
        assert server.process.wait(30) == 0
        wait_until_gone(its_processes)
        assert "Traceback" not in server.output()
