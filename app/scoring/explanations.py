"""Contributions and reasons for scored rows: as arrays for files and tensors, or as JSON."""

import time
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from app.core.json_values import encode_json
from app.scoring.records import Scored
from models.artifact import probe_rows
from models.base.model import Model
from models.base.scorer import Explanation
from models.core.arrays import Floats, Integers
from models.core.dates import spell_date
from models.data.table import Column, Table

#: Rows are explained in blocks of about so many contributions to one class.
EXPLAIN_BLOCK = 2**16
#: A smaller share of a row's contributions is rounding, and no reason.
_LEAST_REASON = 1e-7
_TIMED_SECONDS, _TIMED_ROWS = 0.05, (8, 256)


class Wanted(NamedTuple):
    """Whether to give every contribution, and how many reasons."""

    contributions: bool = False
    reasons: int = 0


class Explained(NamedTuple):
    """Columns are those of `names`. A reason is a place there, or -1 if a row has run out."""

    names: list[str]
    wanted: Wanted
    base: Floats
    contributions: Floats
    reasons: Integers
    reason_contributions: Floats


class Pace(NamedTuple):
    """The seconds that explaining takes for one row, and for each further one."""

    first: float
    further: float


class Explainer:
    """Explains the positive class if there is one, and otherwise each row's predicted class."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.names = [column.name for column in model.encoder.columns + model.encoder.texts]
        positions = {known.name: at for at, known in enumerate(model.encoder.inputs)}
        self._positions = np.array([positions[name] for name in self.names], np.int64)

    def wanted(self, contributions: bool, reasons: int | None) -> Wanted:
        return Wanted(contributions, min(reasons or 0, len(self.names)))

    def measure(self) -> Pace:
        """This also has the scorer build all that it keeps for explanations."""
        model, probes = self._model, probe_rows(self._model.encoder)
        _ = model.scorer.explain(probes, np.zeros(len(probes), np.int64), model.classes).details

        def seconds(rows: int) -> float:
            features, started = probes.take(np.arange(rows) % len(probes)), time.thread_time()
            model.scorer.explain(features, np.zeros(rows, np.int64), model.classes)
            return time.thread_time() - started

        first = max(min(seconds(1), seconds(1)), 1e-6)
        rows = int(np.clip(_TIMED_SECONDS / first, *_TIMED_ROWS))
        return Pace(first, max(min(seconds(rows), seconds(rows)) - first, 0) / (rows - 1))

    def as_arrays(self, scored: Scored, wanted: Wanted) -> Explained | None:
        if not any(wanted):
            return None
        count, width = len(scored.decided), len(self.names) * wanted.contributions
        base, contributions = np.empty(count), np.empty((count, width))
        shape = (count, wanted.reasons)
        reasons, amounts = np.empty(shape, np.int64), np.empty(shape)
        for rows, _, parts in self._blocks(scored):
            base[rows], contributions[rows] = parts.base, parts.contributions[:, :width]
            if wanted.reasons:
                reasons[rows], amounts[rows] = _reasons(parts.contributions, wanted.reasons)
        return Explained(self.names, wanted, base, contributions, reasons, amounts)

    def as_json(self, scored: Scored, table: Table, wanted: Wanted) -> Iterator[bytes]:
        """For each row, an object of the fields that its prediction gains."""
        for rows, explained, parts in self._blocks(scored):
            fields: dict[str, list[Any]] = {}
            if wanted.contributions:
                fields["explanation"] = self._explanations(explained, parts)
            if wanted.reasons:
                fields["reasons"] = self._listed_reasons(table.take(rows), parts, wanted.reasons)
            for row in zip(*fields.values(), strict=True):
                yield encode_json(dict(zip(fields, row, strict=True)))

    def _blocks(self, scored: Scored) -> Iterator[tuple[Integers, Integers, Explanation]]:
        model, count = self._model, len(scored.decided)
        explained = scored.decided if model.positive is None else np.full(count, model.positive)
        step = max(EXPLAIN_BLOCK // (len(self.names) * scored.answers.shape[1]), 1)
        for start in range(0, count, step):
            rows = np.arange(start, min(start + step, count))
            features = scored.features if count <= step else scored.features.take(rows)
            own = explained[rows]
            yield rows, own, model.scorer.explain(features, own, model.classes)

    def _explanations(self, explained: Integers, parts: Explanation) -> list[dict[str, Any]]:
        classes = self._model.classes
        return [
            {
                "class": classes[position] if classes else None,
                "scale": parts.scale,
                "base": base,
                "contributions": dict(zip(self.names, contributions, strict=True)),
                **details,
            }
            for position, base, contributions, details in zip(
                explained.tolist(),
                parts.base.tolist(),
                parts.contributions.tolist(),
                parts.details or repeat({}),
                strict=False,
            )
        ]

    def _listed_reasons(self, table: Table, parts: Explanation, count: int) -> list[Any]:
        reasons, amounts = _reasons(parts.contributions, count)
        positions = self._positions[reasons]
        cells = table.values[np.arange(len(table))[:, None], positions]
        rows = zip(*(each.tolist() for each in (reasons, positions, cells, amounts)), strict=True)
        return [
            [
                {
                    "column": self.names[reason],
                    "value": _spelt(table.columns[position], cell),
                    "contribution": amount,
                }
                for reason, position, cell, amount in zip(*row, strict=True)
                if reason >= 0
            ]
            for row in rows
        ]


def _reasons(contributions: Floats, count: int) -> tuple[Integers, Floats]:
    """Each row's largest positive contributions and their columns, filled up with 0 and -1.

    >>> [each.tolist() for each in _reasons(np.array([[1.0, -5, 2]]), 3)]
    [[[2, 0, -1]], [[2.0, 1.0, 0.0]]]
    """
    columns = (-contributions).argsort(axis=1, kind="stable")[:, :count]
    amounts = contributions[np.arange(len(columns))[:, None], columns]
    pushes = amounts > _LEAST_REASON * abs(contributions).sum(axis=1, keepdims=True)
    return np.where(pushes, columns, -1), np.where(pushes, amounts, 0)


def _spelt(column: Column, cell: float) -> float | str | None:
    if cell != cell:
        return None
    if column.kind == "number":
        return spell_date(cell) if column.is_date else cell
    return column.levels[int(cell)] if cell >= 0 else None
