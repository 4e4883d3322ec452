"""Parquet and Arrow, whose columns come typed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from app.core.settings import Settings
from app.reading.cells import quoted
from app.reading.numbers import are_finite
from app.reading.source import (
    EXACT_WHOLE,
    SizeLimit,
    Source,
    check_width,
    chunk_of,
    rows_per_chunk,
    unreadable,
)
from models.core.errors import BadInput


def read(file: IO[bytes], name: str, settings: Settings, limit: SizeLimit) -> Source:
    format_name = name.removesuffix("_stream")
    with _refusing_damage(format_name):
        table = _scan(file.read(), name)
        schema = table.collect_schema()
        check_width(len(schema), settings)
        rows = table.select(pl.len()).collect().item()
    limit.check(rows * len(schema))
    for column, dtype in schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise BadInput(
                "nested_value",
                f"The column {quoted(column)} holds {dtype.base_type()} values. "
                "A cell must be a number, text, a date, true or false.",
            )
    chunks = _chunks(table, len(schema), format_name, limit)
    return Source(schema.names(), chunks, {"format": format_name})


def _scan(content: bytes, name: str) -> pl.LazyFrame:
    if name == "arrow_stream":
        return pl.read_ipc_stream(content).lazy()
    return pl.scan_parquet(content) if name == "parquet" else pl.scan_ipc(content)


@contextmanager
def _refusing_damage(format_name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise unreadable(format_name.capitalize()) from None


def _chunks(
    table: pl.LazyFrame, width: int, format_name: str, limit: SizeLimit
) -> Iterator[pl.DataFrame]:
    start, size = 0, 0.0
    with _refusing_damage(format_name):
        for frame in table.collect_batches(chunk_size=rows_per_chunk(width)):
            size += frame.estimated_size()
            limit.check(size)
            places = pl.int_range(start, start + len(frame), eager=True)
            yield chunk_of(map(_cells, frame), places)
            start += len(frame)


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype.is_float():
        # Through text, a 32-bit 0.1 stays the 0.1 that any other format would hold.
        exact = column if column.dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        numbers = exact.fill_nan(None)
        return numbers if are_finite(numbers) else numbers.cast(pl.String)
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64)
        if (numbers.abs() < EXACT_WHOLE).all():
            return numbers
    return column.cast(pl.String)
