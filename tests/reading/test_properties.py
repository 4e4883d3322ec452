"""The reader against arbitrary input, and its quick paths against the plain rule."""

import csv
import io
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.core.json_values import encode_json
from app.core.settings import Settings
from app.datasets.columns import WholeColumns
from app.datasets.parts import Part
from app.reading.cells import CellRule, parse_number
from app.reading.files import read_table
from app.reading.formats import blocks
from app.reading.formats.detection import open_source
from app.reading.numbers import parse_numbers
from app.reading.options import ReadOptions
from app.reading.profile import inference
from app.reading.profile.summary import profile
from app.reading.source import PLACE, SizeLimit
from models.core.errors import BadInput, OddsmithError

SETTINGS = Settings()
LIMIT = SizeLimit.of(SETTINGS, "max_upload_bytes")
COMMAS = ReadOptions(encoding="utf-8", delimiter=",")

PIECES = [
    *"0123456789.,;-+e%$€() \t\n\r\"'|#[]{}:xé\0",
    *("NA", "true", "TRUE", "1,234", "1.234", "inf", "1e308", "Total", "2024-01-31", "1/2/24"),
    *("sep=", "9" * 20, "\N{NO-BREAK SPACE}", "\ufeff", " 10:30", "USD"),
]
cells = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
grids = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1, max_size=8)
)


NEARLY_PLAIN = [
    *("7", "-12", "0", "007", "1.5", "1,5", "1.234", "1,234", "0.125", "0,125", "1e3", "2,5e3"),
    *("NA", "n.a.", "NaN", "inf", "-999", "9" * 20, "x", None),
]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def chunks_of(content, options):
    with open_source(io.BytesIO(content), options, SETTINGS, LIMIT) as source:
        return source, list(source.chunks)


@given(grids, st.sampled_from(["quoted", "bare", "json"]), st.sampled_from([None, ".", ","]))
def test_any_input_gives_a_consistent_profile_or_our_own_error(grid, form, decimal):
    content = {
        "quoted": as_csv(grid),
        "bare": "\n".join(map(";".join, grid)).encode(),
        "json": encode_json({"columns": grid[0], "rows": grid[1:]}),
    }[form]
    options = ReadOptions(encoding="utf-8", decimal=decimal)
    try:
        source, chunks = chunks_of(content, options)
        if not chunks:
            return
        frame = pl.concat(chunks)
        found = profile(source, WholeColumns([Part.of(frame)]), len(frame), options)
    except OddsmithError:
        return
    for column in found.columns:
        assert column["missing"] + column["distinct"] <= len(frame)
        if column["type"] == "number":
            rule = CellRule(frozenset(found.reading["missing"]), column["decimal"] or ".", True)
            numbers = np.array([rule.number(cell) for cell in frame[column["key"]]])
            assert np.isnan(numbers).sum() == column["missing"]
            assert (np.nanmin(numbers), np.nanmax(numbers)) == (column["min"], column["max"])


@given(st.lists(cells.map(str.strip), min_size=1), st.sampled_from(".,"))
def test_a_column_is_parsed_as_its_cells_are(texts, decimal):
    texts.append("1e-" + "9" * 20)
    expected = [parse_number(text, decimal) for text in texts]
    assert parse_numbers(pl.Series(texts), decimal).to_list() == expected


@given(cells.filter(lambda cell: "\r" not in cell))
def test_a_cell_means_the_same_in_a_file_as_in_json(cell):
    content, rule = as_csv([["x", "y"], [cell, "a"]]), CellRule(frozenset(["NA"]))
    reading = {"missing": ["NA"]}
    levels = read_table(content, {"x": "category"}, reading, SETTINGS, COMMAS).columns[0].levels
    assert (*levels, None)[0] == rule.label(cell)
    try:
        expected = rule.number(cell)
    except ValueError:
        with pytest.raises(BadInput):
            read_table(content, {"x": "number"}, reading, SETTINGS, COMMAS)
    else:
        [[found]] = read_table(content, {"x": "number"}, reading, SETTINGS, COMMAS).values
        assert found == expected or (math.isnan(found) and math.isnan(expected))


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=12), st.integers(1, 40))
def test_rows_and_lines_do_not_depend_on_where_blocks_end(rows, block_bytes):
    rows = [[cell.replace("\r", "") for cell in row] for row in rows]
    expected, line = [], 2
    for row in rows:
        expected.append((*(cell.strip() or None for cell in row), "end", line))
        line += 1 + "".join(row).count("\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", block_bytes)
        patch.setattr(blocks, "BLOCK_BYTES_A_COLUMN", 0)
        _, chunks = chunks_of(as_csv([list("abc"), *([*row, "end"] for row in rows)]), COMMAS)
    assert pl.concat(chunks).select("0", "1", "2", PLACE).rows() == expected


@given(
    st.lists(st.sampled_from(NEARLY_PLAIN), min_size=1, max_size=4),
    st.sampled_from(".,"),
    st.sampled_from([None, ["-999", "NA"]]),
    st.booleans(),
)
def test_the_shortcut_for_plain_numbers_finds_the_same(texts, decimal, missing, is_forced):
    def infer():
        rule, cells = CellRule(frozenset(missing or ()), decimal), pl.Series(texts, dtype=pl.String)
        found = inference.infer(cells, rule, finds_marks=not missing, is_forced=is_forced)
        return found.type, found.facts, found.marks, found.punctuation, found.stray

    quick = infer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "_as_plain_numbers", lambda *_: None)
        assert quick == infer()
