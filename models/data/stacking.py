"""Tables with the same columns, one after another."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from models.core.labels import sort_labels
from models.data.table import Column, Table


def stack(tables: Iterable[Table], rows: int) -> Table:
    """The `tables` hold `rows` in all, and each may go once it is copied.

    >>> both = stack([Table.from_cells({"x": ["c", None]}), Table.from_cells({"x": ["a"]})], 3)
    >>> both.columns[0].levels, both.values[:, 0].tolist()
    (('a', 'c'), [1.0, nan, 0.0])
    """
    values, start = np.empty((0, 0)), 0
    spans: list[tuple[slice, tuple[Column, ...]]] = []
    for table in tables:
        values = values if spans else np.empty((rows, len(table.columns)))
        spans.append((slice(start, start := start + len(table)), table.columns))
        values[spans[-1][0]] = table.values
    columns = []
    for at, column in enumerate(spans[0][1]):
        levels = sort_labels({level for _, own in spans for level in own[at].levels})
        codes = {level: code for code, level in enumerate(levels)}
        for span, own in spans if levels else ():
            recoded = np.array([*(codes[level] for level in own[at].levels), np.nan])
            values[span, at] = recoded[np.fmin(values[span, at], len(recoded) - 1).astype(np.intp)]
        columns.append(replace(column, levels=levels))
    return Table(tuple(columns), values)
