"""A stored result: a tar file of Parquet blocks, which threads can write side by side."""

import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from app.batches.frames import block_rows, with_plain_text

_PIECE_BYTES = 2**20


def write_block(frame: pl.DataFrame, first_row: int, folder: Path) -> None:
    path = folder / f"{first_row:015d}.parquet"
    frame.write_parquet(path, compression="snappy", statistics=False)


def pack(folder: Path, archive: BinaryIO) -> list[str]:
    """Move the folder's blocks into the archive, and return the names of their columns."""
    blocks = sorted(folder.iterdir())
    with blocks[0].open("rb") as first:
        columns = list(pl.read_parquet_schema(first))
    with tarfile.TarFile(fileobj=archive, mode="w", copybufsize=_PIECE_BYTES) as tar:
        for block in blocks:
            tar.add(block, block.name)
            block.unlink()
    archive.seek(0)
    return columns


def read_blocks(archive: BinaryIO) -> Iterator[pl.DataFrame]:
    return map(pl.read_parquet, _contents(archive))


def as_one_parquet(archive: BinaryIO, columns: int) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="oddsmith-batch-") as name:
        blocks, joined = [], Path(name, "joined")
        for position, content in enumerate(_contents(archive)):
            blocks.append(Path(name, str(position)))
            blocks[-1].write_bytes(content)
        table = with_plain_text(pl.scan_parquet(blocks, glob=False))
        table.sink_parquet(joined, compression="snappy", row_group_size=block_rows(columns))
        file = joined.open("rb")
    with file:
        yield from iter(partial(file.read, _PIECE_BYTES), b"")


def _contents(archive: BinaryIO) -> Iterator[bytes]:
    """Each block in order. The archive is then closed."""
    with archive, tarfile.TarFile(fileobj=archive) as tar:
        for block in filter(None, map(tar.extractfile, tar)):
            yield block.read()
