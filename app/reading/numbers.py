"""`cells.parse_number` for a whole column, and what a column shows about its decimal mark."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from app.reading.cells import EITHER_WAY, Mark, parse_number

#: Lets through all that can be a number, and few sentences.
NUMBER_LIKE = r"^\D{0,6}\d[^\p{L}]*(?:[eE][-+]?\d+)?\D{0,6}$"
_CLEAR = {m: re.compile(rf"[{m}](?:[0-9]{{1,2}}|[0-9]{{4,}})$|^-?0[{m}]") for m in ".,"}


def plain_numbers(texts: pl.Series, decimal: Mark) -> pl.Series:
    """The numbers that are written with no separator, currency or percent sign. Quick."""
    if decimal == ",":
        texts = texts.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    numbers = texts.cast(pl.Float64, strict=False)
    return numbers if are_finite(numbers) else numbers.set(~numbers.is_finite(), None)


def are_finite(numbers: pl.Series) -> bool:
    """A finite sum is the quick proof."""
    return math.isfinite(numbers.sum()) or numbers.is_finite().all()


def parse_numbers(texts: pl.Series, decimal: Mark) -> pl.Series:
    """Null where a text is not a number with this decimal mark."""
    numbers = plain_numbers(texts, decimal)
    if numbers.null_count() == texts.null_count():
        return numbers
    rest = texts.filter(numbers.is_null() & texts.str.contains(NUMBER_LIKE)).unique()
    return fill_from(numbers, texts, rest, [parse_number(text, decimal) for text in rest])


def fill_from(
    numbers: pl.Series, texts: pl.Series, known: pl.Series, values: list[float | None]
) -> pl.Series:
    """Fill the gaps in `numbers` wherever the cell's text is one of `known`."""
    if known.is_empty():
        return numbers
    found = pl.Series(values, dtype=pl.Float64)
    return numbers.fill_null(texts.replace_strict(known, found, default=None))


@dataclass(frozen=True)
class Punctuation:
    """`decimal` is the mark that the numbers prove. `doubtful` is one that reads both ways."""

    decimal: Mark | None = None
    doubtful: str | None = None
    has_commas: bool = False

    @classmethod
    def of(cls, texts: pl.Series) -> "Punctuation":
        marked = texts.filter(texts.str.contains("[0-9][.,]|[.,][0-9]"))
        if marked.is_empty():
            return cls()
        is_doubtful = marked.str.contains(rf"^[^0-9.,]*{EITHER_WAY}[^0-9.,]*$")
        clear = marked.filter(~is_doubtful)
        has_commas = marked.str.contains(",", literal=True).any()
        points = clear.str.contains(_shows(".", ",")).sum()
        commas = clear.str.contains(_shows(",", ".")).sum()
        if points or commas:
            return cls("." if points >= commas else ",", None, has_commas)
        return cls(None, marked.filter(is_doubtful).first(), has_commas)  # type: ignore[arg-type]

    @classmethod
    def of_plain(cls, texts: pl.Series, decimal: Mark) -> "Punctuation":
        """The same for texts that `plain_numbers` reads, where the first few nearly always tell."""
        if shows_early(texts, decimal):
            return cls(decimal, has_commas=decimal == ",")
        return cls.of(texts) if texts.str.contains(decimal, literal=True).any() else cls()


def shows_early(texts: pl.Series, decimal: Mark) -> bool:
    """Whether one of the first cells uses this mark in a way that cannot be for thousands."""
    return any(text and _CLEAR[decimal].search(text) for text in texts.head(20).to_list())


def _shows(decimal: str, thousands: str) -> str:
    """One decimal mark after any separators, or two thousands separators."""
    fraction = rf"[^{decimal}]*[{decimal}][0-9]*(?:[eE][-+]?[0-9]+)?"
    groups = rf"[^0-9]*[0-9]{{1,3}}(?:[{thousands}][0-9]{{2,3}})+[{thousands}][0-9]{{3}}"
    return rf"^(?:{fraction}|{groups})[^0-9.,]*$"


def agreed_decimal(marks: Iterable[Mark | None]) -> Mark | None:
    """The mark that every column which proves one has in common."""
    proven = {mark for mark in marks if mark}
    return proven.pop() if len(proven) == 1 else None
