import json

import pytest

from tests.support.loans import ROW, loans, train
from tests.support.wire import Wire


@pytest.fixture(scope="session")
def predict_path(api):
    """Of a loaded model in the shared database."""
    version = train(api, loans(), "default").path
    api.predict(version, [ROW])
    return f"/api/v1{version}/predict"


@pytest.fixture(scope="session")
def one_row():
    return json.dumps({"rows": [ROW]}).encode()


@pytest.fixture
def wire(sqlite_server):
    with Wire(sqlite_server) as connection:
        yield connection
