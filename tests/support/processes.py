"""Finds the processes that a server or worker has started, so that a test can harm them."""

import contextlib
import os
import time
from collections import defaultdict

import psutil

from tests.support.server import eventually


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def descendants(command):
    return [p for p in psutil.Process(command.process.pid).children(True) if is_running(p)]


class _Family:
    """Who is whose child, from one look. Forks cannot be told apart by their command lines."""

    def __init__(self, command):
        root, self.children, trackers = psutil.Process(command.process.pid), defaultdict(list), []
        for process in descendants(command):
            with contextlib.suppress(psutil.NoSuchProcess):
                # multiprocessing starts one of these under each worker.
                if "multiprocessing.resource_tracker" in " ".join(process.cmdline()):
                    trackers.append(process.ppid())
                else:
                    self.children[process.ppid()].append(process)
        self.workers = [each for each in [root, *self.under([root])] if each.pid in trackers]
        self.fork_servers = self.under(self.workers)

    def under(self, parents):
        return [child for parent in parents for child in self.children[parent.pid]]


def fork_server(command):
    return eventually(lambda: _Family(command).fork_servers)[0]


def worker_of(command):
    return eventually(lambda: _Family(command).workers)[0]


def api_processes(server):
    worker = None if "--no-worker" in server.process.args else worker_of(server)
    return [child for child in _Family(server).under([server.process]) if child != worker]


def helpers_of(server, niceness):
    """The API's helpers of one kind, which their priority tells apart."""
    helpers = _Family(server).under(api_processes(server))
    return [helper for helper in helpers if helper.nice() == min(os.nice(0) + niceness, 19)]


def job_processes(command):
    family = _Family(command)
    return family.under(family.fork_servers)


def wait_until_ready(command, times=1):
    eventually(lambda: command.output().count(" is ready.") >= times, seconds=240)


def freeze_next_job(command, besides):
    """Stop the next large job's process early, so that the job lasts at no cost in CPU."""
    deadline = time.monotonic() + 60
    while True:
        for process in job_processes(command):
            with contextlib.suppress(psutil.NoSuchProcess):
                is_large = process.nice() > process.parent().nice()
                if process.pid not in besides and is_large and process.num_threads() > 1:
                    process.suspend()
                    return process
        assert time.monotonic() < deadline, command.output()
        time.sleep(0.005)


def wait_until_gone(processes):
    eventually(lambda: not any(map(is_running, processes)))
