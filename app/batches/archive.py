"""A stored result: a tar file of blocks, which threads can write and read side by side.

A block is an Arrow stream, or a Parquet file.
"""

import io
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import polars as pl
from nanoarrow import ArrayStream
from nanoarrow.ipc import StreamWriter

from app.core.scratch import ScratchFolder
from app.core.settings import MIB
from app.scoring.file_formats import Format
from app.scoring.frames import block_rows, with_plain_text, write_frame
from app.scoring.text_writer import TEXT_ENDS, text_pieces
from models.core.threads import map_ahead

END = bytes(2 * tarfile.BLOCKSIZE)
#: The text of this many is a few megabytes, which is memory that the next can reuse.
_TEXT_CELLS = 2**18


def write_block(frame: pl.DataFrame, first_row: int) -> bytes:
    """A member of the archive, which is these one after another and then `END`."""
    content = io.BytesIO()
    # Text compresses well, and probabilities hardly do.
    has_text = pl.String in frame.dtypes
    frame.write_ipc_stream(content, compression="lz4" if has_text else "uncompressed")
    member = tarfile.TarInfo(f"{first_row:015d}.arrows")
    member.size = content.tell()
    return b"".join([member.tobuf(), content.getbuffer(), bytes(-member.size % tarfile.BLOCKSIZE)])


def as_text(archive: BinaryIO, format: Format) -> Iterator[bytes]:
    def convert(numbered: tuple[int, pl.DataFrame]) -> list[bytes]:
        position, rows = numbered
        return text_pieces(rows, format, is_first=position == 0)

    slices = (
        rows
        for block in _blocks(archive)
        for rows in block.iter_slices(_TEXT_CELLS // block.width + 1)
    )
    for pieces in map_ahead(convert, enumerate(slices)):
        yield from pieces
    yield TEXT_ENDS[format]


def as_one_arrow(archive: BinaryIO) -> Iterator[bytes]:
    written = io.BytesIO()
    with StreamWriter.from_writable(written) as writer:
        for block in _blocks(archive):
            writer.write_stream(ArrayStream.from_readable(write_frame(block, "arrow")))
            yield written.getvalue()
            written.seek(0)
            written.truncate()
    yield written.getvalue()


def as_one_parquet(archive: BinaryIO, columns: int) -> Iterator[bytes]:
    with ScratchFolder() as folder:
        paths, joined = [], folder / "joined"
        for position, block in enumerate(_blocks(archive)):
            paths.append(folder / str(position))
            with_plain_text(block).write_ipc(paths[-1], compression="lz4")
        table = pl.scan_ipc(paths, glob=False)
        table.sink_parquet(joined, compression="snappy", row_group_size=block_rows(columns))
        file = joined.open("rb")
    with file:
        yield from iter(partial(file.read, MIB), b"")


def _blocks(archive: BinaryIO) -> Iterator[pl.DataFrame]:
    """Each block in order. The archive is then closed."""
    with archive, tarfile.TarFile(fileobj=archive) as tar:
        for member in tar:
            read = pl.read_parquet if member.name.endswith(".parquet") else pl.read_ipc_stream
            archive.seek(member.offset_data)
            yield read(archive.read(member.size))
