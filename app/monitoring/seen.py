"""Scored rows, held as cheaply as can be until they are counted and logged in bulk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from app.scoring.records import Scored
from app.scoring.unusual import UNKNOWN_CATEGORY
from models.base.model import Model
from models.core.arrays import Floats, Integers
from models.data.table import UNKNOWN, Column, RequestTexts, Table

#: What Python's objects add to each request that is held, and to each cell of text or id.
_REQUEST_BYTES, _CELL_BYTES = 200, 64
_TILE_ROWS = 512


class Seen(Struct):
    """One request's rows. `values` are the features, which leave out texts and unknown levels.

    So `spelt` has such columns as they were sent, by position, with "" for a missing cell. `ids`
    are given only for a model that is logged.
    """

    values: Floats
    answers: Floats
    decided: Integers
    spelt: dict[int, Sequence[str]] | None = None
    ids: Sequence[Any] | None = None

    @classmethod
    def of(cls, scored: Scored, table: Table, ids: Sequence[Any] | None = None) -> "Seen":
        spelt = None
        if scored.features.texts or (scored.findings and ids is not None):
            unknown = [f.column.name for f in scored.findings if f.code == UNKNOWN_CATEGORY]
            spelt = {
                position: _cells(table, position)
                for position, column in enumerate(table.columns)
                if column.kind == "text" or (ids is not None and column.name in unknown)
            }
        return cls(scored.features.values, scored.answers, scored.decided, spelt, ids)

    def take(self, rows: slice) -> "Seen":
        spelt = self.spelt and {position: cells[rows] for position, cells in self.spelt.items()}
        return Seen(self.values[rows], self.answers[rows], self.decided[rows], spelt)


def _cells(table: Table, position: int) -> Sequence[str]:
    column = table.columns[position]
    if isinstance(column, RequestTexts):
        return column.levels
    return np.array([*column.levels, ""], object)[table.positions(position)].tolist()


class Pile:
    """The rows of many requests to one version. Bytes are compact, and spare the collector."""

    def __init__(self, model: Model) -> None:
        self.model, self.rows = model, 0
        #: For an input's position: the first row of each run of cells, and those cells.
        self.spelt: dict[int, list[tuple[int, Sequence[str]]]] = {}
        self._values: list[bytes] = []
        self._answers: list[bytes] = []
        self._decided: list[bytes] = []

    def add(self, seen: Seen) -> int:
        """Returns roughly how many bytes that takes."""
        self._values.append(values := seen.values.tobytes())
        self._answers.append(answers := seen.answers.tobytes())
        self._decided.append(decided := seen.decided.tobytes())
        size = len(values) + len(answers) + len(decided) + _REQUEST_BYTES
        if seen.spelt:
            for position, cells in seen.spelt.items():
                self.spelt.setdefault(position, []).append((self.rows, cells))
                size += sum(map(len, cells)) + len(cells) * _CELL_BYTES
        self.rows += len(seen.decided)
        return size

    def values(self) -> Floats:
        width = len(self.model.encoder.columns)
        return np.frombuffer(b"".join(self._values)).reshape(self.rows, width)

    def columns(self) -> Floats:
        """The values with a row for each column. Turning them a tile at a time stays in cache."""
        width = len(self.model.encoder.columns)
        turned, filled = np.empty((width, self.rows)), 0
        are_short = self.rows < len(self._values) * _TILE_ROWS // 8
        for run in filter(None, [b"".join(self._values)] if are_short else self._values):
            rows = np.frombuffer(run).reshape(-1, width)
            for start in range(0, len(rows), _TILE_ROWS):
                tile = rows[start : start + _TILE_ROWS]
                turned[:, filled : (filled := filled + len(tile))] = tile.T
        return turned

    def answers(self) -> Floats:
        return np.frombuffer(b"".join(self._answers)).reshape(self.rows, -1)

    def decided(self) -> Integers:
        return np.frombuffer(b"".join(self._decided), np.int64)

    def table(self) -> Table:
        """The rows as far as drift can tell them apart: all unknown levels are one."""
        encoder, values = self.model.encoder, self.values()
        if not encoder.texts and all(column.kind == "number" for column in encoder.columns):
            return Table(encoder.columns, values)
        dense = zip(encoder.columns, values.T, strict=True)
        built = []
        for position, known in enumerate(encoder.inputs):
            column, cells = self._texts(position) if known.kind == "text" else next(dense)
            if column.kind == "category":
                cells = np.where(cells == UNKNOWN, len(column.levels), cells)
                column = Column(column.name, "category", (*column.levels, ""))
            built.append((column, cells))
        table = Table(tuple(column for column, _ in built), np.column_stack([c for _, c in built]))
        return encoder.with_gaps(table)

    def _texts(self, position: int) -> tuple[Column, Floats]:
        texts = tuple(text for _, cells in self.spelt[position] for text in cells)
        places = np.where(list(map(bool, texts)), np.arange(self.rows), np.nan)
        return Column(self.model.encoder.inputs[position].name, "text", texts), places
