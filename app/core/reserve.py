"""Disk space that is set aside, since even deleting takes room before it gives any back."""

import os
import resource
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Column, Engine, LargeBinary, Table, text
from sqlalchemy.exc import DBAPIError

from app.core.database import Base, autocommit
from app.core.errors import StorageFull, is_disk_full
from app.core.settings import MIB

T = TypeVar("T")

#: Only PostgreSQL's has rows.
FILLER = Table("reserve", Base.metadata, Column("filler", LargeBinary, nullable=False))


class Reserve(ABC):
    def spend_on(self, work: Callable[[], T]) -> T:
        """Do the work, and again with more room for as long as it finds the disk full.

        Parameters
        ----------
        work
            Safe to repeat, and needed to make room or to keep the service in order.
        """
        while True:
            try:
                return work()
            except Exception as error:
                if not (is_disk_full(error) and self.draw()):
                    raise

    @abstractmethod
    def draw(self) -> bool:
        """Give one slice back to the disk. False if none is left."""

    @abstractmethod
    def refill(self) -> None:
        """Hold as much as fits, up to the whole reserve, while one slice of the disk stays free."""

    @abstractmethod
    def check_room(self, size: int) -> None:
        """Refuse a write that is known to leave too little room.

        Parameters
        ----------
        size
            The bytes about to be stored.
        """


def reserve_for(engine: Engine) -> Reserve:
    return _FileReserve(engine) if engine.dialect.name == "sqlite" else _TableReserve(engine)


class _FileReserve(Reserve):
    """A file beside SQLite's, with room for a log that is not yet copied back and for the next."""

    WHOLE, SLICE = 16 * MIB, 2 * MIB

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._database = Path(str(engine.url.database))
        self._file = Path(f"{self._database}-reserve")

    def draw(self) -> bool:
        if held := self._held():
            os.truncate(self._file, max(held - self.SLICE, 0))
        return held > 0

    def refill(self) -> None:
        if self._free() < self.SLICE:
            self.draw()
        with suppress(OSError), self._file.open("ab", buffering=0) as file:
            while self._held() < self.WHOLE and self._free() >= self.SLICE + MIB:
                file.write(os.urandom(MIB))  # Some file systems store zeros in no space.

    def check_room(self, size: int) -> None:
        """A write lands in the log first. If the file then cannot grow, the log never empties."""
        with self._engine.connect() as connection:
            pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            grown = connection.exec_driver_sql(pages).scalar_one() + size
        owed = max(self.WHOLE - self._held(), 0)
        needed = grown - self._database.stat().st_size + size + owed + self.SLICE
        largest_file, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if needed > self._free() or 0 <= largest_file < grown + self.SLICE:
            raise StorageFull.of_disk()
        if owed:
            self.refill()

    def _held(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0

    def _free(self) -> int:
        return shutil.disk_usage(self._database.parent).free


class _TableReserve(Reserve):
    """Rows at a table's end, which VACUUM cuts off its file. Neither step needs a new page."""

    WHOLE = 4 * MIB
    #: Half a megabyte, in rows just too short to be compressed.
    _ADD_SLICE = text(
        "INSERT INTO reserve SELECT repeat('.', 1900)::bytea FROM generate_series(1, 256)"
    )
    _DELETE_SLICE = text(
        "DELETE FROM reserve WHERE ctid IN (SELECT ctid FROM reserve ORDER BY ctid DESC LIMIT 256)"
    )
    _HELD = text("SELECT count(*) * 2048 FROM reserve")

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def draw(self) -> bool:
        with suppress(DBAPIError), autocommit(self._engine) as connection:
            deleted = connection.execute(self._DELETE_SLICE).rowcount
            connection.exec_driver_sql("VACUUM reserve")
            return deleted > 0
        return False

    def refill(self) -> None:
        with suppress(DBAPIError), autocommit(self._engine) as connection:
            while connection.execute(self._HELD).scalar_one() <= self.WHOLE:
                connection.execute(self._ADD_SLICE)
        self.draw()

    def check_room(self, size: int) -> None:
        """PostgreSQL does not say how much room it has."""
