"""The live keys, held in memory so that a request needs no database."""

from dataclasses import dataclass
from functools import lru_cache

from app.access.roles import Role
from app.access.service import digest, list_keys
from app.core.runtime import Runtime

#: Hashing its key anew would take a thirtieth of a one-row request's time.
_digest = lru_cache(maxsize=256)(digest)


@dataclass(frozen=True)
class Identity:
    caller: str
    role: Role


class KeyRing:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._from_settings: dict[str, Identity] = {}
        if key := runtime.settings.api_key:
            secret = key.get_secret_value().strip().encode()
            self._from_settings[digest(secret)] = Identity("ODDSMITH_API_KEY", Role.ADMIN)
        self.by_digest = self._from_settings
        self.is_loaded = False
        #: True while no key has ever been made.
        self.is_open = False
        runtime.changes.listen("keys", self.reload)

    def reload(self) -> None:
        rows = list_keys(self._runtime)
        self.by_digest = self._from_settings | {
            row.sha256: Identity(f"{row.name or 'key'} ({row.id})", Role(row.role))
            for row in rows
            if row.revoked_at is None
        }
        self.is_open = not rows and not self._from_settings
        self.is_loaded = True

    def has_live_key(self) -> bool:
        return bool(self.by_digest)

    def identify(self, key: bytes) -> Identity | None:
        return self.by_digest.get(_digest(key))
