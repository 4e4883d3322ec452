"""The processes that read big uploads."""

from app.datasets.upload_process import NICENESS
from tests.support.processes import helpers_of, is_running
from tests.support.server import Server, eventually


def test_a_reader_starts_with_the_server_takes_the_first_upload_and_ends_with_it(tmp_path):
    with Server("--no-worker", data_dir=tmp_path) as server:
        [reader] = eventually(lambda: helpers_of(server, NICENESS))
        reply = server.api.post("/datasets", content=b"x,y\n" + b"1,a\n2,b\n" * 100_000)
        assert reply.json()["rows"] == 200_000
        assert helpers_of(server, NICENESS) == [reader]
    assert eventually(lambda: not is_running(reader), seconds=5)
