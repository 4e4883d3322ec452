"""Finds the processes that a server or worker has started, so that a test can harm them."""

import contextlib
import time

import psutil

from tests.support.server import eventually


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def descendants(command):
    return [p for p in psutil.Process(command.process.pid).children(True) if is_running(p)]


def _is_from_fork_server(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return "app.worker.preload" in " ".join(process.cmdline())
    return False


def _forked(command):
    """The fork server, and then its children."""
    return [process for process in descendants(command) if _is_from_fork_server(process)]


def fork_server(command):
    return eventually(lambda: _forked(command))[0]


def worker_of(command):
    return fork_server(command).parent()


def api_processes(server):
    worker = worker_of(server)
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if child != worker and is_running(child)]


def job_processes(command):
    return _forked(command)[1:]


def wait_until_ready(command, times=1):
    eventually(lambda: command.output().count(" is ready.") >= times, seconds=240)


def freeze_next_job(command, besides=()):
    """Stop the next large job's process early, so that the job lasts at no cost in CPU."""
    deadline = time.monotonic() + 60
    while True:
        for process in job_processes(command):
            with contextlib.suppress(psutil.NoSuchProcess):
                is_large = process.nice() > process.parent().nice()
                if process not in besides and is_large and process.num_threads() > 1:
                    process.suspend()
                    return process
        assert time.monotonic() < deadline, command.output()
        time.sleep(0.005)


def wait_until_gone(processes):
    eventually(lambda: not any(map(is_running, processes)))
