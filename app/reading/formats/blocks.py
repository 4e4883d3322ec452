"""The rows of delimited text, a block at a time.

Polars reads each block that is regular. The `csv` module reads the rest, since it knows the
line of a ragged row and takes a quote in the middle of a cell for what it is.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import IO

import numpy as np
import polars as pl

from app.core.settings import MIB
from app.reading.cells import quoted
from app.reading.formats.number_columns import SAMPLE_ROWS, Shortcuts
from app.reading.layout import split_lines
from app.reading.numbers import are_finite
from app.reading.source import PLACE, LeftOut, Source, bad_line, chunk_of, key, rows_per_chunk
from models.core.errors import MAX_LISTED
from models.core.notice import Notice
from models.core.threads import cut

BLOCK_BYTES = 8 * MIB
#: A block of a very wide file must still hold some hundreds of rows.
BLOCK_BYTES_A_COLUMN = 4096
#: So many are decoded and encoded within the processor's cache, at a third of the cost.
_LETTERS_AT_ONCE = 2**18
_LINES_IN_QUOTES = 1000
_CELLS_HELD = 1_000_000
#: How many lines may be read again after stray quotes, for each line of the file.
_REREADS = 20
#: Polars would take these for a BOM, or for the start of compressed data.
_SPECIAL_STARTS = (b"\xef\xbb\xbf", b"\x1f\x8b", b"x\x01", b"x^", b"x\xda", b"x\x9c")


class Body:
    """The rows below the header: the lines in `ahead`, then the file. `line` counts those read."""

    def __init__(
        self,
        file: IO[str],
        ahead: Iterable[str],
        source: Source,
        line: int,
        allows_points: bool,
        left_out: LeftOut,
    ) -> None:
        self.file = file
        self.ahead = deque(ahead)
        self.row_lines: list[str] = []
        self.source = source
        self.delimiter: str = source.reading["delimiter"]
        self.width = len(source.names)
        self.line = line
        self.allows_points = allows_points
        self.shortcuts: Shortcuts | None = None
        self.short_lines: list[int] = []
        self.left_out = left_out
        self.reread = 0
        self.is_cut = False
        self.ends_line = True

    def chunks(self) -> Iterator[pl.DataFrame]:
        while block := self._next_block():
            chunk = self._read_regular(block)
            if chunk is None:
                self.ahead.extend(io.StringIO(block.decode()))
                yield from self._read_irregular()
            else:
                yield chunk
        self._judge_short_rows()

    def _next_block(self) -> bytes:
        """Whole lines, ending outside any quotes if the quotes are in order."""
        size = max(BLOCK_BYTES, self.width * BLOCK_BYTES_A_COLUMN)
        texts = (self.file.read(len(letters)) for letters in cut(range(size), _LETTERS_AT_ONCE))
        pieces = ["".join(self.ahead).encode(), *map(str.encode, texts)]
        pieces.append(self.file.readline().encode())
        self.ahead.clear()
        quotes = sum(_count(piece, '"') for piece in pieces if b'"' in piece)
        most = len(pieces) + _LINES_IN_QUOTES
        while quotes % 2 and pieces[-1] and len(pieces) < most:
            pieces.append(self.file.readline().encode())
            quotes += pieces[-1].count(b'"')
        return b"".join(pieces)

    def _read_regular(self, block: bytes) -> pl.DataFrame | None:
        """None unless every row is whole and every quote is in its place."""
        if self.delimiter == " " or block.startswith(_SPECIAL_STARTS):
            return None
        if b'"' in block and not self._is_well_quoted(block):
            return None
        blank_lines = 0
        if block.endswith(b"\n\n"):
            rows = block.rstrip(b"\n")
            block, blank_lines = rows, block[len(rows) :].count(b"\n") - 1
        line_ends = _count(block, "\n") - block.endswith(b"\n")
        # Whole rows cannot be this short, and Polars would pad each one to the full width.
        if line_ends * self.width > len(block):
            return None
        try:
            frame = self._parse(block)
        except pl.exceptions.PolarsError:
            return None
        if frame[:, -1].has_nulls() and not self._has_every_cell(block, frame):
            return None
        spans = pl.repeat(1, len(frame), dtype=pl.Int64, eager=True)
        if line_ends >= len(frame):
            spans += _count_inside(frame, "\n")
        places = spans.cum_sum() - spans + self.line + 1
        self.line += int(spans.sum()) + blank_lines
        self.is_cut = False
        return frame.with_columns(places.alias(PLACE))

    def _is_well_quoted(self, block: bytes) -> bool:
        end = rf"\x{ord(self.delimiter):02x}\n"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{end}]*)'
        return pl.Series([block.decode()]).str.contains(rf"\A(?:{cell}[{end}])*{cell}\z").item()

    def _has_every_cell(self, block: bytes, frame: pl.DataFrame) -> bool:
        inside = _count_inside(frame, self.delimiter).sum() if b'"' in block else 0
        return _count(block, self.delimiter) - inside == len(frame) * (self.width - 1)

    def _parse(self, block: bytes) -> pl.DataFrame:
        if self.shortcuts is None:
            sample = block[: block.rfind(b"\n", 0, SAMPLE_ROWS * self.width * 24) + 1]
            texts = self._csv(block if sample.count(b'"') % 2 else sample)
            # As floats, a lone column's `""` could not be told from an empty line.
            self.shortcuts = Shortcuts.of(texts, self.allows_points and self.width > 1)
        shortcuts = self.shortcuts
        if shortcuts.measurements:
            with suppress(pl.exceptions.ComputeError):
                frame = self._csv(block, shortcuts.measurements)
                if all(are_finite(frame[column]) for column in shortcuts.measurements):
                    self.source.reading["decimal"] = "."
                    return shortcuts.with_counts(frame)
            self.shortcuts = None
        return shortcuts.with_counts(self._csv(block))

    def _csv(self, block: bytes, floats: Container[str] = ()) -> pl.DataFrame:
        schema = {k: pl.Float64 if k in floats else pl.String for k in map(key, range(self.width))}
        return pl.read_csv(
            block, has_header=False, separator=self.delimiter, schema=schema, raise_if_empty=False
        )

    def _read_irregular(self) -> Iterator[pl.DataFrame]:
        """Read the rows that start in `ahead`."""
        rows, places, cells = [], [], 0
        for line, row in self._rows():
            is_lone_gap = self.width == 1 and self.row_lines[0].strip() == '""'
            if is_lone_gap or "".join(row).strip():
                self.is_cut = len(row) < self.width
                self.ends_line = self.row_lines[-1].endswith("\n")
                rows.append(row if len(row) == self.width else self._fit(row, line))
                places.append(line)
                cells += len(row)
            # Short rows are counted well ahead of being filled out.
            if cells >= _CELLS_HELD and len(rows) % rows_per_chunk(self.width) == 0:
                yield from _text_chunks(rows, places, self.width)
                rows, places, cells = [], [], 0
        yield from _text_chunks(rows, places, self.width)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = split_lines(self._lines(), self.delimiter, strict=True)
        while self.ahead:
            line = self.line + 1
            self.row_lines.clear()
            try:
                row = next(reader)
            except csv.Error:
                row = self._misquoted_row(line)
                reader = split_lines(self._lines(), self.delimiter, strict=True)
            yield line, row

    def _lines(self) -> Iterator[str]:
        while text := self.ahead.popleft() if self.ahead else self.file.readline():
            self.line += 1
            self.row_lines.append(text)
            yield text

    def _misquoted_row(self, line: int) -> list[str]:
        """Read one line again, in which quotes are padded with spaces or are part of the text."""
        text, *ran_on = self.row_lines
        self.ahead.extendleft(reversed(ran_on))
        self.line, self.row_lines = line, [text]
        self.reread += len(ran_on)
        advice = 'Close the quote, and write one inside a cell as "".'
        if self.reread > _REREADS * (line + len(ran_on)):
            raise bad_line("ragged_row", line, "has a quote out of place", advice)
        with suppress(csv.Error):
            unpadded = re.sub(rf'" +(?={re.escape(self.delimiter)}|$)', '"', text)
            return next(split_lines([unpadded], self.delimiter, strict=True))
        row = text.split(self.delimiter)
        # Programs that write tabs often quote nothing, whatever the text holds.
        is_closed = not ran_on and text.count('"') % 2 == 0
        if len(row) == self.width and (is_closed or self.delimiter == "\t"):
            return row
        if not (is_closed or self.ahead or self.file.read(1)):
            raise bad_line("cut_off", line, "ends inside quotes", "Send the whole file.")
        raise bad_line("ragged_row", line, "has a quote out of place", advice)

    def _fit(self, row: list[str], line: int) -> list[str]:
        if "".join(row[self.width :]).strip():
            raise bad_line(
                "ragged_row",
                line,
                f"has {len(row)} cells, but the header has {self.width}",
                f"Put quotes around a cell that holds {quoted(self.delimiter)}, "
                "or give the right `delimiter`.",
            )
        if len(row) < self.width:
            self.short_lines.append(line)
            self.left_out.add(self.width - len(row))
        return row[: self.width]

    def _judge_short_rows(self) -> None:
        """Some programs leave out a row's last empty cells; a lone short last row is a cut."""
        if not self.short_lines:
            return
        if self.is_cut and (len(self.short_lines) == 1 or not self.ends_line):
            raise bad_line(
                "cut_off",
                self.short_lines[-1],
                f"is the last, and has fewer cells than the header's {self.width}",
                "If the file was cut off, send all of it; if that line is a note, remove it.",
            )
        lines = ", ".join(map(str, self.short_lines[:MAX_LISTED]))
        message = (
            f"{len(self.short_lines):,} rows have fewer cells than the header (line {lines}). "
            "Their last columns were read as missing."
        )
        self.source.notices.append(Notice("short_rows", message))


def _count(content: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def _count_inside(frame: pl.DataFrame, character: str) -> pl.Series:
    counts = [c.str.count_matches(character, literal=True) for c in frame if c.dtype == pl.String]
    return pl.DataFrame([*counts, pl.zeros(len(frame), pl.Int64, eager=True)]).sum_horizontal()


def _text_chunks(
    rows: Sequence[Sequence[str]], places: Sequence[int], width: int
) -> Iterator[pl.DataFrame]:
    size = rows_per_chunk(width)
    for start in range(0, len(rows), size):
        cells = zip_longest(*rows[start : start + size], fillvalue="")
        columns = [pl.Series(column, dtype=pl.String) for column in cells]
        # The columns that no row reaches share their memory.
        absent = [pl.Series(dtype=pl.Float64).clear(len(columns[0]))] * (width - len(columns))
        yield chunk_of(columns + absent, places[start : start + size])
