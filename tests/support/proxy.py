"""A TCP proxy before a test's PostgreSQL database, which can stage an outage."""

import contextlib
import socket
import socketserver
import threading

from sqlalchemy import make_url


class DatabaseProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, database_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        target = make_url(database_url)
        self.target = (target.host, target.port or 5432)
        here = target.set(host="127.0.0.1", port=self.server_address[1])
        self.url = here.render_as_string(hide_password=False)
        self.is_down = False
        self.connections = set()
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextlib.contextmanager
    def outage(self):
        self.is_down = True
        for connection in list(self.connections):
            _hang_up(connection)
        try:
            yield
        finally:
            self.is_down = False

    @contextlib.contextmanager
    def stall(self):
        """Connections stay open, but nothing passes."""
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.add(self.request)
        if not self.server.is_down:
            with socket.create_connection(self.server.target) as database:
                replies = threading.Thread(target=self.copy, args=(database, self.request))
                replies.start()
                self.copy(self.request, database)
                replies.join()
        self.server.connections.discard(self.request)

    def copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                self.server.flowing.wait()
                sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
