"""Whether the first row of a table names its columns, or is a row like the others."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from app.reading.cells import listed, parse_number
from app.reading.dates import cell_readings
from app.reading.layout import Row, find_header
from app.reading.names import with_invented_names
from models.core.labels import USUAL_MARKS, loose_key, normalized
from models.core.notice import Notice

#: What one cell shows: from surely a name, to likely a value.
_NAME, _UNLIKE, _NOTHING, _LIKE = -1000, -1, 0, 1
_ROWS_COMPARED = 3
#: So many rows that show nothing either way leave the header in doubt.
_ROWS_FOR_DOUBT = 5
_COLUMNS_COMPARED = 200
_PROSE_WORDS = 4


def place_header(
    rows: Sequence[Row],
    lines: Sequence[int],
    asked: bool | None,
    wanted: Collection[str],
    sentences: Collection[int] = (),
) -> tuple[int, bool, list[Notice]] | None:
    """The position of the table's first row, whether it is a header, and what to say of that.

    `lines` are the rows' places in the file, `asked` is the caller's `header`, and `wanted` are a
    model's columns. None if every row is empty.
    """
    top = find_header(rows, sentences)
    if top is None:
        return None
    filled = [position for position, row in enumerate(rows) if "".join(row).strip()]
    if asked is False:
        return filled[0], False, []
    names = {loose_key(normalized(name)) for name in wanted}
    if asked or not names.isdisjoint(loose_key(normalized(cell)) for cell in rows[top]):
        return top, True, []
    if all(_is_numbers(rows[position]) for position in filled if position <= top):
        top = filled[0]  # Numbers with gaps are no title.
    below = [rows[position] for position in filled if position > top]
    signs = _signs(rows[top], below)
    invented = with_invented_names([""] * len(rows[top]))
    if names and names.issubset(invented) and all(rows[top]) and _NAME not in signs:
        return top, False, []
    # A survey's questions are sentences too, so one counts only if nothing speaks against it.
    has_prose = _NAME not in signs and _continues_prose(rows[top], below)
    is_alike = sum(signs) > 0 or (has_prose and _UNLIKE not in signs)
    is_data = (is_alike or _is_unsorted_numbers(rows[top])) and not _is_a_scale(rows[top])
    is_blind = not any(signs) and len(below) >= _ROWS_FOR_DOUBT
    line = f"Line {lines[top]} ({listed(rows[top], 3)})"
    if is_data:
        message = (
            f"{line} looks like the rows below it, so it was read as data, and the columns are "
            "called column_1, column_2 and so on. If it is the header, give `header=true`."
        )
    elif _NAME not in signs and (_LIKE in signs or has_prose or is_blind or _is_numbers(rows[top])):
        message = f"{line} was read as the header. If it is data, give `header=false`."
    else:
        return top, True, []
    return top, not is_data, [Notice("header_looks_like_data", message)]


def _signs(row: Row, below: Sequence[Row]) -> list[int]:
    others = [other for other in below if other != row] if _may_repeat(row, below) else below
    columns = range(len(row))
    if len(columns) > _COLUMNS_COMPARED:
        columns = columns[:: -(len(columns) // _COLUMNS_COMPARED)]
    signs = []
    for at in columns:
        column = [other[at].strip() for other in others if at < len(other)]
        signs.append(_sign(row[at].strip(), column))
        if signs[-1] == _NAME:
            break
    return signs


def _may_repeat(row: Row, below: Sequence[Row]) -> bool:
    """Files joined end to end repeat their header: never twice running, nor a cell at a time."""
    is_copy = [True, *(other == row for other in below)]
    shares_a_cell = any(
        cell and cell == own
        for other in below
        if other != row
        for cell, own in zip(other[:_COLUMNS_COMPARED], row, strict=False)
    )
    return _is_words(row) and not shares_a_cell and not any(map(all, pairwise(is_copy)))


def _sign(cell: str, column: Sequence[str]) -> int:
    values = [value for value in column if value and value not in USUAL_MARKS]
    if not cell or cell in USUAL_MARKS or not values:
        return _NOTHING
    for read in (_number, _moment):
        if read(values[0]) is not None and _is_mostly(known := list(map(read, values))):
            return _measured_sign(read(cell), [value for value in known if value is not None])
    if cell in values:
        return _LIKE
    if len(values) >= _ROWS_COMPARED and 2 * len(set(values)) <= len(values):
        return _UNLIKE
    return _UNLIKE if _is_prose(values) and len(cell.split()) == 1 else _NOTHING


def _is_prose(cells: Sequence[str]) -> bool:
    return sum(len(cell.split()) for cell in cells) >= _PROSE_WORDS * len(cells) > 0


def _continues_prose(row: Row, below: Sequence[Row]) -> bool:
    """Whether a cell is a sentence above sentences, and not a question that they answer."""
    return any(
        _is_prose([cell])
        and not cell.rstrip().endswith(("?", ":"))
        and _is_prose([other[at] for other in below if at < len(other)])
        for at, cell in enumerate(row[:_COLUMNS_COMPARED])
    )


def _is_mostly(known: Sequence[float | None]) -> bool:
    return 10 * known.count(None) <= len(known)


def _measured_sign(cell: float | None, values: Sequence[float]) -> int:
    """Years and wavelengths are names too, but are seldom near the values under them."""
    if cell is None:
        return _NAME
    low, high = min(values), max(values)
    margin = max(high - low, 1) if len(values) >= _ROWS_COMPARED else max(abs(low), abs(high), 1)
    return _LIKE if low - margin <= cell <= high + margin else _UNLIKE


def _is_a_scale(row: Row) -> bool:
    """Whether its numbers count in even steps, as years or pandas' 0, 1, 2 do."""
    numbers = [number for number in map(_number, row) if number is not None]
    steps = {round(later - earlier, 9) for earlier, later in pairwise(numbers)}
    is_a_pair = steps == {1} and (list(row) == ["0", "1"] or 1900 < numbers[0] < 2100)
    return is_a_pair or (len(numbers) > 2 and len(steps) == 1 and 0 not in steps)


def _is_numbers(row: Row) -> bool:
    return all(_number(cell) is not None for cell in row if cell.strip())


def _is_unsorted_numbers(row: Row) -> bool:
    """Numbers that name columns come in order."""
    numbers = [number for number in map(_number, row) if number is not None]
    return _is_numbers(row) and sorted(numbers) not in (numbers, numbers[::-1])


def _is_words(row: Row) -> bool:
    return all(_number(cell) is None for cell in row)


def _number(text: str) -> float | None:
    number = parse_number(text, ".")
    return parse_number(text, ",") if number is None else number


def _moment(text: str) -> float | None:
    return next(iter(cell_readings(text)), None)
