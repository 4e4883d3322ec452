"""Delimited text: what stands above the rows."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import IO

from app.reading.blocks import Body, decode
from app.reading.layout import TOP_ROWS, find_delimiter, find_header, split_lines, title_notices
from app.reading.options import ReadOptions
from app.reading.source import Source, check_width
from app.settings import MIB, Settings
from models.errors import BadInput

_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;]*\n?')


def read(file: IO[bytes], options: ReadOptions, settings: Settings) -> Source:
    """`file` holds UTF-8."""
    start = file.tell()
    lines = _top_lines(file)
    declared = _SEP_LINE.fullmatch(lines[0])
    if declared:
        lines[0] = "\n"
    lines = _without_comments([line.replace("\r", " ") for line in lines])
    delimiter = options.delimiter or (declared[1] if declared else find_delimiter(lines))
    for line in lines:
        if len(line) > MIB and '"' not in line:
            check_width(line.count(delimiter) + 1, settings)
    reader = split_lines(lines, delimiter)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    header = find_header(rows)
    if header is None:
        raise BadInput("empty_file", f"The file has no header in its first {TOP_ROWS} lines.")
    names = [""] * _has_row_names(rows[header], rows[header + 1 : header + TOP_ROWS // 2])
    names += rows[header]
    check_width(len(names), settings)

    file.seek(start)
    above = [[decode(file.readline())] for _ in range(ends[header])]
    header_line = ends[header - 1] + 1 if header else 1
    titles = [row for row in above[bool(declared) : header_line - 1] if row[0].strip(",;|\t \n")]
    notices = title_notices(titles, header_line)
    source = Source(names, iter(()), {"format": "delimited", "delimiter": delimiter}, notices)
    source.chunks = Body(file, source, ends[header], options.decimal != ",").chunks()
    return source


def _top_lines(file: IO[bytes]) -> list[str]:
    end = file.tell() + MIB
    lines = []
    for line in islice(file, TOP_ROWS):
        lines.append(decode(line))
        if file.tell() > end and len(lines) > 4:
            break
    return lines


def _without_comments(lines: Sequence[str]) -> list[str]:
    """Blank the `# ...` lines at the top, unless the last is a header, as NumPy writes it."""
    count = next((n for n, line in enumerate(lines) if not line.startswith("# ")), 0)
    delimiter = find_delimiter(lines[count:]) if count else ""
    if count and 0 < lines[count - 1].count(delimiter) == lines[count].count(delimiter):
        count -= 1
    return ["\n"] * count + list(lines[count:])


def _has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R's `write.table` names every column but the first."""
    rows = [row for row in rows if row]
    return (
        len({row[0] for row in rows}) == len(rows) > 2
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
    )
