"""Delimited text: what stands above the rows."""

import re
from collections.abc import Collection, Sequence
from itertools import islice
from statistics import mode
from typing import IO

from app.core.settings import MIB, Settings
from app.reading.formats.blocks import Body
from app.reading.header import place_header
from app.reading.layout import TOP_ROWS, find_delimiter, split_lines, title_notices
from app.reading.options import ReadOptions
from app.reading.source import LeftOut, SizeLimit, Source, check_width
from models.core.errors import BadInput
from models.core.threads import read_ahead

_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;]*\n?')


def read(
    file: IO[str],
    options: ReadOptions,
    settings: Settings,
    limit: SizeLimit | None = None,
    wanted: Collection[str] = (),
) -> Source:
    """`wanted` are the columns of the model that the file is for, if any."""
    top = _top_lines(file)
    lines = list(top)
    declared = _SEP_LINE.fullmatch(lines[0])
    if declared:
        lines[0] = "\n"
    lines = _without_comments(lines)
    delimiter = options.delimiter or (declared[1] if declared else find_delimiter(lines))
    for line in lines:
        if len(line) > MIB and '"' not in line:
            check_width(line.count(delimiter) + 1, settings)
    reader = split_lines(lines, delimiter)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    sentences = [at for at, end in enumerate(ends) if _is_sentence(lines[end - 1], delimiter)]
    starts = [end + 1 for end in (0, *ends)]
    placed = place_header(rows, starts, options.header, wanted, sentences)
    if placed is None:
        raise BadInput("empty_file", f"The file has no header in its first {TOP_ROWS} lines.")
    first, has_header, notices = placed
    if has_header:
        # An unquoted comma in each row, as in `1,5` or `Smith, Jo`, also makes one cell too many.
        is_doubtful = delimiter == "," and not all(
            line.startswith('"') for line in lines[ends[first] - 1 : ends[first] + 1]
        )
        below = rows[first + 1 : first + TOP_ROWS // 2]
        names = [""] * (not is_doubtful and _has_row_names(rows[first], below)) + rows[first]
    else:
        names = [""] * max(len(rows[first]), mode(len(row) for row in rows[first:] if row))
    check_width(len(names), settings)

    above = top[bool(declared) : starts[first] - 1]
    titles = title_notices([[line] for line in above if line.strip(",;|\t \n")], starts[first])
    reading = {"format": "delimited", "delimiter": delimiter, "header": has_header}
    source = Source(names, iter(()), reading, titles + notices)
    skipped = starts[first + has_header] - 1
    left_out = LeftOut(limit or SizeLimit.of(settings, "max_upload_bytes"))
    body = Body(file, top[skipped:], source, skipped, options.decimal != ",", left_out)
    source.chunks = read_ahead(body.chunks())
    return source


def _top_lines(file: IO[str]) -> list[str]:
    lines, size = [], 0
    for line in islice(file, TOP_ROWS):
        lines.append(line)
        size += len(line.encode())
        if size > MIB and len(lines) > 4:
            break
    return lines


def _without_comments(lines: Sequence[str]) -> list[str]:
    """Blank the `# ...` lines at the top, unless the last is a header, as NumPy writes it."""
    count = next((n for n, line in enumerate(lines) if not line.startswith("# ")), 0)
    delimiter = find_delimiter(lines[count:]) if count else ""
    if count and 0 < lines[count - 1].count(delimiter) == lines[count].count(delimiter):
        count -= 1
    return ["\n"] * count + list(lines[count:])


def _is_sentence(line: str, delimiter: str) -> bool:
    return delimiter == "," and 0 < line.count(", ") == line.count(",")


def _has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R's `write.table` names every column but the first."""
    rows = [row for row in rows if row]
    return (
        len({row[0] for row in rows}) == len(rows) > 2
        and all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
    )
