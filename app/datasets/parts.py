"""A dataset's rows: one Parquet file a chunk, holding the cells as they came."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from app.reading.source import as_text, in_batches

#: Cells wait in memory for the profile, up to one for each `BYTES_A_HELD_CELL` of a big file,
#: which keeps memory under three times its size. Later parts wait on disk.
HELD_CELLS = 16_000_000
BYTES_A_HELD_CELL = 8


def write_part(chunk: pl.DataFrame) -> bytes:
    # Fractions hardly compress, and trying takes three times as long as writing.
    fractions = sum(isinstance(cell, float) and not cell.is_integer() for cell in chunk.row(-1))
    compresses = 3 * fractions < chunk.width
    content = io.BytesIO()
    chunk.write_parquet(
        content, compression="lz4" if compresses else "uncompressed", statistics=False
    )
    return content.getvalue()


def read_part(part: Path | bytes, keys: Sequence[str]) -> pl.DataFrame:
    return pl.read_parquet(part, columns=list(dict.fromkeys(keys)), glob=False)


class Spool:
    """The chunks of a file that is being read, kept until its columns have been typed."""

    def __init__(self, upload: Path) -> None:
        self.sizes: list[int] = []
        self._folder = upload.parent
        self._held_cells = max(HELD_CELLS, upload.stat().st_size // BYTES_A_HELD_CELL)
        self._parts: list[pl.DataFrame | Path] = []

    def add(self, chunk: pl.DataFrame) -> pl.DataFrame | Path:
        """Returns the chunk if it is held, or else the file of its part."""
        self.sizes.append(len(chunk))
        if sum(self.sizes) * chunk.width <= self._held_cells:
            self._parts.append(chunk)
            return chunk
        path = self._folder / f"{len(self._parts)}.parquet"
        path.write_bytes(write_part(chunk))
        self._parts.append(path)
        return path

    def columns(self, keys: Sequence[str]) -> Iterator[pl.Series]:
        """Each column from top to bottom, a twentieth of them at a time, which bounds memory."""
        for group in in_batches(keys, max(1, len(keys) // 20)):
            frames = [read_part(p, group) if isinstance(p, Path) else p for p in self._parts]
            for key in group:
                pieces = [frame[key] for frame in frames]
                is_mixed = len({piece.dtype for piece in pieces}) > 1
                yield pl.concat(map(as_text, pieces) if is_mixed else pieces)
