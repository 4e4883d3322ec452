"""A model's prediction log as the database holds it. It is here so that it goes with its model."""

from datetime import datetime

from sqlalchemy import BigInteger, ColumnElement, Double, ForeignKey, delete, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.core.database import Base, new_id, now
from app.core.runtime import Runtime
from app.datasets import service as datasets
from app.datasets.tables import DatasetRow

_SEGMENTS_A_STATEMENT = 2000


class LogRow(Base):
    """Each start has a new `id`, so that rows still on their way to an erased log end in none."""

    __tablename__ = "logs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"), unique=True)
    id_column: Mapped[str]
    keep_days: Mapped[float] = mapped_column(Double)
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]


class SegmentRow(Base):
    """Some of a log's rows. Times are nanoseconds since 1970.

    `kind` is `answers` or `shadowed` for a version's rows, and `labels` or `values` for outcomes.
    `main`, `canary` and `shadow` are the versions of the alias, if it had more than one. The
    monitor reads only `figures_blob`, which holds no id or input.
    """

    __tablename__ = "log_segments"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    log: Mapped[str] = mapped_column(ForeignKey("logs.id"), index=True)
    kind: Mapped[str]
    version: Mapped[int | None]
    main: Mapped[int | None]
    canary: Mapped[int | None]
    shadow: Mapped[int | None]
    first_at: Mapped[int] = mapped_column(BigInteger)
    last_at: Mapped[int] = mapped_column(BigInteger)
    rows: Mapped[int]
    size: Mapped[int] = mapped_column(BigInteger)
    figures_blob: Mapped[str]
    inputs_blob: Mapped[str | None]


def find_log(db: Session, name: str) -> LogRow | None:
    return db.scalar(select(LogRow).filter_by(model=name))


def hold_log(db: Session, log_id: str) -> bool:
    """Whether the log exists. If so, its segments stay as they are until the transaction ends."""
    touch = update(LogRow).filter_by(id=log_id).values(keep_days=LogRow.keep_days)
    return db.scalar(touch.returning(LogRow.id)) is not None


def remove_segments(runtime: Runtime, db: Session, which: ColumnElement[bool]) -> int:
    removal = delete(SegmentRow).where(which)
    rows = db.execute(removal.returning(SegmentRow.figures_blob, SegmentRow.inputs_blob)).all()
    for start in range(0, len(rows), _SEGMENTS_A_STATEMENT):
        some = rows[start : start + _SEGMENTS_A_STATEMENT]
        runtime.blobs.release(db, *(blob for row in some for blob in row if blob))
    return len(rows)


def erase_log(runtime: Runtime, db: Session, name: str) -> None:
    """Stop the model's log, if it has one, and give up its rows, outcomes and datasets."""
    if (log := find_log(db, name)) and hold_log(db, log.id):
        for dataset_id in db.scalars(select(DatasetRow.id).filter_by(from_log=name)).all():
            datasets.delete(runtime, db, dataset_id)
        remove_segments(runtime, db, SegmentRow.log == log.id)
        db.delete(log)
        runtime.changes.announce(db, "registry")
