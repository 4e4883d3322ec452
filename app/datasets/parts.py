"""How a chunk of a dataset's rows is stored, with its cells as they came.

A part is a line of JSON that lists its packed matrices, those matrices, and then a Parquet file
of the other columns, if there are any. A part may also be a Parquet file alone. An enum is packed
as each cell's position among its `levels`.
"""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import msgspec
import numpy as np
import polars as pl

from app.datasets.packing import Packed, pack
from app.reading.source import PLACE
from models.core.arrays import Array, Floats

ALL_ROWS = slice(None)
Compression = Literal["lz4", "zstd"]

_PARQUET = b"PAR1"
_ALIGNMENT = 8


class _Listed(msgspec.Struct):
    keys: Sequence[str]
    scales: Sequence[float]
    type: str
    rows: int


class _Head(msgspec.Struct):
    matrices: list[_Listed]
    levels: Mapping[str, list[str]]


@dataclass(frozen=True)
class Part:
    matrices: Sequence[Packed]
    levels: Mapping[str, list[str]]
    parquet: bytes

    @classmethod
    def of(cls, chunk: pl.DataFrame, compression: Compression = "lz4") -> Self:
        numbers = chunk.select(pl.exclude(pl.String, pl.Datetime).to_physical())
        columns = np.ascontiguousarray(numbers.to_numpy().T, np.float64)
        matrices = list(pack(numbers.columns, columns))
        levels = {
            key: dtype.categories.to_list()
            for key, dtype in chunk.schema.items()
            if isinstance(dtype, pl.Enum)
        }
        packed = {key for matrix in matrices for key in matrix.keys}
        content = io.BytesIO()
        if others := [key for key in chunk.columns if key not in packed]:
            chunk[others].write_parquet(content, compression=compression, statistics=False)
        return cls(matrices, levels, content.getvalue())

    @classmethod
    def parse(cls, content: bytes) -> Self:
        if content.startswith(_PARQUET):
            return cls([], {}, content)
        matrices, offset = [], content.index(b"\n") + 1
        head = msgspec.json.decode(content[:offset], type=_Head)
        for listed in head.matrices:
            cells = np.ndarray((len(listed.keys), listed.rows), listed.type, content, offset)
            matrices.append(Packed(listed.keys, listed.scales, cells))
            offset += cells.nbytes
        return cls(matrices, head.levels, content[offset:])

    def pieces(self) -> list[bytes | memoryview]:
        """What `parse` reads, once they are joined."""
        listed = [_Listed(m.keys, m.scales, m.cells.dtype.str, m.rows) for m in self.matrices]
        line = msgspec.json.encode(_Head(listed, self.levels))
        line += b" " * (-(len(line) + 1) % _ALIGNMENT) + b"\n"
        return [line, *(matrix.cells.data.cast("B") for matrix in self.matrices), self.parquet]

    def fill(self, out: Floats, keys: Mapping[int, str], start: int) -> set[int]:
        """Fill those columns of `out` whose keys are packed numbers, and say which they were."""
        numbers = {target: key for target, key in keys.items() if key not in self.levels}
        return self._unpack(out, numbers, start)

    def cells(self, keys: Sequence[str], rows: slice = ALL_ROWS) -> pl.DataFrame:
        """These columns of the chunk, in any order."""
        keys = list(dict.fromkeys(keys))
        packed = [key for key in keys if any(key in sources for sources in self._positions)]
        columns: list[pl.Series] = []
        if packed:
            span = range(self.matrices[0].rows)[rows]
            numbers = np.empty((len(packed), len(span)))
            self._unpack(numbers.T, dict(enumerate(packed)), span.start)
            columns += map(self._column, packed, numbers)
        if others := set(keys).difference(packed):
            columns += pl.read_parquet(self.parquet, columns=list(others))[rows].get_columns()
        return pl.DataFrame(columns)

    def whole_numbers(self, key: str) -> tuple[Array, float] | None:
        """A column of numbers as it is packed, and its scale, if it is packed as whole numbers."""
        for matrix, sources in zip(self.matrices, self._positions, strict=True):
            if key in sources and key not in self.levels and matrix.cells.dtype.kind == "i":
                return matrix.cells[sources[key]], matrix.scales[sources[key]]
        return None

    def _unpack(self, out: Floats, keys: Mapping[int, str], start: int) -> set[int]:
        filled: set[int] = set()
        for matrix, sources in zip(self.matrices, self._positions, strict=True):
            if found := {target: sources[key] for target, key in keys.items() if key in sources}:
                matrix.unpack(list(found.values()), list(found), start, out)
                filled.update(found)
        return filled

    def _column(self, key: str, values: Floats) -> pl.Series:
        has_gaps = math.isnan(values.max(initial=0))
        column = pl.Series(key, values, nan_to_null=has_gaps)
        if key in self.levels:
            texts = pl.Series(key, self.levels[key], pl.String)
            return texts.cast(pl.Enum(texts)).gather(column.cast(pl.UInt32))
        return column.cast(pl.Int64) if key == PLACE else column

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{key: at for at, key in enumerate(matrix.keys)} for matrix in self.matrices]
