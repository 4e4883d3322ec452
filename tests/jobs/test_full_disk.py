"""A disk that really fills, and the way back through the service alone."""

import io
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest

from tests.jobs.work import SMALL, answers
from tests.support.processes import wait_until_ready
from tests.support.server import Server, eventually
from tests.support.small_disks import fill, postgres_on, small_disk


@pytest.fixture(params=["sqlite", "postgresql"])
def cramped(request, tmp_path):
    with ExitStack() as stack:
        disk = stack.enter_context(small_disk(64))
        if request.param == "sqlite":
            yield disk, {"data_dir": disk / "data"}
        else:
            url = stack.enter_context(postgres_on(disk))
            yield disk, {"data_dir": tmp_path, "database_url": url}


def noise(megabytes):
    file = io.BytesIO()
    pl.DataFrame(np.random.default_rng(0).random((megabytes * 2**15, 4))).write_parquet(file)
    return file.getvalue()


def upload_until_full(api, content):
    stored = []
    while (reply := api.post("/datasets", content=content)).is_success:
        stored.append(reply.json()["id"])
    assert (reply.status_code, reply.json()["code"]) == (507, "storage_full")
    return stored


def test_a_full_disk_stops_neither_answers_nor_a_start_and_deleting_frees_it(cramped):
    disk, settings = cramped
    content = noise(4)
    with Server(**settings) as server:
        version = server.api.train(**SMALL)
        expected = answers(server.api, version)
        model = version.split("/")[2]
        server.api.train(**SMALL, model=model, alias="production")
        first, *others = upload_until_full(server.api, content)
        assert len(others) >= 3
        fill(disk)
        assert answers(server.api, version) == expected
        assert server.api.put(f"/models/{model}/aliases/production", json={"version": 1}).is_success
        assert server.api.delete(f"/datasets/{first}").status_code == 204
        server.process.terminate()
        assert server.process.wait(60) == 0
    fill(disk)
    with Server(**settings) as server:
        api = server.api
        assert answers(api, version) == expected
        wait_until_ready(server)
        fill(disk)
        for dataset in others:
            assert api.delete(f"/datasets/{dataset}").status_code == 204
        eventually(lambda: api.post("/datasets", content=content).is_success)
        assert answers(api, api.train(**SMALL)) == expected
