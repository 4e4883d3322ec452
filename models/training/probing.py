"""What importances and effects share: a few rows that stand for all, and scoring changed copies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.threads import cut
from models.data.table import Column, Table

Predict = Callable[[Table], Floats]
#: Some columns' positions, and the cells to put there.
Change = tuple[Integers | int, Floats | float]

_CELLS_A_CALL = 250_000


def spread(shares: Floats, count: int, start: float = 0.5) -> Integers:
    """A systematic sample: positions in proportion to their `shares`, with repeats if need be.

    >>> spread(np.array([1.0, 0, 3]), 4).tolist()
    [0, 2, 2, 2]
    """
    edges = np.cumsum(shares)
    return np.searchsorted(edges, (np.arange(count) + start) / count * edges[-1])


def compact(table: Table) -> Table:
    """Drop the levels that these few rows lack, since encoding reads every level of a column."""
    columns, values = list(table.columns), table.values.copy()
    for position, column in enumerate(columns):
        if len(column.levels) > len(table):
            present = ~np.isnan(values[:, position])
            used, codes = np.unique(values[present, position], return_inverse=True)
            values[present, position] = codes
            levels = tuple(column.levels[int(code)] for code in used)
            columns[position] = Column(column.name, column.kind, levels)
    return Table(tuple(columns), values)


def predict_changed(
    predict: Predict, table: Table, changes: Sequence[Change], outputs: int
) -> Iterator[Floats]:
    """Predictions for a copy of the table with each change, a few changes at a time.

    Each has the shape (n_changes, n_rows, outputs).
    """
    width = len(table.columns)
    for some in cut(range(len(changes)), 1 + _CELLS_A_CALL // (len(table) * (width + outputs))):
        copies = np.tile(table.values, (len(some), 1, 1))
        for copy, index in zip(copies, some, strict=True):
            columns, cells = changes[index]
            copy[:, columns] = cells
        stacked = replace(table, values=copies.reshape(-1, width))
        yield predict(stacked).reshape(len(some), len(table), outputs)
