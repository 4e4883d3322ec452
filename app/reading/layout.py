"""Finds the table in the first rows of a text file or a sheet: its delimiter and its header."""

import csv
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from app.reading.cells import parse_number, quoted
from models.core.labels import USUAL_MARKS
from models.core.notice import Notice

#: A tie goes to the earlier, since commas and spaces also turn up inside cells.
DELIMITERS = "\t;|, "
#: How many rows are looked at.
TOP_ROWS = 100
_LONGEST_LINE = 2**20
_MOST_GROUP_ROWS = 3
_CELLS_COMPARED = 20

Row = Sequence[str]

csv.field_size_limit(2**31 - 1)


def split_lines(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    """A `csv.reader`. Where spaces are the delimiter, a run of them counts once."""
    if delimiter == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that gives the most rows the same number of cells."""
    lines = [line[:_LONGEST_LINE] for line in lines[:TOP_ROWS] if line.strip()]
    fits = {delimiter: _fit(lines, delimiter) for delimiter in DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    if fits[best]:
        return best
    # One column, in which a comma may be a decimal mark or part of a sentence.
    return "\t" if any("," in line for line in lines[1:] if line[0] != '"') else ","


def _fit(lines: Sequence[str], delimiter: str) -> float:
    rows = list(split_lines(lines, delimiter))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    header, *body = [row for row in rows if len(row) > 1]
    if delimiter == " " and any(mark in "".join(header) for mark in DELIMITERS[:-1]):
        return 0
    if delimiter == " " and not (len(rows[0]) > 1 and len(header) in (width, width - 1)):
        table = rows[-count:]
        is_whole = all(len(row) == width for row in table)
        is_under_title = is_whole and _is_words_over_numbers(table[0], table[1:2])
        return count / len(rows) if is_under_title else 0
    if len(rows[0]) == 1:
        # Either a title above the table, or the header of a single column.
        under_header = len(rows) - rows.index(header) - 1
        if 2 * len(body) < under_header:  # Only some of the cells hold this mark.
            return 0
        is_ragged = count <= len(body) * 0.8 or not body
        has_numbers = any(is_number(cell) for row in body for cell in row)
        if all(map(is_number, header)) or (not has_numbers and (is_ragged or ", " in lines[-1])):
            return 0
    return (count + (len(header) == width - 1) / 2) / len(rows)


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def find_header(rows: Sequence[Row], sentences: Container[int] = ()) -> int | None:
    """The position of the row that names the columns, or None if all are empty.

    Above it may be titles, which fill few of the table's columns, and rows with gaps that
    stand over a row of words, such as the names of column groups. `sentences` are the rows
    that have a space after each comma.
    """
    filled = {
        position: columns
        for position, row in enumerate(rows[:TOP_ROWS])
        if (columns := {column for column, cell in enumerate(row) if cell.strip()})
    }
    if not filled:
        return None
    used = set().union(*islice(filled.values(), len(filled) // 2, None))
    header = _header_over(used, rows, filled, sentences)
    if shape := _shape_of_skipped_data(header, rows, filled):
        # The columns that only some rows fill led too far down.
        alike = [position for position, columns in filled.items() if columns >= shape]
        return _past_wide_titles(rows, alike, sentences) if len(shape) > 1 else alike[0]
    return header


def _shape_of_skipped_data(
    header: int, rows: Sequence[Row], filled: Mapping[int, set[int]]
) -> set[int] | None:
    """The columns that rows of data fill, if any such row would be skipped as a title."""
    above = Counter(frozenset(columns) for at, columns in filled.items() if at < header)
    if not above:
        return None
    below = Counter(frozenset(columns) for at, columns in filled.items() if at > header)
    words = [(at, cell) for at, cell in enumerate(rows[header]) if cell.strip()]
    others = [rows[at] for at in filled if rows[at] != rows[header]]
    recurs = any(
        not is_number(cell) and sum(row[at : at + 1] == [cell] for row in others) > 1
        for at, cell in words[:_CELLS_COMPARED]
    )
    for shape, count in above.most_common():
        is_usual = 4 * below[shape] >= max(below.total(), 1)
        is_a_run = count > 2 and (recurs or not below) and shape < filled[header]
        if (is_usual and (count > 2 or len(shape) > 1)) or is_a_run:
            return set(shape)
    return None


def _header_over(
    used: set[int], rows: Sequence[Row], filled: Mapping[int, set[int]], sentences: Container[int]
) -> int:
    unnamed_index = {min(used)}
    wide = [
        position
        for position, columns in filled.items()
        if 2 * len(columns) > len(used) or used - columns == unnamed_index
    ] or list(filled)
    for place, position in enumerate(wide):
        if used - filled[position] <= unnamed_index:
            below = [rows[later] for later in wide[place + 1 : place + 4]]
            is_header = place <= _MOST_GROUP_ROWS and _is_words_over_numbers(rows[position], below)
            header = position if is_header else wide[0]
            return _past_wide_titles(rows, wide[wide.index(header) :], sentences)
    return wide[0]


def _past_wide_titles(rows: Sequence[Row], wide: Sequence[int], sentences: Container[int]) -> int:
    """Of these rows, the first is the header unless it is written as no header is.

    A title that fills the table's width is a sentence with commas, or a label such as `Date:` and
    its value, or it stands above an empty line. A header must follow, or these prove nothing.
    """
    for place in range(1, len(wide) - 1):
        title, row, *below = wide[place - 1 : place + 6]
        is_sentence = title in sentences and below[-1] not in sentences
        is_label = rows[title][0].rstrip().endswith(":")
        is_apart = place == 1 and not "".join(rows[row - 1]).strip() and below[0] == row + 1
        if not (is_sentence or is_label or is_apart):
            break
        if _names_numbers(rows[row], [rows[later] for later in below]):
            return row
    return wide[0]


def _names_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a different word over each column, and some of those hold only numbers."""
    names = [cell.strip() for cell in row]
    are_words = all(any(map(str.isalpha, name)) and not is_number(name) for name in names)
    if not are_words or len(set(names) - USUAL_MARKS) < len(names):
        return False
    columns = zip(*below, strict=False)
    return any(all(map(is_number, filter(str.strip, c))) and "".join(c).strip() for c in columns)


def _is_words_over_numbers(row: Row, below: Sequence[Row]) -> bool:
    return not any(map(is_number, row)) and any(is_number(c) for cells in below for c in cells)


def title_notices(above: Sequence[Row], header_line: int) -> list[Notice]:
    titles = [cell.strip() for row in above for cell in row if cell.strip()]
    if not titles:
        return []
    skipped = f"What is above it was skipped: {quoted(titles[0])}."
    return [Notice("title_skipped", f"The table starts on line {header_line}. {skipped}")]
