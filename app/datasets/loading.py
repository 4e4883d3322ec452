"""Reads a stored dataset back: as tables for models, and as typed rows for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from app.datasets.examples import EXAMPLES, example
from app.datasets.parts import read_part
from app.datasets.tables import DatasetRow
from app.reading.cells import quoted
from app.reading.dates import date_readings
from app.reading.names import match_names
from app.reading.source import EXACT_WHOLE, PLACE, Unit, unit_of
from app.reading.tables import (
    Wanted,
    build_table,
    read_labels,
    read_numbers,
    rule_for,
)
from app.runtime import Runtime
from models.arrays import Floats
from models.errors import BadInput
from models.table import Kind, Table

Reading = Mapping[str, Any]


def load_table(
    runtime: Runtime, dataset: DatasetRow, kinds: Mapping[str, Kind], reading: Reading | None = None
) -> Table:
    """The columns in `kinds`, each read as that kind. `reading` is a version's, if it decides."""
    wanted = _wanted(dataset, kinds, reading)
    chunks = (_chunk(runtime, blob_id, wanted) for blob_id, _ in dataset.parts)
    return build_table(chunks, dataset.rows, wanted, _unit(dataset))


def iter_batches(
    runtime: Runtime,
    dataset: DatasetRow,
    kinds: Mapping[str, Kind],
    reading: Reading | None,
    keep: Sequence[str],
    parts: slice = slice(None),
) -> Iterator[tuple[Table, pl.DataFrame]]:
    """As `load_table`, a part at a time, each with its rows of the columns in `keep`."""
    wanted, kept, unit = _wanted(dataset, kinds, reading), _as_stored(dataset, keep), _unit(dataset)
    for blob_id, _ in dataset.parts[parts]:
        chunk = _chunk(runtime, blob_id, wanted + kept)
        yield build_table([chunk], len(chunk), wanted, unit), _typed(chunk, kept, dataset)


def load_rows(runtime: Runtime, dataset: DatasetRow, offset: int, limit: int) -> pl.DataFrame:
    """A page of rows, from only the parts that hold it."""
    wanted = _as_stored(dataset, [column["name"] for column in dataset.columns])
    pages, start = [], 0
    for blob_id, rows in dataset.parts:
        first, last = max(offset - start, 0), min(offset + limit - start, rows)
        if first < last:
            pages.append(_typed(_chunk(runtime, blob_id, wanted)[first:last], wanted, dataset))
        start += rows
    return pl.concat(pages) if pages else pl.DataFrame()


def load_order(runtime: Runtime, dataset: DatasetRow, column: str) -> Floats:
    """A number for each row that sorts it in time, from a column of numbers or dates."""
    [described] = _described(dataset, [column])
    name = described["name"]
    if described["type"] not in ("number", "date"):
        raise _no_order(name, "is neither numbers nor dates. Write dates as 2024-01-31")
    if described["missing"]:
        raise _no_order(name, f"is missing in {described['missing']:,} rows. Fill or remove them")
    if described["type"] == "number":
        return load_table(runtime, dataset, {name: "number"}).values[:, 0]
    table = load_table(runtime, dataset, {name: "category"})
    levels = table.columns[0].levels
    readings = date_readings(pl.Series(levels))
    if len(readings) != 1:
        fault = f"has dates such as {quoted(levels[0])}, whose day and month could be swapped"
        raise _no_order(name, f"{fault}. Write them as 2024-01-31", "ambiguous_dates")
    return readings[0].to_numpy()[table.values[:, 0].astype(np.intp)]


def _no_order(name: str, fault: str, code: str = "invalid_time_column") -> BadInput:
    message = f"The rows cannot be put in time order: the column {quoted(name)} {fault}."
    return BadInput(code, message, [{"column": name, "message": message}])


def _unit(dataset: DatasetRow) -> Unit:
    return unit_of(dataset.reading)


def _described(dataset: DatasetRow, names: Sequence[str]) -> list[dict[str, Any]]:
    positions = match_names(names, [column["name"] for column in dataset.columns])
    return [dataset.columns[position] for position in positions]


def _wanted(
    dataset: DatasetRow, kinds: Mapping[str, Kind], reading: Reading | None
) -> list[Wanted]:
    own = dataset.reading
    return [
        Wanted(name, kind, c["key"], rule_for(own, reading, c.get("decimal") or own["decimal"]))
        for (name, kind), c in zip(kinds.items(), _described(dataset, list(kinds)), strict=True)
    ]


def _as_stored(dataset: DatasetRow, names: Sequence[str]) -> list[Wanted]:
    kinds: dict[str, Kind] = {
        name: "number" if column["type"] == "number" else "text"
        for name, column in zip(names, _described(dataset, names), strict=True)
    }
    return _wanted(dataset, kinds, None)


def _chunk(runtime: Runtime, blob_id: str, wanted: Sequence[Wanted]) -> pl.DataFrame:
    part = example(blob_id).part if blob_id in EXAMPLES else runtime.blobs.read(blob_id)
    return read_part(part, [PLACE, *(column.key for column in wanted)])


def _typed(chunk: pl.DataFrame, wanted: Sequence[Wanted], dataset: DatasetRow) -> pl.DataFrame:
    """Whole numbers come back as integers, so that a kept id of 7 is not written as 7.0."""
    whole = {
        column["key"]
        for column in dataset.columns
        if column.get("whole") and max(-column["min"], column["max"]) < EXACT_WHOLE
    }

    def typed(column: Wanted) -> pl.Series:
        if column.kind == "number":
            numbers = read_numbers(chunk, column, _unit(dataset)).fill_nan(None)
            return numbers.cast(pl.Int64) if column.key in whole else numbers
        labels, positions = read_labels(chunk[column.key], column.rule)
        return pl.Series(labels, dtype=pl.String).gather(positions)

    return pl.DataFrame({column.name: typed(column) for column in wanted})
