"""Turns a request's cells into features, by the version's own column types and missing marks."""

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from app.prediction.scanner import RowScanner
from app.reading.cells import CellRule
from models.arrays import Array, Floats, Integers
from models.encoder import Encoder, Input
from models.errors import MAX_LISTED, BadInput, Fault
from models.table import Features, Table
from models.text import Words, count_words, tokenize

#: One column of a request: JSON values, or a tensor of numbers.
Cells = Sequence[Any] | Array


@dataclass(slots=True)
class Rows:
    """Features cannot tell a missing text from one with no known word, so those are listed."""

    features: Features
    missing_texts: Sequence[tuple[Input, Integers]] = ()


class CellEncoder:
    def __init__(self, encoder: Encoder, reading: dict[str, Any]) -> None:
        self._encoder = encoder
        self._rule = CellRule.of(reading)
        self._missing_numbers = list(self._rule.missing_numbers)
        self.names = [known.name for known in encoder.inputs]
        self.kinds = {known.name: known.kind for known in encoder.inputs}
        self.is_all_numbers = all(known.kind == "number" for known in encoder.inputs)

    def from_table(self, table: Table) -> Rows:
        missing_texts = [
            (known, rows)
            for position, known in enumerate(self._encoder.inputs)
            if known.kind == "text"
            if len(rows := np.flatnonzero(np.isnan(table.values[:, position])))
        ]
        return Rows(self._encoder.encode(table), missing_texts)

    def from_matrix(self, matrix: Array) -> Rows:
        """Encode numbers for a model that takes only numbers."""
        values = np.ascontiguousarray(matrix, np.float64)
        if self._missing_numbers or np.isinf(values).any():
            return self.from_columns(list(values.T), len(values))
        return Rows(Features(self._encoder.columns, np.require(values, requirements="A")))

    def from_plain_json(self, body: bytes, start: int) -> tuple[Rows, int] | None:
        """Take the scanner's shortcut, if the model and these rows allow it."""
        scanned = self.scanner and self.scanner.scan(body, start)
        return (Rows(Features(self._encoder.columns, scanned[0])), scanned[1]) if scanned else None

    def from_columns(self, columns: Sequence[Cells], rows: int) -> Rows:
        """Encode one column of cells for each input, in order."""
        encoder = self._encoder
        values = np.empty((rows, len(encoder.columns)))
        position, words, missing_texts = 0, [], []
        try:
            for known, cells in zip(encoder.inputs, columns, strict=True):
                if known.kind == "text":
                    texts = [self._label(cell) for cell in _listed(cells)]
                    words.append(count_words([tokenize(text or "") for text in texts], known.codes))
                    if None in texts:
                        missing_texts.append((known, np.flatnonzero([t is None for t in texts])))
                else:
                    is_number = known.kind == "number"
                    values[:, position] = (
                        self._numbers(cells) if is_number else self._codes(known, cells)
                    )
                    position += 1
        except (ValueError, TypeError, OverflowError):
            self._refuse(columns)
            raise
        return Rows(Features(encoder.columns, values, encoder.texts, _joined(words)), missing_texts)

    @cached_property
    def scanner(self) -> RowScanner | None:
        inputs = self._encoder.inputs
        levels = [self._spellings(known) if known.kind == "category" else {} for known in inputs]
        # The scanner takes any column that has no spellings for a number.
        is_plain = all(
            bool(found) != (i.kind == "number") for i, found in zip(inputs, levels, strict=True)
        )
        if self._missing_numbers or not is_plain or not inputs:
            return None
        return RowScanner(
            [json.dumps(name, ensure_ascii=False).encode() for name in self.names], levels
        )

    def _spellings(self, known: Input) -> dict[bytes, float]:
        """How JSON writers spell each level, with the code that the full rule gives to that."""
        cells: list[Any] = list(known.levels)
        for level in known.levels:
            with contextlib.suppress(ValueError):
                cells += (
                    [level == "true"] if level in ("true", "false") else [int(level), float(level)]
                )
        return {
            json.dumps(cell, ensure_ascii=escaped).encode(): self._code(known, cell)
            for cell in cells
            if cell not in (math.inf, -math.inf)
            for escaped in (False, True)
        }

    def _numbers(self, cells: Cells) -> Floats | list[float]:
        is_tensor = isinstance(cells, np.ndarray) and cells.dtype != np.bool_
        if not self._missing_numbers and (is_tensor or set(map(type, cells)) <= {int, float}):
            numbers = np.asarray(cells, np.float64)
            if not np.isinf(numbers).any():
                return numbers
        return [self._number(cell) for cell in _listed(cells)]

    def _codes(self, known: Input, cells: Cells) -> list[float]:
        # The type is part of the key because True == 1, and they are different labels.
        keys = [(type(cell), cell) for cell in _listed(cells)]
        codes = {key: self._code(known, key[1]) for key in set(keys)}
        return [codes[key] for key in keys]

    def _code(self, known: Input, cell: Any) -> float:
        label = self._label(cell)
        return math.nan if label is None else known.code(label)

    def _number(self, cell: Any) -> float:
        return self._rule.number(_scalar(cell))

    def _label(self, cell: Any) -> str | None:
        return self._rule.label(_scalar(cell))

    def _refuse(self, columns: Sequence[Cells]) -> None:
        """Go through the cells one by one, to say which are wrong."""
        faults: list[Fault] = []
        for known, cells in zip(self._encoder.inputs, columns, strict=True):
            read: Callable[[Any], Any] = self._number if known.kind == "number" else self._label
            for row, cell in enumerate(_listed(cells)):
                try:
                    read(cell)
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


def _listed(cells: Cells) -> Sequence[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _joined(blocks: list[Words]) -> Words | None:
    if len(blocks) < 2:
        return blocks[0] if blocks else None
    return Words.from_matrix(sparse.hstack([block.matrix() for block in blocks], format="csr"))
