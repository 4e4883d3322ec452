"""Decides whether a request may go on, and who is making it."""

import asyncio
import ipaddress
import re
from functools import lru_cache

from starlette.requests import cookie_parser
from starlette.types import Scope

from app.access.keyring import Identity, KeyRing
from app.access.roles import RANK, Role
from app.access.sessions import SESSION_COOKIE, identify_session
from app.core.errors import Forbidden, Unauthorized, Unavailable
from app.core.runtime import Runtime

MAKE_A_KEY = "Make one with `oddsmith keys create --role admin`, or set ODDSMITH_API_KEY."

_PORT = re.compile(r":\d+$")
_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-real-ip"})

Address = tuple[str, int] | None


class Guard:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._keys = runtime.shared(KeyRing)
        self._catching_up: asyncio.Future[None] | None = None

    async def admit(self, scope: Scope, headers: dict[bytes, bytes], role: Role | None) -> str:
        """Return the caller's name, or raise."""
        is_form = scope["method"] == "POST" and scope["path"].startswith("/ui/")
        if is_form:
            _require_own_page(headers)
        request = (scope.get("client"), headers, role)
        if caller := self.admit_known(*request):
            return caller
        # Another site can make a browser send its cookie, but cannot choose its Origin.
        takes_cookie = scope["method"] == "GET" or (is_form and b"origin" in headers)
        if role and takes_cookie and (cookie := _session_cookie(headers)):
            identity = await asyncio.to_thread(identify_session, self._runtime, cookie)
            if identity:
                scope["session_role"] = identity.role
                return _caller_with(role, identity)
        if b"authorization" not in headers and self._keys.is_loaded:
            raise Unauthorized("missing_key", "Send a key as `Authorization: Bearer KEY`.")
        await self._catch_up()
        if caller := self.admit_known(*request):
            return caller
        if not self._keys.is_loaded:
            raise Unavailable("database_unavailable", "The keys cannot be read. Try again soon.")
        raise Unauthorized("invalid_key", "That key is not known, or has been revoked.")

    def admit_known(
        self, client: Address, headers: dict[bytes, bytes], role: Role | None
    ) -> str | None:
        """The same from memory alone, with None for a key that is not there."""
        if self._keys.is_open:
            _require_local(client, headers)
            return "local"
        if role is None:
            return "anonymous"
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        identity = self._keys.identify(key.strip()) if scheme.lower() == b"bearer" else None
        return _caller_with(role, identity) if identity else None

    def has_role(self, scope: Scope, role: Role) -> bool:
        """For a route that was admitted, and lets a higher role do more."""
        if "session_role" in scope:
            return RANK[scope["session_role"]] >= RANK[role]
        try:
            return bool(self.admit_known(scope.get("client"), dict(scope["headers"]), role))
        except Forbidden:
            return False

    async def _catch_up(self) -> None:
        """Look again, for a key made a moment ago. Concurrent misses share one query."""
        if self._catching_up is None or self._catching_up.done():
            self._catching_up = asyncio.ensure_future(asyncio.to_thread(self._runtime.changes.poll))
        await asyncio.shield(self._catching_up)


def _caller_with(role: Role, identity: Identity) -> str:
    if RANK[identity.role] < RANK[role]:
        detail = f"This needs a key with the role `{role}`; yours has `{identity.role}`."
        raise Forbidden("forbidden", detail)
    return identity.caller


def _session_cookie(headers: dict[bytes, bytes]) -> str | None:
    if headers.get(b"authorization", b"").lower().startswith(b"bearer"):
        return None
    return cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(SESSION_COOKIE)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _require_local(client: Address, headers: dict[bytes, bytes]) -> None:
    """Keep out other machines, and web pages that a browser on this one has open."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    is_near = client is None or is_loopback(client[0])
    is_direct = _PROXY_HEADERS.isdisjoint(headers)
    if not (is_direct and is_near and is_loopback(_PORT.sub("", host))):
        detail = f"With no key, Oddsmith answers only at localhost, with no proxy. {MAKE_A_KEY}"
        raise Forbidden("foreign_host", detail)
    if _has_foreign_origin(headers):
        detail = f"With no key, Oddsmith refuses requests from other sites. {MAKE_A_KEY}"
        raise Forbidden("foreign_origin", detail)


def _require_own_page(headers: dict[bytes, bytes]) -> None:
    """Where a browser says whose page it was, that holds even if a proxy has rewritten Host."""
    site = headers.get(b"sec-fetch-site")
    is_own = site == b"same-origin" or (
        site in (None, b"none") and not _has_foreign_origin(headers)
    )
    if not is_own:
        detail = "A form must be sent from Oddsmith's own pages, and a proxy must pass Host on."
        raise Forbidden("foreign_origin", detail)


def _has_foreign_origin(headers: dict[bytes, bytes]) -> bool:
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host", b"localhost")
