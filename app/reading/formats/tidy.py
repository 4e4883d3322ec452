"""The tidying that every format shares: names, outer spaces, empty rows and a row of totals."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from app.reading import repeats
from app.reading.cells import listed, quoted
from app.reading.layout import is_number
from app.reading.numbers import parse_numbers
from app.reading.source import PLACE, SizeLimit, Source, as_text
from models.core.errors import BadInput
from models.core.labels import normalized
from models.core.notice import Notice

_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|totale):?", re.IGNORECASE)


def tidy(source: Source, limit: SizeLimit) -> Source:
    """Afterwards a missing cell is null, and a column that has no name has the name ``."""
    names = [normalized(name.strip()) for name in source.names]
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        other_way = ", or `header=false` if that line is data" * ("header" in source.reading)
        raise BadInput(
            "repeated_column",
            f"The header has {listed(repeated)} more than once. "
            f"Give each column its own name{other_way}.",
            [{"column": name, "message": "This name is repeated."} for name in repeated],
        )
    return replace(source, names=names, chunks=_chunks(source, limit))


def _chunks(source: Source, limit: SizeLimit) -> Iterator[pl.DataFrame]:
    """Each chunk is held back until the next has come, so that the last row is known."""
    is_laid_out = source.reading["format"] in ("delimited", "workbook")
    is_one_column = len(source.names) == 1
    held, cells = None, 0
    for chunk in source.chunks:
        cells += len(chunk) * len(source.names)
        limit.check(cells)
        # Writers put `""` for a lone missing cell, to tell it from an empty line.
        is_text = chunk.dtypes[0] == pl.String
        is_lone_gap = chunk.to_series().eq_missing("") if is_one_column and is_text else False
        chunk = _stripped(chunk)
        if is_laid_out and all(column.has_nulls() for column in chunk.drop(PLACE)):
            chunk = chunk.filter(pl.any_horizontal(pl.exclude(PLACE).is_not_null()) | is_lone_gap)
        if len(chunk):
            if held is not None:
                yield held
            held = chunk
    if held is not None:
        yield _without_totals(held, source.notices) if is_laid_out and not is_one_column else held


def _stripped(chunk: pl.DataFrame) -> pl.DataFrame:
    strip = pl.col(pl.String).str.strip_chars().replace("", None)

    def as_enum(cells: pl.Series) -> pl.Series:
        texts, positions = repeats.split(cells)
        return repeats.joined([(texts.to_frame().select(strip).to_series(), positions)])

    enums = [as_enum(cells).alias(cells.name) for cells in chunk if repeats.is_repetitive(cells)]
    return chunk.with_columns(enums).with_columns(strip)


def _without_totals(chunk: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    """Drop a last row that holds the word Total and then only numbers, one of them a sum."""
    *cells, line = chunk.row(-1)
    first, *rest = [position for position, cell in enumerate(cells) if cell is not None]
    label, above = str(cells[first]), chunk.head(-1)
    if not _TOTAL.fullmatch(label) or label in as_text(above.to_series(first)):
        return chunk
    are_numbers = all(is_number(str(cells[position])) for position in rest)
    if not (are_numbers and any(_ends_in_total(chunk.to_series(position)) for position in rest)):
        return chunk
    message = f"Line {line} ({quoted(label)}) is a row of totals, and was skipped."
    notices.append(Notice("totals_skipped", message))
    return above


def _ends_in_total(cells: pl.Series) -> bool:
    """The sum of a long column is not in one chunk, so a new high counts too."""
    texts = as_text(cells)
    numbers = parse_numbers(texts, ".").fill_null(parse_numbers(texts, ","))
    if len(numbers) < 2 or numbers[-1] is None:
        return False
    is_highest = numbers.abs().arg_max() == len(numbers) - 1
    return is_highest or (len(numbers) > 2 and math.isclose(numbers.sum(), 2 * numbers[-1]))
