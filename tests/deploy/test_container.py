"""A container's limits, from files laid out as Linux lays out /proc and the cgroups."""

import threading
from types import SimpleNamespace

import pytest

from app.core import capacity
from app.core.capacity import Container
from app.core.settings import MIB, Settings
from app.worker.attempt import Attempt

GIB = 1024 * MIB
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    for module in ("app.core.capacity", "app.core.settings"):
        monkeypatch.setattr(f"{module}.machine_memory", lambda: 64 * GIB)
        monkeypatch.setattr(f"{module}.machine_cores", lambda: 32)


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return Container.of(root)


def version_2(root, limit=2 * GIB, used=GIB, quota=150_000):
    """The limits are the pod's, a level above the process."""
    return lay_out(
        root,
        {
            "cgroup": "0::/pod/main",
            "mountinfo": f"30 25 0:26 / {root}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
            "fs/pod/main/memory.max": "max",
            "fs/pod/main/cpu.max": "max 100000",
            "fs/pod/memory.max": limit,
            "fs/pod/memory.current": used,
            "fs/pod/memory.stat": f"anon 1\ninactive_file {3 * MIB}\nactive_file {MIB}",
            "fs/pod/cpu.max": f"{quota} 100000",
        },
    )


def version_1(root, limit=2 * GIB, used=GIB, quota=150_000):
    """Docker mounts the container's own cgroup as the root."""
    return lay_out(
        root,
        {
            "cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
            "mountinfo": f"31 25 0:27 /docker/abc {root}/m ro - cgroup cgroup rw,memory\n"
            f"32 25 0:28 /docker/abc {root}/c ro - cgroup cgroup rw,cpu,cpuacct",
            "m/memory.limit_in_bytes": limit,
            "m/memory.usage_in_bytes": used,
            "m/memory.stat": f"rss 1\ntotal_inactive_file {3 * MIB}\ntotal_active_file {MIB}",
            "c/cpu.cfs_quota_us": quota,
            "c/cpu.cfs_period_us": 100_000,
        },
    )


def defaults_in(container, monkeypatch):
    monkeypatch.setattr("app.core.settings.container", lambda: container)
    settings = Settings()
    return settings.job_threads, settings.job_memory_bytes, settings.model_cache_bytes


@pytest.mark.parametrize("version", [version_1, version_2])
def test_the_limits_set_the_defaults(version, tmp_path, monkeypatch):
    container = version(tmp_path)
    assert container.memory.available() == GIB + 4 * MIB
    assert defaults_in(container, monkeypatch) == (2, 1152 * MIB, 384 * MIB)


def test_with_no_limits_the_machine_sets_them(tmp_path, monkeypatch):
    for container in (
        version_1(tmp_path / "1", limit=V1_UNLIMITED, quota=-1),
        version_2(tmp_path / "2", limit="max", quota="max"),
        capacity.Container.of(tmp_path / "not-linux"),
    ):
        assert defaults_in(container, monkeypatch) == (32, 48 * GIB, 2 * GIB)


@pytest.mark.parametrize(
    ("left", "held", "code"),
    [(100, 600, "memory_limit"), (100, 20, None), (400, 600, None)],
)
def test_a_large_job_is_stopped_before_others_fill_its_container(
    left, held, code, tmp_path, monkeypatch
):
    container = version_2(tmp_path, used=2 * GIB - left * MIB)
    monkeypatch.setattr("app.worker.attempt.container", lambda: container)
    ready = iter([False, True])
    pipe = SimpleNamespace(
        send=lambda _: None, poll=lambda _: next(ready), recv_bytes=lambda: b'{"error": null}'
    )
    child = SimpleNamespace(pipe=pipe, own_bytes=lambda: held * MIB)
    error = Attempt(SimpleNamespace(settings=Settings()), None, threading.Event()).run(child)
    assert (error and error["code"]) == code
