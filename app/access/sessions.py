"""Sign-ins to the pages. The cookie proves its key, and the database says if it was signed out."""

import hmac
import secrets
import time
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete
from sqlalchemy.exc import IntegrityError

from app.access.keyring import Identity, KeyRing
from app.access.service import digest
from app.access.tables import EndedSessionRow
from app.core.database import now
from app.core.runtime import Runtime

SESSION_COOKIE = "oddsmith_session"
SESSION_SECONDS = 12 * 3600


def start_session(key: bytes) -> str:
    """A cookie value that stands for the key on any replica, without revealing it."""
    claim = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
    return f"{claim}.{_sign(digest(key), claim)}"


def identify_session(runtime: Runtime, cookie: str) -> Identity | None:
    """It asks the database each time, so that a sign-out holds on every replica at once."""
    claim, _, signature = cookie.rpartition(".")
    expires = claim.partition(".")[0]
    if not (expires.isdecimal() and len(expires) < 12 and int(expires) > time.time()):
        return None
    for key_digest, identity in runtime.shared(KeyRing).by_digest.items():
        if hmac.compare_digest(_sign(key_digest, claim).encode(), signature.encode()):
            with runtime.transaction() as db:
                return None if db.get(EndedSessionRow, claim) else identity
    return None


def end_session(runtime: Runtime, cookie: str) -> None:
    def record() -> None:
        with suppress(IntegrityError), runtime.transaction() as db:  # It was just ended elsewhere.
            db.execute(delete(EndedSessionRow).where(EndedSessionRow.expires_at < now()))
            expires_at = now() + timedelta(seconds=SESSION_SECONDS)
            db.add(EndedSessionRow(id=cookie.rpartition(".")[0], expires_at=expires_at))

    if identify_session(runtime, cookie):  # Or anyone could fill the table.
        runtime.reserve.spend_on(record)


def _sign(key_digest: str, text: str) -> str:
    return hmac.new(key_digest.encode(), text.encode(), "sha256").hexdigest()
