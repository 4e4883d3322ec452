"""Turns a request's cells into features, by the version's own column types and missing marks."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
from scipy import sparse

from app.reading.cells import CellRule
from app.scoring.columns import places_of
from app.scoring.fast_json.scanner import RowScanner
from models.core.arrays import Array, Integers
from models.core.errors import MAX_LISTED, BadInput, Fault
from models.core.notice import Notice
from models.data.encoder import Encoder, Input
from models.data.table import Features, Table
from models.data.text import Words
from models.data.vocabulary import Texts

#: One column of a request: JSON values, or a tensor of numbers.
Cells = Sequence[Any] | Array

#: Roughly what Python takes over a cell that it reads alone, and over a character of a text that
#: goes beyond ASCII.
_SECONDS_A_CELL, _SECONDS_A_CHARACTER = 2e-6, 5e-7

_PLAIN_NUMBERS = frozenset({int, float, type(None)})
_SHORT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


@dataclass(slots=True)
class EncodedRows:
    """Encoded rows, with each text column that is missing somewhere, and in which rows.

    `notices` say what was skipped or assumed in reading them from a file.
    """

    features: Features
    missing_texts: Sequence[tuple[Input, Integers]] = ()
    notices: Sequence[Notice] = ()


class CellEncoder:
    def __init__(self, encoder: Encoder, reading: dict[str, Any]) -> None:
        self._encoder = encoder
        self._rule = CellRule.of(reading)
        self._missing_numbers = list(self._rule.missing_numbers)
        self.names = [known.name for known in encoder.inputs]
        self.kinds = {known.name: known.kind for known in encoder.inputs}
        self.is_all_numbers = all(known.kind == "number" for known in encoder.inputs)

    def from_table(self, table: Table) -> EncodedRows:
        missing_texts = [
            (known, rows)
            for position, known in enumerate(self._encoder.inputs)
            if known.kind == "text"
            if len(rows := np.flatnonzero(np.isnan(table.values[:, position])))
        ]
        return EncodedRows(self._encoder.encode(table), missing_texts)

    def from_matrix(self, matrix: Array) -> EncodedRows:
        """Encode numbers for a model that takes only numbers."""
        values = np.ascontiguousarray(matrix, np.float64)
        if self._missing_numbers or np.isinf(values).any():
            return self.from_columns(list(values.T), len(values))
        return EncodedRows(Features(self._encoder.columns, np.require(values, requirements="A")))

    def from_plain_json(
        self, body: bytes, start: int, given: list[str] | None = None
    ) -> tuple[EncodedRows, int] | None:
        """Take the scanner's shortcut, if it can. Rows are objects, or lists of `given` columns."""
        if self.scanner is None:
            return None
        if given is None:
            scanned = self.scanner.scan(body, start)
        else:
            scanned = self.scanner.scan_lists(body, start, places_of(self.names, given), len(given))
        return (
            (EncodedRows(Features(self._encoder.columns, scanned[0])), scanned[1])
            if scanned
            else None
        )

    def from_columns(self, columns: Sequence[Cells], rows: int) -> EncodedRows:
        """Encode one column of cells for each input, in order."""
        try:
            return self._encode(columns, rows)
        except (ValueError, TypeError, OverflowError):
            self._refuse(columns)
            raise

    def seconds_to_encode(self, columns: Sequence[Cells]) -> float:
        """An estimate for `from_columns`, which leaves out all that is quick."""
        seconds = 0.0
        for known, cells in zip(self._encoder.inputs, columns, strict=True):
            if known.kind == "text":
                characters = sum(map(len, filterfalse(str.isascii, map(str, cells))))
                seconds += len(cells) * _SECONDS_A_CELL + characters * _SECONDS_A_CHARACTER
            elif known.kind == "number" and not self._are_plain(cells):
                seconds += len(cells) * _SECONDS_A_CELL
        return seconds

    @cached_property
    def scanner(self) -> RowScanner | None:
        inputs = self._encoder.inputs
        # The scanner takes any column that has no levels for a number.
        fits = all(i.kind == "number" or (i.kind == "category" and i.levels) for i in inputs)
        if self._missing_numbers or not fits or not inputs:
            return None
        names = {text: at for at, name in enumerate(self.names) for text in _spellings(name)}
        levels = [
            {text: self._code(known, cell) for cell in _forms(known) for text in _spellings(cell)}
            for known in inputs
        ]
        return RowScanner(names, levels)

    def _encode(self, columns: Sequence[Cells], rows: int) -> EncodedRows:
        encoder = self._encoder
        dense, words, missing_texts = [], [], []
        for known, cells in zip(encoder.inputs, columns, strict=True):
            if known.kind == "number":
                dense.append(self._numbers(cells))
            elif known.kind == "category":
                dense.append(self._codes(known, cells))
            else:
                texts = [self._label(cell) for cell in _listed(cells)]
                words.append(known.vocabulary.count(Texts.of([text or "" for text in texts])))
                if None in texts:
                    missing = np.array([text is None for text in texts])
                    words[-1] = words[-1]._replace(missing=missing[:, None])
                    missing_texts.append((known, np.flatnonzero(missing)))
        values = np.array(dense, np.float64).T.copy() if dense else np.empty((rows, 0))
        if dense and np.isinf(values).any():
            raise ValueError("infinity")
        return EncodedRows(
            Features(encoder.columns, values, encoder.texts, _joined(words)), missing_texts
        )

    def _numbers(self, cells: Cells) -> Cells:
        return cells if self._are_plain(cells) else [self._number(cell) for cell in _listed(cells)]

    def _are_plain(self, cells: Cells) -> bool:
        """Whether NumPy can read these numbers as they are, with None for a missing one."""
        if self._missing_numbers:
            return False
        is_tensor = isinstance(cells, np.ndarray) and cells.dtype != np.bool_
        return is_tensor or _PLAIN_NUMBERS.issuperset(map(type, cells))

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
        return self._rule.label(cell if type(cell) is str else _scalar(cell))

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


def _joined(blocks: list[Words]) -> Words | None:
    if len(blocks) < 2:
        return blocks[0] if blocks else None
    counts = sparse.hstack([block.matrix() for block in blocks], format="csr")
    present = np.zeros((counts.shape[0], 1), np.bool_)
    missing = np.hstack([present if block.missing is None else block.missing for block in blocks])
    return Words.from_matrix(counts, missing)
