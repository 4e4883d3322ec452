"""Reads a stored dataset back: as tables for models, and as typed rows for people."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app.core.runtime import Runtime
from app.datasets.examples import EXAMPLES, example
from app.datasets.parts import Part
from app.datasets.tables import DatasetRow
from app.reading.cells import CellRule, quoted
from app.reading.dates import date_readings
from app.reading.names import match_names
from app.reading.source import EXACT_WHOLE, PLACE, Unit, text_bytes, unit_of
from app.reading.tables import (
    TableBuilder,
    Wanted,
    read_labels,
    read_numbers,
    rule_for,
)
from models.core.arrays import Floats
from models.core.errors import BadInput
from models.data.stacking import stack
from models.data.table import Kind, Table

Reading = Mapping[str, Any]

#: A short number, or the quotes around a text, with its punctuation.
_CELL_BYTES = 12


class Span(NamedTuple):
    """`rows` rows of one part, from its row `start`, which is the dataset's `first_row`."""

    blob_id: str
    start: int
    rows: int
    first_row: int

    @property
    def in_part(self) -> slice:
        return slice(self.start, self.start + self.rows)


def spans_of(dataset: DatasetRow, most_rows: int) -> Iterator[Span]:
    """The whole dataset, in order."""
    first_row = 0
    for blob_id, rows in dataset.parts:
        step = math.ceil(rows / math.ceil(rows / most_rows))
        for start in range(0, rows, step):
            yield Span(blob_id, start, min(step, rows - start), first_row + start)
        first_row += rows


class Loader:
    """Reads the columns in `kinds`, each as that kind. `reading` is a version's, if it decides."""

    def __init__(
        self,
        runtime: Runtime,
        dataset: DatasetRow,
        kinds: Mapping[str, Kind],
        reading: Reading | None,
        keep: Sequence[str] = (),
    ) -> None:
        self._runtime, self._dataset = runtime, dataset
        self._wanted, self._kept = _wanted(dataset, kinds, reading), _as_stored(dataset, keep)
        self._plain_numbers = {
            position: column.key
            for position, column in enumerate(self._wanted)
            if column.kind == "number" and not column.rule.missing_numbers
        }

    def whole(self) -> Table:
        builder = TableBuilder(self._dataset.rows, self._wanted, _unit(self._dataset))
        for span in spans_of(self._dataset, self._dataset.rows):
            self._fill(builder, span.first_row, _part(self._runtime, span.blob_id), span)
        return builder.finish()

    def read(self, span: Span) -> tuple[Table, pl.DataFrame]:
        """A span's table, and its rows of the columns in `keep`. Any thread may call this."""
        builder = TableBuilder(span.rows, self._wanted, _unit(self._dataset))
        part = _part(self._runtime, span.blob_id)
        self._fill(builder, 0, part, span)
        return builder.finish(), _typed(part, span.in_part, self._kept, self._dataset)

    def _fill(self, builder: TableBuilder, row: int, part: Part, span: Span) -> None:
        filled = part.fill(builder.values[row : row + span.rows], self._plain_numbers, span.start)
        if rest := [position for position in range(len(self._wanted)) if position not in filled]:
            keys = [self._wanted[position].key for position in rest]
            builder.read(part.cells([PLACE, *keys], span.in_part), row, rest)


def load_table(
    runtime: Runtime, dataset: DatasetRow, kinds: Mapping[str, Kind], reading: Reading | None = None
) -> Table:
    if dataset.members:
        shared = dataset.reading if reading is None else reading
        return stack((load_table(runtime, m, kinds, shared) for m in dataset.members), dataset.rows)
    return Loader(runtime, dataset, kinds, reading).whole()


def load_target(
    runtime: Runtime, dataset: DatasetRow, name: str, classes: Sequence[str], trained: Reading
) -> Table:
    """A model's target. What meant "no label" in its training does so here too."""
    marks = {*dataset.reading.get("missing", ()), *set(trained.get("missing", ())) - set(classes)}
    reading = {**dataset.reading, "missing": marks}
    return load_table(runtime, dataset, {name: "category" if classes else "number"}, reading)


def load_rows(runtime: Runtime, dataset: DatasetRow, offset: int, limit: int) -> pl.DataFrame:
    """A page of rows, from only the parts that hold it, if it fits in a reply."""
    wanted = _as_stored(dataset, [column["name"] for column in dataset.columns])
    pages, start, room = [], 0, int(runtime.settings.max_reply_bytes)
    for blob_id, rows in dataset.parts:
        first, last = max(offset - start, 0), min(offset + limit - start, rows)
        if first < last:
            pages.append(_typed(_part(runtime, blob_id), slice(first, last), wanted, dataset))
            room -= sum(map(_json_bytes, pages[-1].get_columns()))
            if room < 0:
                raise BadInput(
                    "page_too_large",
                    f"These rows are over the limit of {runtime.settings.max_reply_bytes:,} bytes "
                    "(ODDSMITH_MAX_REPLY_BYTES). Ask for fewer with `limit`.",
                )
        start += rows
    return pl.concat(pages) if pages else pl.DataFrame()


def _json_bytes(column: pl.Series) -> int:
    """Roughly, where each row repeats the column's name."""
    return text_bytes(column) + len(column) * (len(column.name.encode()) + _CELL_BYTES)


def load_order(runtime: Runtime, dataset: DatasetRow, column: str) -> Floats:
    """A number for each row that sorts it in time, from a column of numbers or dates."""
    [described] = _described(dataset, [column])
    name = described["name"]
    if described["type"] not in ("number", "date"):
        raise _no_order(name, "is neither numbers nor dates. Write dates as 2024-01-31")
    if described["missing"]:
        raise _no_order(name, f"is missing in {described['missing']:,} rows. Fill or remove them")
    if described["type"] == "number" or dataset.members:  # Each may write its dates another way.
        return load_table(runtime, dataset, {name: described["type"]}).values[:, 0]
    table = load_table(runtime, dataset, {name: "category"})
    levels = table.columns[0].levels
    first_year = CellRule.of(dataset.reading, name).first_year
    readings = date_readings(pl.Series(levels), first_year=first_year)
    if len(readings) != 1:
        fault = f"has dates such as {quoted(levels[0])}, which do not show which part is the day"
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
        Wanted(
            name,
            kind,
            c["key"],
            rule_for(own, reading, c.get("decimal") or own["decimal"], name, c["distinct"]),
        )
        for (name, kind), c in zip(kinds.items(), _described(dataset, list(kinds)), strict=True)
    ]


def _as_stored(dataset: DatasetRow, names: Sequence[str]) -> list[Wanted]:
    kinds: dict[str, Kind] = {
        name: "number" if column["type"] == "number" else "text"
        for name, column in zip(names, _described(dataset, names), strict=True)
    }
    return _wanted(dataset, kinds, None)


def _part(runtime: Runtime, blob_id: str) -> Part:
    return example(blob_id).part if blob_id in EXAMPLES else Part.parse(runtime.blobs.read(blob_id))


def _typed(part: Part, rows: slice, wanted: Sequence[Wanted], dataset: DatasetRow) -> pl.DataFrame:
    """Whole numbers come back as integers, so that a kept id of 7 is not written as 7.0."""
    if not wanted:
        return pl.DataFrame()
    chunk = part.cells([PLACE, *(column.key for column in wanted)], rows)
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
