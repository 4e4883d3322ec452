"""A long column of a few texts is held as an enum. That must change nothing else."""

import random

import polars as pl
import pytest

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.datasets import service
from app.datasets.ingest import ingest
from app.datasets.loading import load_rows, load_table
from app.reading import repeats
from app.reading.files import read_table
from app.reading.formats import blocks
from app.reading.options import ReadOptions
from app.startup.migrate import migrate
from models.core.errors import BadInput

ROWS = 1500
CELLS = {
    "words": ["a", " a ", "A", "", " ", "é", "e\N{COMBINING ACUTE ACCENT}", "TRUE", "1.0", "NA"],
    "gaps": ["1", "2.5", "NA", "", "-999"],
    "money": ['"1,5 €"', '"20,25 €"', ""],
    "slips": [*map(str, range(200)), "oops", "?!"],
    "codes": ["007", "7"],
    "dates": ["2024-01-31", "2023-12-01", ""],
    "empty": [""],
}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    runtime = Runtime(Settings(data_dir=tmp_path_factory.mktemp("data")))
    migrate(runtime.engine)
    return runtime


def outcome(read, *arguments):
    try:
        table = read(*arguments)
    except BadInput as error:
        return error.faults
    return table.columns[0].levels, table.values.tobytes()


def all_that_is_read(runtime, upload, options):
    dataset = service.create(runtime, ingest(runtime, upload, options), "", "")
    found = [dataset.columns, dataset.warnings, load_rows(runtime, dataset, 0, ROWS).rows()]
    for kinds in ({name: kind} for name in CELLS for kind in ("number", "category")):
        found.append(outcome(load_table, runtime, dataset, kinds))
        found.append(outcome(read_table, upload.read_bytes(), kinds, None, runtime.settings))
    return found


@pytest.mark.parametrize("missing", [None, ["-999", "a"]])
def test_enums_give_what_plain_text_gives(runtime, tmp_path, monkeypatch, missing):
    choice = random.Random(0).choice
    rows = [[*map(choice, CELLS.values()), "1"] for _ in range(ROWS)]
    totals = ["Total", *[""] * (len(CELLS) - 1), str(ROWS)]
    upload, options = tmp_path / "upload", ReadOptions(missing=missing)
    upload.write_text("\n".join(map(",".join, [[*CELLS, "count"], *rows, totals])))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    as_text = all_that_is_read(runtime, upload, options)
    monkeypatch.setattr(repeats, "is_repetitive", lambda cells: cells.dtype == pl.String)
    assert all_that_is_read(runtime, upload, options) == as_text
    assert "Total" not in [row[0] for row in as_text[2]]


@pytest.mark.parametrize(
    ("cell", "is_enum"),
    [
        (lambda row: f"level {row % 199}", True),
        (lambda row: f"level {row // 5000}", True),
        (lambda row: f"customer {row // 5}", False),
        (lambda row: None if row % 7 else f"remark {row}", False),
        (lambda row: "NA" if row < 2000 else f"remark {row}", False),
    ],
    ids=["few levels", "sorted levels", "sorted ids", "rare remarks", "late remarks"],
)
def test_only_a_column_of_few_texts_is_made_an_enum(cell, is_enum):
    assert repeats.is_repetitive(pl.Series([cell(row) for row in range(50_000)])) == is_enum
