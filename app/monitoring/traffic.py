"""A version's counts for one hour: gathered in memory, and added to those in the database."""

import time
import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from app.monitoring.references import Reference
from app.monitoring.seen import Pile, Seen
from app.monitoring.tables import TrafficRow
from app.registry.tables import VersionRow
from models.base.model import Model
from models.core.arrays import Floats

HOUR_NANOSECONDS = 3600 * 10**9
#: A sample starts to thin at twice so many cells, rows of a model that reads text, or requests.
_WHOLE_CELLS, _WHOLE_TEXTS, _WHOLE_REQUESTS = 2**20, 1000, 2000


class Slot(NamedTuple):
    model: str
    version: int
    hour: int


def this_hour() -> int:
    return time.time_ns() // HOUR_NANOSECONDS


class Sample:
    """Every row up to a limit; then one in 3, in 7 and so on, which stands for as many.

    So time and memory grow only with the logarithm of the traffic. It thins as if it held
    the `earlier` rows too.
    """

    def __init__(self, model: Model, earlier: int = 0) -> None:
        cells = len(model.encoder.inputs) + len(model.classes)
        self.rows, self.earlier, self._model = 0, earlier, model
        self._whole = _WHOLE_TEXTS if model.encoder.texts else max(_WHOLE_CELLS // cells, 1000)
        self._piles, self._requests = {1: Pile(model)}, 0

    def add(self, seen: Seen) -> int:
        """Returns roughly how many bytes that takes."""
        before, rows = self.earlier + self.rows, len(seen.decided)
        self.rows += rows
        self._requests += 1
        fullness = max((before + rows) // self._whole, self._requests // _WHOLE_REQUESTS)
        if fullness < 2:
            return self._piles[1].add(seen)
        step = (1 << fullness.bit_length()) - 1  # Odd, since rows often take turns in twos or tens.
        if (first := -before % step) >= rows:
            return 0
        if step not in self._piles:
            self._piles[step] = Pile(self._model)
        return self._piles[step].add(seen if rows == 1 else seen.take(slice(first, None, step)))

    def counts(self, reference: Reference) -> Floats | None:
        counts = [step * reference.count(pile) for step, pile in self._piles.items() if pile.rows]
        return np.sum(counts, axis=0) if counts else None


def add_traffic(
    db: Session, slot: Slot, totals: Counter[str], counts: Floats | None, by: tuple[str, int] | None
) -> bool:
    """Add to the hour's `totals` and `counts`. False if this writer's delivery is there already."""
    if not db.scalar(select(VersionRow.number).filter_by(model=slot.model, number=slot.version)):
        return True
    insert = (sqlite if db.get_bind().dialect.name == "sqlite" else postgresql).insert
    key = slot._asdict()
    lock = insert(TrafficRow).values(key).on_conflict_do_update(index_elements=key, set_=key)
    row = db.scalars(lock.returning(TrafficRow)).one()
    if by is not None:
        writer, number = by
        if row.writers.get(writer) == number:
            return False
        row.writers = row.writers | {writer: number}
    for name, rows in totals.items():
        setattr(row, name, getattr(row, name) + rows)
    if counts is not None:
        summed = counts if row.counts is None else counts + read_counts(row.counts)
        row.counts = zlib.compress(summed.astype("<f8").tobytes(), 1)
    return True


def read_counts(stored: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(stored), "<f8")
