"""Parquet and Arrow, whose columns come typed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import IO

import polars as pl
from polars.datatypes import DataTypeClass

from app.core.settings import Settings
from app.reading.cells import quoted
from app.reading.formats import footprints
from app.reading.numbers import are_finite
from app.reading.source import (
    EXACT_WHOLE,
    Declared,
    SizeLimit,
    Source,
    check_width,
    chunk_of,
    key,
    rows_per_chunk,
    text_bytes,
    unreadable,
)
from models.core.errors import BadInput

# Otherwise Polars panics on the schema of a file with a zone such as +05:30.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"

_OFFSET = re.compile(r"([-+])([0-9]{2}):?([0-9]{2})")
_LONGEST_DECIMAL = 38
#: For each frequency of a pandas Period: the unit that it counts from 1970, and how it is written.
_PERIODS = {
    **dict.fromkeys(("Y-DEC", "A-DEC"), ("y", "%Y")),
    "Q-DEC": ("q", "%YQ%q"),
    "M": ("mo", "%Y-%m"),
    "D": ("d", "%F"),
    **dict.fromkeys(("h", "H"), ("h", "%F %R")),
    **dict.fromkeys(("min", "T"), ("m", "%F %R")),
    **dict.fromkeys(("s", "S"), ("s", "%F %T")),
}


def read(file: IO[bytes], name: str, settings: Settings, limit: SizeLimit) -> Source:
    format_name, content = name.removesuffix("_stream"), file.read()
    with _refusing_damage(format_name):
        _check_footprint(content, format_name, limit)
        table = _scan(content, name)
        schema = table.collect_schema()
        check_width(len(schema), settings)
        for column, dtype in schema.items():
            _check_type(column, dtype)
        rows = table.select(pl.len()).collect().item()
    limit.check(rows * len(schema))
    declared: dict[str, Declared] = {
        key(position): "category"
        for position, dtype in enumerate(schema.dtypes())
        if dtype in (pl.Categorical, pl.Enum)
    }
    chunks = _chunks(table, rows, len(schema), format_name, limit)
    return Source(schema.names(), chunks, {"format": format_name}, declared=declared)


def _check_footprint(content: bytes, format_name: str, limit: SizeLimit) -> None:
    is_arrow = format_name == "arrow"
    if is_arrow and (unread := next(footprints.arrow_unread_columns(content), None)):
        raise _unread_type(*unread)
    sizes = footprints.arrow_sizes(content) if is_arrow else footprints.parquet_sizes(content)
    for size in accumulate(sizes):
        limit.check(size)


def _scan(content: bytes, name: str) -> pl.LazyFrame:
    if name == "arrow_stream":
        return pl.read_ipc_stream(content).lazy()
    return pl.scan_parquet(content) if name == "parquet" else pl.scan_ipc(content)


def _check_type(column: str, dtype: pl.DataType | DataTypeClass) -> None:
    if isinstance(dtype, pl.Extension):
        if (frequency := _frequency(dtype)) and frequency not in _PERIODS:
            raise _unread_type(column, f"Period[{frequency[:20]}]")
        dtype = dtype.ext_storage()
    if isinstance(dtype, pl.Decimal) and dtype.precision > _LONGEST_DECIMAL:
        raise _unread_type(column, "decimal256")
    if dtype.is_nested() or dtype == pl.Binary:
        raise _unread_type(column, str(dtype.base_type()))


def _frequency(dtype: pl.Extension) -> str | None:
    is_period = dtype.ext_name() == "pandas.period"
    return str(json.loads(dtype.ext_metadata() or "")["freq"]) if is_period else None


def _unread_type(column: str, type_name: str) -> BadInput:
    message = f"The column {quoted(column)} holds {type_name} values."
    return BadInput(
        "nested_value",
        f"{message} Drop it, or convert it: a cell must be a number, text, a date, true or false.",
        [{"column": column, "message": message}],
    )


@contextmanager
def _refusing_damage(format_name: str) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *footprints.DAMAGE):
        raise unreadable(format_name.capitalize()) from None


def _chunks(
    table: pl.LazyFrame, rows: int, width: int, format_name: str, limit: SizeLimit
) -> Iterator[pl.DataFrame]:
    start, size = 0, 0.0
    with _refusing_damage(format_name):
        for frame in table.collect_batches(chunk_size=rows_per_chunk(width)):
            columns = [_unwrapped(column.alias("")) for column in frame.get_columns()]
            # Many cells may share one copy of a text, so far.
            size += sum(text_bytes(column) or column.estimated_size() for column in columns)
            limit.check(size)
            places = pl.int_range(start, start + len(frame), eager=True)
            yield chunk_of(map(_cells, columns), places)
            start += len(frame)
    if start != rows:  # The batches just end if the decoder panics.
        raise unreadable(format_name.capitalize())


def _unwrapped(column: pl.Series) -> pl.Series:
    """A column of an extension type, as the plain values that it stands for."""
    if not isinstance(column.dtype, pl.Extension):
        return column
    stored = column.ext.storage()
    if frequency := _frequency(column.dtype):
        unit, form = _PERIODS[frequency]
        start = pl.datetime(1970, 1, 1).dt.offset_by(pl.lit(stored).cast(pl.String) + unit)
        return pl.select(start.dt.to_string(form)).to_series()
    return stored != 0 if column.dtype.ext_name() == "arrow.bool8" else stored


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return _zoned(column, column.dtype)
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


def _zoned(column: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """The local time and its offset. A zone that nobody knows gives the same moment in UTC."""
    offset = _OFFSET.search(dtype.time_zone or "")
    if not offset:
        with suppress(pl.exceptions.PanicException, pl.exceptions.PolarsError):
            return column.cast(pl.String)
    in_utc = column.to_physical().cast(pl.Datetime(dtype.time_unit))
    sign, hours, minutes = offset.groups() if offset else ("+", "00", "00")
    local = in_utc.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return local.cast(pl.String) + f"{sign}{hours}:{minutes}"
