"""A real nginx, with the configuration that the docs give."""

import re
import socket
import subprocess
from contextlib import contextmanager

from tests.support.needs import ROOT, program
from tests.support.server import eventually, free_port

_BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(folder, replica_ports):
    """Yields its address. It keeps its files in `folder`."""
    [site] = re.findall(
        r"```nginx\n(.*?)```", (ROOT / "docs/reference/deployment.md").read_text(), re.DOTALL
    )
    port = free_port()
    ports = dict(zip(("8001", "8002", "8080"), (*replica_ports, port), strict=True))
    site = re.sub("|".join(ports), lambda found: str(ports[found[0]]), site)
    site = site.replace("listen ", "listen 127.0.0.1:")
    buffers = "".join(f"{kind}_temp_path {kind};" for kind in _BUFFERS)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {buffers}\n{site}}}"
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: _is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
