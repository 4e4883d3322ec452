"""Creating, listing and revoking API keys."""

import hashlib
import secrets

from sqlalchemy import select

from app.access.roles import Role
from app.access.tables import KeyRow
from app.core.database import now
from app.core.errors import NotFound
from app.core.runtime import Runtime


def digest(key: bytes) -> str:
    # A key holds 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key).hexdigest()


def create_key(runtime: Runtime, role: Role, name: str | None) -> str:
    key_id = secrets.token_hex(4)
    key = f"odd_{key_id}_{secrets.token_hex(32)}"
    with runtime.transaction() as db:
        db.add(KeyRow(id=key_id, name=name, role=role, sha256=digest(key.encode())))
        runtime.changes.announce(db, "keys")
    return key


def list_keys(runtime: Runtime) -> list[KeyRow]:
    with runtime.transaction() as db:
        return list(db.scalars(select(KeyRow).order_by(KeyRow.created_at)))


def revoke_key(runtime: Runtime, key_id: str) -> None:
    runtime.reserve.spend_on(lambda: _revoke(runtime, key_id))


def _revoke(runtime: Runtime, key_id: str) -> None:
    with runtime.transaction() as db:
        row = db.get(KeyRow, key_id)
        if row is None:
            raise NotFound("key_not_found", "No key has that id. See `oddsmith keys list`.")
        row.revoked_at = row.revoked_at or now()
        runtime.changes.announce(db, "keys")
