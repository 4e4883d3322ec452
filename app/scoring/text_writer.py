"""A result's rows as CSV or JSON, a block at a time."""

import io
from typing import Any

import polars as pl

from app.scoring.file_formats import Format

#: What follows the last block.
TEXT_ENDS = {"csv": b"", "json": b"]"}

_STARTS_AS_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def text_pieces(frame: pl.DataFrame, format: Format, *, is_first: bool) -> list[bytes]:
    if format == "json":
        return [(b"[" if is_first else b",") + frame.write_json()[1:-1].encode()]
    header = _csv(pl.DataFrame([frame.columns], orient="row")) if is_first else []
    return header + _csv(frame)


def _csv(frame: pl.DataFrame) -> list[bytes]:
    file = _Pieces()
    pl.DataFrame(map(_inert, frame)).write_csv(file, include_header=False)
    return file.written


class _Pieces(io.BytesIO):
    """Keeps each write apart: growing one buffer adds a third to the time that CSV takes."""

    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, piece: Any) -> int:
        self.written.append(bytes(piece))
        return len(piece)


def _inert(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype not in (pl.String, pl.Enum):
        return column
    texts = column.dtype.categories if isinstance(column.dtype, pl.Enum) else column
    is_risky = texts.str.contains(_STARTS_AS_FORMULA)
    if not is_risky.any():
        return column
    risky = texts.filter(is_risky).unique()
    risky = risky.filter(~risky.str.contains(_SIGNED_NUMBER))
    return column.cast(pl.String).replace(risky, "'" + risky) if len(risky) else column
