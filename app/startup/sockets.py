"""Opens a listening socket, or says why it cannot."""

import errno
import socket

from app.core.errors import ServiceError

BACKLOG = 2048


def listen_on(host: str, port: int, *, shared: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port),
            family=family,
            backlog=BACKLOG,
            reuse_port=shared,
            dualstack_ipv6=host == "::",
        )
    except (OSError, OverflowError) as error:
        raise ServiceError("cannot_listen", _explain(host, port, error)) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _explain(host: str, port: int, error: Exception) -> str:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        return f"Port {port} on {host} is already in use. Stop what uses it, or choose another."
    return f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}."
