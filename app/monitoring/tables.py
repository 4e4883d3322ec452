from typing import Any

from sqlalchemy import BigInteger, ForeignKeyConstraint, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base


class TrafficRow(Base):
    """What one version saw in one hour since 1970, summed over every process.

    `writers` holds the number of each process's last delivery, so that none is added twice.
    """

    __tablename__ = "traffic"
    __table_args__ = (
        ForeignKeyConstraint(
            ["model", "version"], ["versions.model", "versions.number"], ondelete="CASCADE"
        ),
    )

    model: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    hour: Mapped[int] = mapped_column(primary_key=True, index=True)
    rows: Mapped[int] = mapped_column(BigInteger, default=0)
    shadowed: Mapped[int] = mapped_column(BigInteger, default=0)
    unshadowed: Mapped[int] = mapped_column(BigInteger, default=0)
    dropped: Mapped[int] = mapped_column(BigInteger, default=0)
    counts: Mapped[bytes | None] = mapped_column(LargeBinary)
    writers: Mapped[dict[str, Any]] = mapped_column(default=dict)
