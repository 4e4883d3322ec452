"""Big files hold some columns as numbers from the start. That must change nothing else."""

import io

import numpy as np
import polars as pl
import pytest

from app.core.settings import Settings
from app.reading.files import read_table
from app.reading.formats import blocks
from app.reading.formats.detection import open_source
from app.reading.options import ReadOptions
from app.reading.source import SizeLimit

SETTINGS = Settings()
ROWS = 2000


def as_csv(**columns):
    return pl.DataFrame(columns).write_csv().encode()


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([n + 0.25 for n in range(ROWS)], pl.Float64),
        ([n * 997 - 5000 if n % 9 else None for n in range(ROWS)], pl.Float64),
        ([f"1.{n % 20}" for n in range(ROWS)], pl.String),
        ([f"1.{n % 1000:03}" for n in range(ROWS)], pl.String),
        ([f"{n:05}" for n in range(ROWS)], pl.String),
        ([2**60 + n for n in range(ROWS)], pl.String),
    ],
)
def test_only_measurements_and_counts_become_numbers(monkeypatch, cells, dtype):
    monkeypatch.delattr(blocks.Body, "_read_irregular")
    file, limit = io.BytesIO(as_csv(x=cells, y="a")), SizeLimit.of(SETTINGS, "max_upload_bytes")
    with open_source(file, ReadOptions(), SETTINGS, limit) as source:
        [chunk] = source.chunks
    assert chunk["0"].equals(pl.Series(cells).cast(dtype), check_dtypes=True)


@pytest.mark.parametrize("late", ["007", "+7", "-0", "00", "1e3", "7.50", "-2147483648", "seven"])
def test_a_late_cell_among_counts_keeps_its_spelling(monkeypatch, late):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    cells = [str(n % 120 - 10) if n % 50 else None for n in range(2 * ROWS)] + [late, "1"]
    table = read_table(as_csv(x=cells, y="a"), {"x": "category"}, None, SETTINGS)
    levels = dict(enumerate(table.columns[0].levels))
    assert [levels.get(code) for code in table.values[:, 0]] == cells


@pytest.mark.parametrize("fraction", ["", ".25"])
def test_a_lone_missing_number_keeps_its_row(fraction):
    lines = ["x", '""', *(f"{n}{fraction}" for n in range(ROWS)), '""']
    table = read_table("\n".join(lines).encode(), {"x": "number"}, None, SETTINGS)
    assert np.flatnonzero(np.isnan(table.values)).tolist() == [0, ROWS + 1]
