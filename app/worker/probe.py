"""A worker's liveness probe, for an orchestrator that can only ask over HTTP."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from app.startup.sockets import listen_on


def start_probe(port: int, is_alive: Callable[[], bool]) -> None:
    """It listens on every address, as a kubelet needs, and tells nothing but alive or not."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            alive = is_alive()
            body = b'{"status":"ok"}' if alive else b'{"status":"stuck"}'
            self.send_response_only(HTTPStatus.OK if alive else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: Any) -> None:
            """A line for every probe would drown the log."""

    server = ThreadingHTTPServer(("", port), Probe, bind_and_activate=False)
    server.socket.close()
    server.socket = listen_on("::" if socket.has_dualstack_ipv6() else "0.0.0.0", port)
    threading.Thread(target=server.serve_forever, name="probe", daemon=True).start()
