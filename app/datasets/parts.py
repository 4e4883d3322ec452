"""How a chunk of a dataset's rows is stored, with its cells as they came.

A part is a line of JSON that lists its packed matrices, those matrices, and then a Parquet file
of the other columns, if there are any. A part may also be a Parquet file alone.
"""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np
import polars as pl

from app.datasets.packing import Packed, pack
from app.reading.source import PLACE, as_text, in_batches
from models.arrays import Floats

ALL_ROWS = slice(None)

_PARQUET = b"PAR1"
_ALIGNMENT = 8


class _Listed(msgspec.Struct):
    keys: Sequence[str]
    scales: Sequence[float]
    type: str
    rows: int


@dataclass(frozen=True)
class Part:
    matrices: Sequence[Packed]
    parquet: bytes

    @classmethod
    def of(cls, chunk: pl.DataFrame) -> Self:
        keys = [key for key, dtype in chunk.schema.items() if dtype != pl.String]
        matrices = list(pack(keys, np.ascontiguousarray(chunk[keys].to_numpy().T, np.float64)))
        packed = {key for matrix in matrices for key in matrix.keys}
        content = io.BytesIO()
        if others := [key for key in chunk.columns if key not in packed]:
            chunk[others].write_parquet(content, compression="lz4", statistics=False)
        return cls(matrices, content.getvalue())

    @classmethod
    def parse(cls, content: bytes) -> Self:
        if content.startswith(_PARQUET):
            return cls([], content)
        matrices, offset = [], content.index(b"\n") + 1
        for listed in msgspec.json.decode(content[:offset], type=list[_Listed]):
            cells = np.ndarray((len(listed.keys), listed.rows), listed.type, content, offset)
            matrices.append(Packed(listed.keys, listed.scales, cells))
            offset += cells.nbytes
        return cls(matrices, content[offset:])

    def pieces(self) -> list[bytes | memoryview]:
        """What `parse` reads, once they are joined."""
        line = msgspec.json.encode(
            [_Listed(m.keys, m.scales, m.cells.dtype.str, m.cells.shape[1]) for m in self.matrices]
        )
        line += b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n"
        return [line, *(matrix.cells.data.cast("B") for matrix in self.matrices), self.parquet]

    def fill(self, out: Floats, keys: Mapping[int, str], start: int = 0) -> set[int]:
        """Fill those of the columns of `out` whose keys are packed, and say which they were."""
        filled: set[int] = set()
        for matrix, sources in zip(self.matrices, self._positions, strict=True):
            if found := {target: sources[key] for target, key in keys.items() if key in sources}:
                matrix.unpack(list(found.values()), list(found), start, out)
                filled.update(found)
        return filled

    def cells(self, keys: Sequence[str], rows: slice = ALL_ROWS) -> pl.DataFrame:
        """These columns of the chunk, in any order."""
        keys = list(dict.fromkeys(keys))
        packed = [key for key in keys if any(key in sources for sources in self._positions)]
        columns = []
        if packed:
            span = range(self.matrices[0].cells.shape[1])[rows]
            numbers = np.empty((len(packed), len(span)))
            self.fill(numbers.T, dict(enumerate(packed)), span.start)
            for key, values in zip(packed, numbers, strict=True):
                column = pl.Series(key, values, nan_to_null=math.isnan(values.max(initial=0)))
                columns.append(column.cast(pl.Int64) if key == PLACE else column)
        if others := set(keys).difference(packed):
            columns += pl.read_parquet(self.parquet, columns=list(others))[rows].get_columns()
        return pl.DataFrame(columns)

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{key: at for at, key in enumerate(matrix.keys)} for matrix in self.matrices]


def whole_columns(parts: Sequence[Part], keys: Sequence[str]) -> Iterator[pl.Series]:
    """Each column from top to bottom, a twentieth of them at a time, which bounds memory."""
    for group in in_batches(keys, max(1, len(keys) // 20)):
        frames = [part.cells(group) for part in parts]
        for key in group:
            pieces = [frame[key] for frame in frames]
            is_mixed = len({piece.dtype for piece in pieces}) > 1
            yield pl.concat(map(as_text, pieces) if is_mixed else pieces)
