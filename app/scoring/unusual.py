"""Finds cells unlike any in training: they get an answer, and a warning or a strict refusal."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.reading.cells import listed
from models.core.arrays import Floats, Integers, Mask
from models.core.errors import MAX_LISTED, BadInput, Fault
from models.core.jit import kernel, reads, writes
from models.data.encoder import Encoder, Input
from models.data.table import Features, Table

UNKNOWN_CATEGORY = "unknown_category"
UNEXPECTED_MISSING = "unexpected_missing"
OUT_OF_RANGE = "out_of_range"
_LEVELS_NAMED = 3


@dataclass(frozen=True)
class UnusualCells:
    """`levels` are the first few unknown ones, as they were sent."""

    code: str
    column: Input
    rows: Integers
    levels: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        name = self.column.name
        if self.code == UNKNOWN_CATEGORY:
            which = f": {listed(self.levels)}" if self.levels else ""
            return f"'{name}' holds a category that training never saw{which}."
        if self.code == UNEXPECTED_MISSING:
            return f"'{name}' is missing, which it never was in training."
        # The range's ends are two people's values, which a key that only predicts must not see.
        return f"'{name}' is far outside its training range."

    def to_json(self) -> dict[str, Any]:
        column = self.column.name
        return {"code": self.code, "message": self.message, "column": column, "rows": self.rows}


class Inspector:
    def __init__(self, encoder: Encoder) -> None:
        self._dense = [known for known in encoder.inputs if known.kind != "text"]
        self._texts = [known for known in encoder.inputs if known.kind == "text"]
        self._bounds = (
            np.array([_usual_range(known) for known in self._dense]).reshape(-1, 2).T.copy()
        )
        self._had_missing = np.array([known.had_missing for known in self._dense], np.bool_)

    def inspect(self, features: Features) -> list[UnusualCells]:
        values = features.values
        findings = []
        if _any_unusual.compiled(values, self._bounds, self._had_missing):
            outside = (values < self._bounds[0]) | (values > self._bounds[1])
            for known, found in self._by_column(outside):
                code = UNKNOWN_CATEGORY if known.kind == "category" else OUT_OF_RANGE
                findings.append(UnusualCells(code, known, found))
            for known, found in self._by_column(np.isnan(values) & ~self._had_missing):
                findings.append(UnusualCells(UNEXPECTED_MISSING, known, found))
        missing = features.words and features.words.missing
        if missing is not None and np.count_nonzero(missing):
            for known, cells in zip(self._texts, missing.T, strict=True):
                if cells.any() and not known.had_missing:
                    findings.append(UnusualCells(UNEXPECTED_MISSING, known, np.flatnonzero(cells)))
        return findings

    def _by_column(self, marked: Mask) -> list[tuple[Input, Integers]]:
        columns = np.flatnonzero(marked.any(axis=0))
        return [(self._dense[column], np.flatnonzero(marked[:, column])) for column in columns]


def naming_levels(findings: list[UnusualCells], table: Table) -> list[UnusualCells]:
    """Gives each unknown category its values, from the table as it was before encoding."""
    positions = {column.name: position for position, column in enumerate(table.columns)}

    def named(finding: UnusualCells) -> UnusualCells:
        position = positions[finding.column.name]
        levels, codes = table.columns[position].levels, table.values[finding.rows, position]
        sent = dict.fromkeys(levels[int(code)] for code in codes[:MAX_LISTED] if code >= 0)
        return replace(finding, levels=tuple(sent)[:_LEVELS_NAMED])

    return [named(finding) if finding.code == UNKNOWN_CATEGORY else finding for finding in findings]


def refuse(findings: list[UnusualCells], first_row: int = 0) -> BadInput:
    faults = [
        Fault(row=first_row + row, column=finding.column.name, message=finding.message)
        for finding in findings[:MAX_LISTED]
        for row in finding.rows[:MAX_LISTED].tolist()
    ]
    faults.sort(key=lambda fault: fault["row"])
    detail = f"Row {faults[0]['row']}: {faults[0]['message']} Mend it, or turn `strict` off."
    return BadInput("unusual_values", detail, faults)


def _usual_range(known: Input) -> tuple[float, float]:
    """A number is far out when it lies beyond the training range by more than that range.

    A date cannot be too late, since time goes on.
    """
    if known.kind == "category":
        return 0, np.inf
    if not known.low <= known.high:
        return -np.inf, np.inf
    margin = known.high - known.low or max(abs(known.high), 1)
    return known.low - margin, np.inf if known.kind == "date" else known.high + margin


@kernel((reads(np.float64, 2), writes(np.float64, 2), writes(np.bool_)), serving=True)
def _any_unusual(values: Floats, bounds: Floats, had_missing: Mask) -> bool:
    lows, highs, found = bounds[0], bounds[1], False
    for row in range(len(values)):
        for column in range(values.shape[1]):  # With no branch, this vectorizes.
            value = values[row, column]
            found |= (value < lows[column]) | (value > highs[column])
            found |= (value != value) & ~had_missing[column]
    return found
