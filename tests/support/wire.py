"""HTTP written and read by hand, for what no client would send."""

import json
import socket
from dataclasses import dataclass


def request(method, path, *headers, body=b"", length=None):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", *headers]
    if body or length:
        lines.append(f"Content-Length: {length or len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


@dataclass
class Reply:
    status_code: int
    headers: dict
    text: str

    def json(self):
        return json.loads(self.text)


class Wire:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")

    def send(self, content):
        self.socket.sendall(content)
        return self

    def reply(self):
        status = int(self._stream.readline().split()[1])
        lines = iter(self._stream.readline, b"\r\n")
        headers = dict(line.decode().strip().split(": ", 1) for line in lines)
        body = self._stream.read(int(headers.get("content-length", 0)))
        return Reply(status, headers, body.decode())

    def rest(self):
        """All that comes until the server closes."""
        return self._stream.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()
