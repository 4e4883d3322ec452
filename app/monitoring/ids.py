"""The ids that join answers to outcomes: their one spelling, their hashes, and the join itself."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.reading.cells import CellRule
from app.reading.source import EXACT_WHOLE
from app.reading.tables import spell_all
from models.core.arrays import Integers
from models.core.jit import BYTES, inlined, kernel, reads, writes
from models.core.labels import USUAL_MARKS

Keys = NDArray[np.uint64]
Places = NDArray[np.int32]

#: The key of a row with no id.
NO_ID = 0
_RULE = CellRule(USUAL_MARKS | {""})


def spell_ids(cells: Sequence[Any] | pl.Series) -> pl.Series:
    """As a label is spelt, so that it does not matter which format carried it.

    >>> spell_ids([7, 7.0, " 7", "7.0", "007", 2**60 + 1, None, ""]).to_list()
    ['7', '7', '7', '7', '007', '1152921504606846977', None, None]
    """
    if isinstance(cells, pl.Series) and cells.dtype != pl.Float64:
        texts = cells.cast(pl.String)
    elif isinstance(cells, pl.Series) and ((cells % 1 == 0) & (cells.abs() < EXACT_WHOLE)).all():
        return cells.cast(pl.Int64).cast(pl.String)
    elif (types := set(map(type, cells))) == {int} and (whole := _whole(cells)) is not None:
        return whole.cast(pl.String)
    else:
        texts = pl.Series(cells if types == {str} else list(map(str, cells)), dtype=pl.String)
    return spell_all(texts.str.strip_chars(), _RULE)


def _whole(cells: Sequence[Any] | pl.Series) -> pl.Series | None:
    numbers = pl.Series(cells, dtype=pl.Int64, strict=False)
    return None if numbers.has_nulls() else numbers


def keys_of(ids: pl.Series) -> Keys:
    """64 bits for each spelt id. They are stored, so the hash can never change."""
    sizes = ids.str.len_bytes().fill_null(0).cast(pl.Int64).to_numpy()
    return _hash(ids.str.join("").cast(pl.Binary).item(), sizes)


class KeyIndex:
    """`firsts` holds, for each of the keys, the place where it first occurs."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._slots = np.full(1 << (len(keys) * 3 // 2).bit_length(), -1, np.int32)
        self.firsts: Places = _look_up(self._slots, keys, keys, True)

    def find(self, keys: Keys) -> Places:
        """The first place of each key, or -1."""
        return _look_up(self._slots, self._keys, keys, False)


@kernel((BYTES, reads(np.int64)), serving=True)
def _hash(text: bytes, sizes: Integers) -> Keys:
    keys, at = np.zeros(len(sizes), np.uint64), 0
    for row in range(len(sizes)):
        key = np.uint64(sizes[row]) << np.uint64(32)
        for place in range(at, at + sizes[row]):
            key = _stir(key ^ np.uint64(text[place]))
        keys[row], at = _stir(key), at + sizes[row]
    return keys


@inlined
def _stir(key: np.uint64) -> np.uint64:
    key *= np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(29))


@kernel((writes(np.int32), reads(np.uint64), reads(np.uint64), numba.boolean), serving=True)
def _look_up(slots: Places, known: Keys, keys: Keys, adding: bool) -> Places:
    """Open addressing. Keys are looked up a segment at a time, so the log is never held whole."""
    places, last = np.empty(len(keys), np.int32), np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = keys[row] & last
        while slots[slot] >= 0 and known[slots[slot]] != keys[row]:
            slot = (slot + np.uint64(1)) & last
        if adding and slots[slot] < 0:
            slots[slot] = row
        places[row] = slots[slot]
    return places


@kernel((reads(np.int32), reads(np.int64), numba.int64), serving=True)
def latest_rows(places: Places, times: Integers, size: int) -> Places:
    """For each of `size` places, the latest row that has it, or -1. A tie goes to the last."""
    latest = np.full(size, -1, np.int32)
    for row in range(len(places)):
        rival = latest[places[row]]
        if rival < 0 or times[row] >= times[rival]:
            latest[places[row]] = row
    return latest
