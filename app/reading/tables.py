"""From chunks of cells to a `Table` of given kinds, by the rule that JSON requests follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from app.reading import repeats
from app.reading.cells import CellRule, Mark, quoted
from app.reading.dates import TELLING_DATES, date_readings
from app.reading.numbers import fill_from, plain_numbers
from app.reading.source import PLACE, Unit, as_text
from models.core.arrays import Floats
from models.core.errors import MAX_LISTED, BadInput
from models.core.labels import USUAL_MARKS, sort_labels
from models.data.table import Column, Kind, Table

#: Matches every tidied text that `cells.spell` would change, and few others.
_RESPELT = r"^-?[0-9]+\.0+$|^(?:True|TRUE|False|FALSE)$|[^ -~]"


@dataclass(frozen=True)
class Wanted:
    """A column to read: `key` is its name in the chunks."""

    name: str
    kind: Kind
    key: str
    rule: CellRule


def rule_for(
    own: Mapping[str, Any],
    trained: Mapping[str, Any] | None,
    decimal: Mark | None,
    name: str = "",
    distinct: int = 0,
) -> CellRule:
    """The rule for a column of a table read as `own`, given how the model's was read.

    Missing marks are the model's, with any that the caller named for this table. The decimal
    mark is the one that this table proves; the model's applies only to a table of its own style.
    The order of a date's parts is the model's, or else this table's. A year at the wrong end
    would raise no error, so there the table's own comes first, if it has enough `distinct` dates.
    """
    rule = CellRule.of(own if trained is None else trained, name)
    named = frozenset(own.get("missing", ())) - (set() if own.get("marks_named") else USUAL_MARKS)
    orders = [each for each in (rule.order, CellRule.of(own, name).order) if each]
    is_own_first = "year_first" in orders and distinct >= TELLING_DATES
    order = orders[-1 if is_own_first else 0] if orders else None
    rule = replace(rule, missing=rule.missing | named, order=order)
    if decimal is not None:
        return replace(rule, decimal=decimal, knows_comma=True)
    delimiter = own.get("delimiter")
    if trained is not None and delimiter not in (None, trained.get("delimiter")):
        return replace(rule, decimal=".", knows_comma=False)
    return rule


def spell_all(texts: pl.Series, rule: CellRule) -> pl.Series:
    """`rule.label` of each tidied text."""
    places = (
        texts.str.contains(_RESPELT) | texts.is_in([*rule.missing, *rule.spellings])
    ).arg_true()
    if places.is_empty():
        return texts
    labels = pl.Series([rule.label(text) for text in texts.gather(places)], dtype=pl.String)
    return texts.clone().scatter(places, labels)


def read_labels(cells: pl.Series, rule: CellRule) -> tuple[list[str | None], Any]:
    """Each distinct cell's label, the last being None, and each cell's position among them."""
    if cells.dtype != pl.Float64:
        texts, codes = repeats.split(cells)
        positions = codes.cast(pl.UInt32).fill_null(len(texts)).to_numpy()
        # An enum may hold the text of a row that was dropped.
        is_used = np.bincount(positions, minlength=len(texts) + 1)
        labels = zip([*spell_all(texts, rule), None], is_used, strict=True)
        return [label if used else None for label, used in labels], positions
    # A null becomes NaN, which sorts last.
    numbers = cells.drop_nulls().unique().sort()
    return [*map(rule.label, numbers), None], np.searchsorted(numbers.to_numpy(), cells.to_numpy())


def read_numbers(chunk: pl.DataFrame, column: Wanted, unit: Unit) -> pl.Series:
    """Null or NaN for a missing cell."""
    cells, rule = chunk[column.key], column.rule
    numbers = cells
    if cells.dtype != pl.Float64:
        cells = as_text(cells)
        numbers = plain_numbers(cells, rule.decimal)
    if numbers.null_count() > cells.null_count():
        rest = cells.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True)
        values: list[float | None] = []
        errors: dict[str, str] = {}
        for text in rest:
            try:
                values.append(rule.number(text))
            except ValueError as error:
                errors[text] = str(error)
                if len(errors) == MAX_LISTED:
                    break
        if errors:
            raise _bad_cells(chunk, column, errors, unit)
        numbers = fill_from(numbers, cells, rest, values)
    if rule.missing_numbers:
        numbers = numbers.set(numbers.is_in(rule.missing_numbers), None)
    return numbers


def read_dates(chunk: pl.DataFrame, column: Wanted, unit: Unit) -> Floats:
    """`rule.date` of each cell. If the rule has no order, the cells together may prove one."""
    labels, positions = read_labels(chunk[column.key], column.rule)
    texts = pl.Series(column.key, labels, pl.String)
    given = (~texts.is_in(USUAL_MARKS)).arg_true()
    seconds = np.full(len(labels), np.nan)
    readings = date_readings(texts.gather(given), column.rule.order, column.rule.first_year)
    if len(readings) == 1:
        seconds[given.to_numpy()] = readings[0].to_numpy() // 1
        return seconds.take(positions)
    errors: dict[str, str] = {}
    for at in given:
        try:
            seconds[at] = column.rule.date(labels[at])
        except ValueError as error:
            errors[texts[at]] = str(error)
            if len(errors) == MAX_LISTED:
                break
    if errors:
        raise _bad_cells(chunk.with_columns(texts.gather(positions)), column, errors, unit)
    return seconds.take(positions)


def _bad_cells(chunk: pl.DataFrame, column: Wanted, errors: dict[str, str], unit: Unit) -> BadInput:
    bad = chunk.select(column.key, PLACE).filter(as_text(chunk[column.key]).is_in(list(errors)))
    faults: list[Any] = [
        {unit: place, "column": column.name, "message": errors[text]}
        for text, place in bad.head(MAX_LISTED).iter_rows()
    ]
    where = f"{unit.capitalize()} {faults[0][unit]}, column {quoted(column.name)}"
    return BadInput("invalid_value", f"{where}: {faults[0]['message']}", faults)


class TableBuilder:
    """Fills the matrix a chunk at a time, so that memory holds little else."""

    def __init__(self, rows: int, wanted: Sequence[Wanted], unit: Unit) -> None:
        self.values = np.empty((rows, len(wanted)))
        self._wanted, self._unit = wanted, unit
        self._seen: list[dict[str, int]] = [{} for _ in wanted]

    def read(self, chunk: pl.DataFrame, start: int, positions: Sequence[int]) -> None:
        """Fill these columns of `values`, from the row `start` on."""
        block = np.empty((len(positions), len(chunk)))
        for cells, position in zip(block, positions, strict=True):
            column = self._wanted[position]
            if column.kind == "number":
                cells[:] = read_numbers(chunk, column, self._unit).to_numpy()
            elif column.kind == "date":
                cells[:] = read_dates(chunk, column, self._unit)
            else:
                cells[:] = _codes(chunk[column.key], column.rule, self._seen[position])
        targets = slice(None) if len(positions) == len(self._wanted) else positions
        self.values[start : start + len(chunk), targets] = block.T

    def finish(self) -> Table:
        columns = [
            Column.of(column.name, column.kind, _sort_levels(cells, codes) if codes else ())
            for column, cells, codes in zip(self._wanted, self.values.T, self._seen, strict=True)
        ]
        return Table(tuple(columns), self.values)


def _codes(cells: pl.Series, rule: CellRule, codes: dict[str, int]) -> Floats:
    """Number the labels in the order that they are first met."""
    labels, positions = read_labels(cells, rule)
    known = [np.nan if label is None else codes.setdefault(label, len(codes)) for label in labels]
    return np.array(known, np.float64)[positions]


def _sort_levels(cells: Floats, codes: dict[str, int]) -> tuple[str, ...]:
    """Renumber the cells in place."""
    levels = sort_labels(codes)
    ranks = np.full(len(levels) + 1, np.nan)
    ranks[[codes[level] for level in levels]] = np.arange(len(levels))
    cells[:] = ranks[np.fmin(cells, len(levels)).astype(np.intp)]
    return levels
