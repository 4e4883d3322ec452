import socket

from app.core.scratch import ScratchFolder, sweep_scratch
from tests.support.processes import descendants, wait_until_gone
from tests.support.server import Server, eventually


def test_a_start_sweeps_a_killed_servers_upload_and_spares_a_live_ones(tmp_path, monkeypatch):
    temporary = tmp_path / "tmp"
    (temporary / "unrelated").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    head = b"POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n"
    with ScratchFolder() as live:
        with (
            Server("--no-worker", data_dir=tmp_path / "data") as server,
            socket.create_connection(("127.0.0.1", server.port)) as connection,
        ):
            connection.sendall(head + b"a,b\n")
            [upload] = eventually(lambda: list(temporary.glob("*/upload")))
            sweep_scratch()
            processes = descendants(server)
            server.kill()
        wait_until_gone(processes)
        assert upload.exists()
        with Server("--no-worker", data_dir=tmp_path / "data"):
            assert set(temporary.iterdir()) == {live, temporary / "unrelated"}
