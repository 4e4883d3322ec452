"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from app.core.errors import TooLarge
from app.core.memory_cap import growing_at_most
from app.core.settings import Settings
from app.reading.cells import listed, quoted
from app.reading.header import place_header
from app.reading.layout import TOP_ROWS, title_notices
from app.reading.options import ReadOptions
from app.reading.source import (
    SizeLimit,
    Source,
    check_width,
    chunk_of,
    column_of,
    in_batches,
    rows_per_chunk,
    text_bytes,
    unreadable,
)
from models.core.errors import BadInput
from models.core.labels import label_of, loose_index, loose_key
from models.core.notice import Notice

#: The memory that loading a sheet takes for each byte of an ordinary workbook, at most.
_MEMORY_A_BYTE = 8


def read(
    file: IO[bytes],
    options: ReadOptions,
    settings: Settings,
    limit: SizeLimit,
    wanted: Collection[str],
) -> Source:
    try:
        limit.check(size := _inflated_size(file))
        # A text that many cells share is copied into each, and only loading shows how often.
        with growing_at_most(limit.size + _MEMORY_A_BYTE * size):
            book = CalamineWorkbook.from_filelike(file)
            sheet = _only_table(book) if options.sheet is None else _named(book, options.sheet)
    except PasswordError:
        raise BadInput("unreadable_file", "The workbook has a password. Remove it.") from None
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        if "Cell limit" in str(error):
            raise TooLarge(
                "too_large",
                "A sheet spans over 100,000,000 cells. Delete any stray cell far from the table.",
            ) from None
        raise unreadable("a workbook") from None
    check_width(sheet.width, settings)
    limit.check(sheet.width * sheet.height)

    rows = _rows(sheet)
    top = list(islice(rows, TOP_ROWS))
    texts = [["" if cell is None else label_of(cell) for cell in row] for _, row in top]
    placed = place_header(texts, [line for line, _ in top], options.header, wanted)
    if placed is None:
        raise BadInput("empty_file", f"The sheet {quoted(sheet.name)} is empty.")
    first, has_header, about_header = placed
    notices = title_notices(texts[:first], top[first][0]) + about_header
    if options.sheet is None and len(book.sheet_names) > 1:
        message = f"Of the sheets {listed(book.sheet_names)}, {quoted(sheet.name)} was read."
        notices.append(Notice("sheets_skipped", f"{message} Give `sheet` to read another."))
    body = in_batches(chain(top[first + has_header :], rows), rows_per_chunk(sheet.width))
    reading = {"format": "workbook", "sheet": sheet.name, "header": has_header}
    names = texts[first] if has_header else [""] * len(texts[first])
    return Source(names, _chunks(body, limit), reading, notices)


def _inflated_size(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
    file.seek(0)
    return size


def _named(book: CalamineWorkbook, name: str) -> CalamineSheet:
    names = book.sheet_names
    found = name if name in names else loose_index(names).get(loose_key(name))
    if found is None:
        raise BadInput(
            "unknown_sheet", f"There is no sheet {quoted(name)}. Give `sheet` as {listed(names)}."
        )
    return book.get_sheet_by_name(found, load_merged_cells=False)


def _only_table(book: CalamineWorkbook) -> CalamineSheet:
    """A sheet of notes, in one row or one column, does not count beside a table."""
    sheets = [
        _named(book, sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.start is not None]
    tables = [sheet for sheet in filled if sheet.width > 1 and sheet.height > 1] or filled
    if not tables:
        raise BadInput("empty_file", "The workbook is empty.")
    if len(tables) > 1:
        names = listed((sheet.name for sheet in tables), 50)
        raise BadInput(
            "several_sheets",
            f"The sheets {names} all hold data. Name one in the `sheet` parameter.",
        )
    return tables[0]


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    """Each row that is not empty, with its number as the spreadsheet shows it."""
    if sheet.start is None:
        return
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        if row.count(None) < len(row):
            yield line, [cell.value if type(cell) is CellError else cell for cell in row]


def _chunks(
    batches: Iterator[Sequence[tuple[int, list[Any]]]], limit: SizeLimit
) -> Iterator[pl.DataFrame]:
    size = 0
    for numbered in batches:
        lines, rows = zip(*numbered, strict=True)
        chunk = chunk_of(map(column_of, zip(*rows, strict=True)), lines)
        size += sum(map(text_bytes, chunk))
        limit.check(size)
        yield chunk
