"""A row to try a model with. It is made column by column, so it is nobody's record."""

from typing import Any

import numpy as np

from models.core.dates import spell_date
from models.data.table import Table

_SAMPLE_ROWS = 1_000
_WORDS = 5


def typical_row(table: Table) -> dict[str, Any]:
    """Each column's median, commonest level or commonest words."""
    sample = table.take(np.arange(0, len(table), max(1, len(table) // _SAMPLE_ROWS)))
    cells = {}
    for position, column in enumerate(table.columns):
        is_empty = np.isnan(sample.values[:, position]).all()
        cells[column.name] = _typical(table if is_empty else sample, position)
    return cells


def _typical(table: Table, position: int) -> float | str | None:
    column, cells = table.columns[position], table.values[:, position]
    cells = cells[~np.isnan(cells)]
    if not len(cells):
        return None
    if column.kind == "number":
        median = float(np.sort(cells)[len(cells) // 2])
        if column.is_date:
            return spell_date(median)
        return int(median) if median.is_integer() and abs(median) < 2**53 else median
    levels = cells.astype(np.int64)
    if column.kind == "category":
        return column.levels[np.bincount(levels).argmax()]
    tokens, counts = column.word_counts
    commonest = np.argsort(-counts[levels].sum(axis=0), kind="stable")[:_WORDS]
    return " ".join(tokens[index] for index in commonest)
