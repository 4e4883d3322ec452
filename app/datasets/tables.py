from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, new_id, now


class DatasetRow(Base):
    """`parts` lists the Parquet blobs that hold the rows, in order, as `[blob id, rows]`."""

    __tablename__ = "datasets"
    __allow_unmapped__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    rows: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]
    columns: Mapped[list[Any]]
    reading: Mapped[dict[str, Any]]
    warnings: Mapped[list[Any]]
    parts: Mapped[list[Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]
    #: The model whose prediction log it was made of. It is guarded and erased like that log.
    from_log: Mapped[str | None]

    #: The datasets whose rows it holds in place of `parts`, if `joining.join` made it.
    members: tuple["DatasetRow", ...] = ()
