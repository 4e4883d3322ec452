"""Reads a request's cells as a table, by the version's own column types and missing marks."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from app.reading.cells import CellRule
from app.reading.dates import iso_seconds
from app.reading.names import find_name
from app.scoring.columns import places_of
from app.scoring.fast_json.scanner import RowScanner, Scanned
from models.core.arrays import Array, Floats
from models.core.errors import MAX_LISTED, BadInput, Fault
from models.data.encoder import Encoder, Input
from models.data.table import Column, RequestTexts, Table

#: One column of a request: JSON values, or a tensor of numbers.
Cells = Sequence[Any] | Array

#: Roughly what Python takes over a cell that it reads alone, and over a character of a text that
#: goes beyond ASCII.
_SECONDS_A_CELL, _SECONDS_A_CHARACTER = 2e-6, 5e-7
#: And over a date that is not in the form of ISO 8601.
_SECONDS_A_DATE = 1e-5

_PLAIN_NUMBERS = frozenset({int, float, type(None)})
_SHORT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


class CellReader:
    def __init__(self, encoder: Encoder, reading: dict[str, Any]) -> None:
        self._encoder = encoder
        shared, particular = CellRule.of(reading), reading.get("columns", {})
        self._rules = {
            known.name: CellRule.of(reading, known.name) if known.name in particular else shared
            for known in encoder.inputs
        }
        self._missing_numbers = list(shared.missing_numbers)
        self._number_columns = {c.name: c for c in encoder.columns if c.kind == "number"}
        self.names = [known.name for known in encoder.inputs]
        self._input_called = cache(partial(find_name, names=self.names))
        self.kinds = {known.name: known.kind for known in encoder.inputs}
        self.is_all_numbers = all(known.kind == "number" for known in encoder.inputs)

    def from_matrix(self, matrix: Array) -> Table:
        """Read numbers for a model that takes only numbers."""
        values = np.ascontiguousarray(matrix, np.float64)
        if self._missing_numbers or np.isinf(values).any():
            return self.from_columns(list(values.T))
        return Table(self._encoder.columns, np.require(values, requirements="A"))

    def scan(
        self, body: bytes, start: int, given: list[str] | None = None, id_column: str | None = None
    ) -> Scanned | None:
        """The rows, if the scanner can find them. They are objects, or lists of `given`."""
        if self.scanner is None:
            return None
        if given is None:
            id_input = self._input_called(id_column) if id_column else None
            return self.scanner.scan(body, start, id_column, id_input)
        id_place = find_name(id_column, given) if id_column else None
        places = places_of(self.names, given)
        return self.scanner.scan_lists(body, start, places, len(given), id_place)

    def from_scanned(self, values: Floats, unread: Mapping[int, Cells]) -> Table | None:
        """Fill in the columns that the scanner left. None leaves a bad cell to `from_columns`."""
        if not unread:
            return Table(self._encoder.columns, values)
        columns = self._scanned_columns.copy()
        try:
            for at, cells in unread.items():
                columns[at], values[:, at] = self._read_column(self._encoder.inputs[at], cells)
        except (ValueError, TypeError, OverflowError):
            return None
        return Table(tuple(columns), values)

    def from_columns(self, columns: Sequence[Cells]) -> Table:
        """Read one column of cells for each input, in order."""
        try:
            return self._read(columns)
        except (ValueError, TypeError, OverflowError):
            self._refuse(columns)
            raise

    def seconds_to_read(self, columns: Sequence[Cells], places: Iterable[int] = ()) -> float:
        """An estimate, less all that is quick, for every input's cells or those at `places`."""
        seconds, inputs = 0.0, self._encoder.inputs
        for known, cells in zip([inputs[at] for at in places] or inputs, columns, strict=True):
            if known.kind == "text":
                characters = sum(map(len, filterfalse(str.isascii, map(str, cells))))
                seconds += len(cells) * _SECONDS_A_CELL + characters * _SECONDS_A_CHARACTER
            elif known.kind == "date" and len(cells):
                is_quick = iso_seconds(str(cells[0])) is not None
                seconds += len(cells) * (_SECONDS_A_CELL if is_quick else _SECONDS_A_DATE)
            elif known.kind == "number" and not self._are_plain(cells):
                seconds += len(cells) * _SECONDS_A_CELL
        return seconds

    @cached_property
    def scanner(self) -> RowScanner | None:
        inputs = self._encoder.inputs
        if self._missing_numbers or not inputs:
            return None
        names = {text: at for at, name in enumerate(self.names) for text in _spellings(name)}
        levels = [self._scanned_levels(known) for known in inputs]
        return RowScanner(names, levels) if any(each is not None for each in levels) else None

    def _scanned_levels(self, known: Input) -> dict[bytes, float] | None:
        """None leaves a column unread. Among pooled levels, most requests hold an unknown one."""
        if known.kind != "number" and (
            known.kind != "category" or known.pooled or not known.levels
        ):
            return None
        return {
            text: self._code(known, cell) for cell in _forms(known) for text in _spellings(cell)
        }

    @cached_property
    def _scanned_columns(self) -> list[Column]:
        return [Column.of(known.name, known.kind, known.levels) for known in self._encoder.inputs]

    def _read(self, columns: Sequence[Cells]) -> Table:
        read = list(map(self._read_column, self._encoder.inputs, columns))
        described, cells = [column for column, _ in read], [values for _, values in read]
        matrix = np.array(cells, np.float64).T.copy()
        if self._number_columns and np.isinf(matrix).any():
            raise ValueError("infinity")
        return Table(self._encoder.columns if self.is_all_numbers else tuple(described), matrix)

    def _read_column(self, known: Input, cells: Cells) -> tuple[Column, Cells]:
        if known.kind == "category":
            return self._categories(known, _listed(cells))
        if known.kind == "text":
            return self._texts(known.name, _listed(cells))
        read = self._numbers if known.kind == "number" else self._dates
        return self._number_columns[known.name], read(known.name, cells)

    def _dates(self, name: str, cells: Cells) -> Cells:
        read = self._rules[name].date
        return [read(cell if type(cell) is str else _scalar(cell)) for cell in _listed(cells)]

    def _numbers(self, name: str, cells: Cells) -> Cells:
        return cells if self._are_plain(cells) else [self._number(name, c) for c in _listed(cells)]

    def _are_plain(self, cells: Cells) -> bool:
        """Whether NumPy can read these numbers as they are, with None for a missing one."""
        if self._missing_numbers:
            return False
        is_tensor = isinstance(cells, np.ndarray) and cells.dtype != np.bool_
        return is_tensor or _PLAIN_NUMBERS.issuperset(map(type, cells))

    def _texts(self, name: str, cells: Sequence[Any]) -> tuple[Column, Cells]:
        texts = [self._label(name, cell) for cell in cells]
        places = [math.nan if text is None else row for row, text in enumerate(texts)]
        return RequestTexts(name, "text", tuple(text or "" for text in texts)), places

    def _categories(self, known: Input, cells: Sequence[Any]) -> tuple[Column, Cells]:
        # The type is part of the key because True == 1, and they are different labels.
        keys = [(type(cell), cell) for cell in cells]
        places: dict[Any, float] = dict.fromkeys(keys, math.nan)
        levels: list[str] = []
        name, exact = known.name, known.codes
        for key in places:
            label = key[1] if key[1] in exact else self._label(name, key[1])
            if label is not None:
                places[key] = len(levels)
                levels.append(label)
        return Column(name, "category", tuple(levels)), [places[key] for key in keys]

    def _code(self, known: Input, cell: Any) -> float:
        label = self._label(known.name, cell)
        return math.nan if label is None else known.code(label)

    def _number(self, name: str, cell: Any) -> float:
        return self._rules[name].number(_scalar(cell))

    def _date(self, name: str, cell: Any) -> float:
        return self._rules[name].date(_scalar(cell))

    def _label(self, name: str, cell: Any) -> str | None:
        return self._rules[name].label(cell if type(cell) is str else _scalar(cell))

    def _refuse(self, columns: Sequence[Cells]) -> None:
        """Go through the cells one by one, to say which are wrong."""
        faults: list[Fault] = []
        for known, cells in zip(self._encoder.inputs, columns, strict=True):
            read = {"number": self._number, "date": self._date}.get(known.kind, self._label)
            for row, cell in enumerate(_listed(cells)):
                try:
                    read(known.name, cell)
                except ValueError as error:
                    faults.append(Fault(row=row, column=known.name, message=str(error)))
                    if len(faults) == MAX_LISTED:
                        raise _bad_cells(faults) from None
        if faults:
            raise _bad_cells(faults) from None


def _bad_cells(faults: list[Fault]) -> BadInput:
    faults.sort(key=lambda fault: fault["row"])
    first = faults[0]
    detail = f"Row {first['row']}, column '{first['column']}': {first['message']}"
    return BadInput("invalid_value", detail, faults)


def _scalar(cell: Any) -> Any:
    if isinstance(cell, dict | list):
        raise ValueError("Expected a single value, got a list or an object. Flatten the row.")
    if isinstance(cell, float) and not math.isfinite(cell):
        if math.isnan(cell):
            return None
        raise ValueError("Expected a finite value, got infinity. Send null for a missing one.")
    return cell


def _forms(known: Input) -> Iterator[Any]:
    """The JSON values that are likely to be sent for a category's levels."""
    yield from known.levels
    yield from (level == "true" for level in known.levels if level in ("true", "false"))
    for level in known.levels:
        if _SHORT_NUMBER.fullmatch(level):
            yield from (float(level), json.loads(level))


def _spellings(value: Any) -> set[bytes]:
    return {json.dumps(value, ensure_ascii=escaped).encode() for escaped in (False, True)}


def _listed(cells: Cells) -> Sequence[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells
