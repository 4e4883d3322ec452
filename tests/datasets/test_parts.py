"""Whatever a chunk holds comes back from its stored part, bit for bit."""

import io
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from app.datasets.columns import WholeColumns
from app.datasets.parts import Part
from app.reading.options import ReadOptions
from app.reading.profile.summary import profile
from app.reading.source import PLACE, Source, chunk_of

ROWS = 300
EDGES = [127, 128, 32_767, 32_768, 2**31 - 1, 2**31, 21_474_836.47, 21_474_836.48]
ODDITIES = [0.0, 0.1 + 0.2, 1e-9, 1e-10, 5e-324, 1.7e308, np.inf, *EDGES]


def stored(chunk):
    return b"".join(Part.of(chunk).pieces())


def awkward_chunk():
    """Decimals of each length, alone and then with gaps and one late number that may not fit."""
    random = np.random.default_rng(0)
    columns = [pl.Series([None] * ROWS, dtype=pl.Float64), pl.Series(["007", None] * (ROWS // 2))]
    columns.append(pl.Series(["b", None, "a"] * (ROWS // 3), dtype=pl.Enum(["a", "b", "\n"])))
    for places in range(17):
        numbers = [float(f"{number:.{places}f}") + 0.0 for number in random.normal(size=ROWS)]
        columns.append(pl.Series(numbers))
        for late in (*ODDITIES, *np.negative(ODDITIES)):
            columns.append(pl.Series([None, *numbers[2:], float(late)]))
    return chunk_of(columns, range(2**31 - 10, 2**31 - 10 + ROWS))


@pytest.mark.parametrize("rows", [slice(None), slice(70, 299)])
def test_every_cell_comes_back_exactly(rows):
    chunk = awkward_chunk()
    read = Part.parse(stored(chunk)).cells(chunk.columns, rows)[chunk.columns]
    assert read.schema == chunk.schema
    assert repr(read.rows()) == repr(chunk[rows].rows())


def test_short_decimals_take_half_the_room():
    prices = pl.Series(np.random.default_rng(0).integers(1, 10**8, 10_000) / 100)
    assert len(stored(chunk_of([prices] * 10, range(10_000)))) < 0.55 * 10 * 10_000 * 8


def test_a_part_may_be_a_parquet_file_alone():
    chunk = chunk_of([pl.Series([1.5, None]), pl.Series(["a", "b"])], [2, 3])
    chunk.write_parquet(content := io.BytesIO())
    assert Part.parse(content.getvalue()).cells(["0", "1", PLACE])[chunk.columns].equals(chunk)


def test_a_wide_part_is_not_opened_again_for_each_stray_cell(monkeypatch):
    lines = [2 + column % 9 for column in range(200)]
    columns = [["kg" if at == line else str(at) for at in range(2, 50)] for line in lines]
    part = Part.of(chunk_of(list(map(pl.Series, columns)), range(2, 50)))
    source = Source([f"x{column}" for column in range(200)], iter(()), {"format": "delimited"})
    monkeypatch.setattr(pl, "read_parquet", opened := Mock(wraps=pl.read_parquet))
    found = profile(source, WholeColumns([part]), 48, ReadOptions())
    assert [column["stray"]["line"] for column in found.columns] == lines
    assert opened.call_count < 50
