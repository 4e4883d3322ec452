"""Refuses to put an unprotected server on the network."""

from app.access.guard import MAKE_A_KEY, is_loopback
from app.access.keyring import KeyRing
from app.core.errors import Forbidden
from app.core.runtime import Runtime


def check_can_listen(runtime: Runtime, host: str) -> None:
    if is_loopback(host):
        return
    keys = runtime.shared(KeyRing)
    if not keys.has_live_key():
        keys.reload()
    if not keys.has_live_key():
        raise Forbidden("no_key", f"Listening on {host} needs an API key. {MAKE_A_KEY}")
