from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, now


class KeyRow(Base):
    """A revoked key's row stays, so that revoking the last key does not open the server."""

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class EndedSessionRow(Base):
    """A session that was signed out of, for as long as a copy of its cookie would still work."""

    __tablename__ = "ended_sessions"

    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]
