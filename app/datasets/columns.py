"""A dataset's columns from top to bottom, for its profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from app.datasets.parts import Part
from app.reading import repeats
from app.reading.profile.inference import Scaled
from app.reading.source import as_text, in_batches
from models.core.arrays import Array


@dataclass(frozen=True)
class WholeColumns:
    parts: Sequence[Part]

    def cells(self, keys: Sequence[str]) -> Iterator[pl.Series]:
        """A twentieth of them are read at a time, which bounds memory."""
        for group in in_batches(keys, max(1, len(keys) // 20)):
            frames = [part.cells(group) for part in self.parts]
            for key in group:
                yield _joined([frame[key] for frame in frames])

    def quickest(self, keys: Sequence[str]) -> Iterator[pl.Series | Scaled]:
        packed = {key: self._scaled_alike(key) for key in keys}
        others = self.cells([key for key in keys if not packed[key]])
        for key in keys:
            if pieces := packed[key]:
                values = [cells[cells != np.iinfo(cells.dtype).min] for cells, _ in pieces]
                rows = sum(len(cells) for cells, _ in pieces)
                yield Scaled(np.concatenate(values, dtype=np.int32), pieces[0][1], rows)
            else:
                yield next(others)

    def _scaled_alike(self, key: str) -> list[tuple[Array, float]]:
        pieces = [piece for part in self.parts if (piece := part.whole_numbers(key))]
        is_alike = len(pieces) == len(self.parts) and len({scale for _, scale in pieces}) == 1
        return pieces if is_alike else []


def _joined(pieces: list[pl.Series]) -> pl.Series:
    if all(piece.dtype.is_numeric() for piece in pieces):
        return pl.concat(pieces)
    # The last piece may have been too short to be made an enum.
    if (
        all(piece.dtype == pl.Enum for piece in pieces[:-1] or pieces)
        and pieces[-1].dtype != pl.Float64
    ):
        return repeats.joined([repeats.split(piece) for piece in pieces])
    return pl.concat(map(as_text, pieces))
