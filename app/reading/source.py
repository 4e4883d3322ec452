"""What every format is turned into: names, and chunks of cells that are not yet typed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeVar

import polars as pl

from app.core.errors import TooLarge
from app.core.settings import Settings
from app.reading.cells import EITHER_WAY
from models.core.errors import BadInput
from models.core.notice import Notice

T = TypeVar("T")

#: The column of a chunk that says where each row was in the file.
PLACE = "place"
#: Whole numbers from here on do not all fit a float.
EXACT_WHOLE = 2**53

Unit = Literal["line", "row"]
Declared = Literal["category", "words"]


@dataclass
class Source:
    """A chunk has `PLACE`, and a column for each name, keyed by `key(position)`.

    A column is text, or Float64 where the file holds nothing but numbers; this may differ from
    chunk to chunk. Once tidied, text may be an enum. `notices` and `reading` grow as the chunks
    are read. `declared` holds the type that the file itself gives a column of text, by its key:
    `category`, or `words` where that may also be prose.
    """

    names: list[str]
    chunks: Iterator[pl.DataFrame]
    reading: dict[str, Any]
    notices: list[Notice] = field(default_factory=list)
    declared: Mapping[str, Declared] = field(default_factory=dict)

    @property
    def unit(self) -> Unit:
        return unit_of(self.reading)


def unit_of(reading: Mapping[str, Any]) -> Unit:
    """What `PLACE` counts: lines from 1, as an editor does, or rows from 0."""
    return "line" if reading["format"] in ("delimited", "workbook", "arff") else "row"


def key(position: int) -> str:
    """Users' names stay out of frames, where Polars would read `*` or `^a$` as a pattern."""
    return str(position)


def chunk_of(columns: Iterable[pl.Series], places: Sequence[int] | pl.Series) -> pl.DataFrame:
    keyed = [column.alias(key(position)) for position, column in enumerate(columns)]
    return pl.DataFrame([*keyed, pl.Series(PLACE, places, pl.Int64)])


def rows_per_chunk(width: int) -> int:
    return max(500, min(250_000, 1_000_000 // max(width, 1)))


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def column_of(values: Sequence[Any]) -> pl.Series:
    """Cells that JSON or a workbook has typed, with None for a missing one."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    numbers = [value if _is_exact_number(value) else None for value in values]
    column = pl.Series(numbers, dtype=pl.Float64)
    if column.null_count() == values.count(None):
        return column
    texts = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return as_text(column).zip_with(column.is_not_null(), texts)


def _is_exact_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < EXACT_WHOLE)


def as_text(cells: pl.Series) -> pl.Series:
    """Spell numbers so that no decimal mark can change them: 1.234 becomes `1.2340`."""
    if cells.dtype != pl.Float64:
        return cells.cast(pl.String)
    texts = cells.cast(pl.String).str.strip_suffix(".0")
    return texts.str.replace(rf"^(-?{EITHER_WAY})$", "${1}0")


def text_bytes(cells: pl.Series) -> int:
    """The size of a column's texts once each cell has a copy of its own. 0 for other types."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return 0
    cells = cells.alias("")  # Polars would take a name such as `^a$` for a pattern.
    texts = cells.str if cells.dtype == pl.String else cells.cat
    return int(texts.len_bytes().cast(pl.UInt64).sum())


def check_width(width: int, settings: Settings) -> None:
    if width > settings.max_columns:
        raise BadInput(
            "too_many_columns",
            f"The table has {width:,} columns, and the limit is {settings.max_columns:,}. "
            "Remove some, or raise ODDSMITH_MAX_COLUMNS.",
        )


@dataclass(frozen=True)
class SizeLimit:
    """How far a file may inflate, and the setting that says so."""

    size: int
    setting: str

    @classmethod
    def of(cls, settings: Settings, name: str) -> "SizeLimit":
        return cls(int(getattr(settings, name)), f"ODDSMITH_{name.upper()}")

    def check(self, size: float) -> None:
        if size > self.size:
            raise TooLarge(
                "too_large",
                f"The file inflates past the limit of {self.size:,} bytes. "
                f"Send fewer rows, or raise {self.setting}.",
            )


class LeftOut:
    """Counts the cells that rows leave out, which cost a file nothing and a table 8 bytes each."""

    def __init__(self, limit: SizeLimit) -> None:
        self._limit, self._cells = limit, 0

    def add(self, cells: int) -> None:
        self._cells += cells
        if self._cells > (most := self._limit.size // 8):
            raise TooLarge(
                "too_large",
                f"The rows leave out over {most:,} cells (an eighth of {self._limit.setting}). "
                "Remove the columns that are not used, or send fewer rows.",
            )


def bad_line(code: str, line: int, fault: str, advice: str = "Mend that line.") -> BadInput:
    message = f"Line {line} {fault}."
    return BadInput(code, f"{message} {advice}", [{"line": line, "message": message}])


def unreadable(kind: str) -> BadInput:
    return BadInput(
        "unreadable_file",
        f"The file starts like {kind}, but is damaged or cut off. Export it again.",
    )
