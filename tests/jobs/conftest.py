from contextlib import ExitStack

import pytest

from tests.support.postgres import postgres_database
from tests.support.processes import wait_until_ready
from tests.support.server import Server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def module_storage(request, tmp_path_factory):
    """Like `storage`, for a module whose tests share their processes."""
    with ExitStack() as stack:
        settings = {"data_dir": tmp_path_factory.mktemp("data")}
        if request.param == "postgresql":
            settings["database_url"] = stack.enter_context(postgres_database())
        yield settings


@pytest.fixture(scope="module")
def server(module_storage):
    """A server that a module's tests may harm, so long as it recovers."""
    with Server(job_threads=1, **module_storage) as started:
        wait_until_ready(started)
        yield started
