"""A dataset's rows: one Parquet file a chunk, holding the cells as they came."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from app.reading.source import as_text

#: How many cells are read back at a time for the profile.
_GROUP_CELLS = 2_000_000


def write_part(chunk: pl.DataFrame, target: Path | io.BytesIO) -> None:
    # Measurements hardly compress, and trying takes three times as long as writing.
    is_mostly_text = 2 * chunk.dtypes.count(pl.String()) >= chunk.width - 1
    chunk.write_parquet(
        target, compression="lz4" if is_mostly_text else "uncompressed", statistics=False
    )


def read_part(part: Path | bytes, keys: Sequence[str]) -> pl.DataFrame:
    return pl.read_parquet(part, columns=list(dict.fromkeys(keys)), glob=False)


def whole_columns(parts: Sequence[Path], rows: int, keys: Sequence[str]) -> Iterator[pl.Series]:
    """Each column from top to bottom, a few at a time, which bounds memory."""
    size = max(1, _GROUP_CELLS // rows, len(keys) // 20)
    for start in range(0, len(keys), size):
        group = keys[start : start + size]
        frames = [read_part(part, group) for part in parts]
        for key in group:
            pieces = [frame[key] for frame in frames]
            is_mixed = len({piece.dtype for piece in pieces}) > 1
            yield pl.concat(map(as_text, pieces) if is_mixed else pieces)
