import pytest

from oddsmith_client import Client


@pytest.fixture(scope="module")
def odds(api):
    with Client(api.url) as client:
        yield client
