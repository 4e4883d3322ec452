import gc
from collections import Counter

import pytest
from hypothesis import settings

from tests.support.postgres import postgres_database
from tests.support.server import Server

pytest_plugins = ["tests.support.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

DATABASES = ["sqlite", "postgresql"]
#: Folders of tests that are few but long, since they start servers, browsers or other programs.
SLOW_FOLDERS = {"access", "deploy", "docs", "edge", "jobs", "openapi", "pages", "stored"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The collector would otherwise walk every imported library, again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Long files go first, so that the test processes end together."""
    tests = Counter(item.path for item in items)
    items.sort(key=lambda i: (i.path.parent.name not in SLOW_FOLDERS, -tests[i.path], i.path))


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    with Server(data_dir=tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql_server(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    with postgres_database() as url, Server(database_url=url, data_dir=data_dir) as server:
        yield server


@pytest.fixture(scope="session")
def api(sqlite_server):
    """A server that tests share, for behaviour that does not depend on the database."""
    return sqlite_server.api


@pytest.fixture(params=DATABASES)
def each_api(request):
    """A shared server on each database in turn."""
    return request.getfixturevalue(f"{request.param}_server").api


@pytest.fixture(params=DATABASES)
def storage(request, tmp_path):
    """The settings of an empty database of each kind, for a test that starts its own processes."""
    if request.param == "sqlite":
        yield {"data_dir": tmp_path / "data"}
    else:
        with postgres_database() as url:
            yield {"data_dir": tmp_path / "data", "database_url": url}
