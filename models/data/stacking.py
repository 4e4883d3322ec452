"""Tables with the same columns, one after another."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from models.core.labels import LevelIndex, sort_labels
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
        spelt = [own[at].levels for _, own in spans]
        if column.kind == "category":
            spelt = list(spelt_alike(spelt))
        levels = sort_labels({level for own in spelt for level in own})
        codes = {level: code for code, level in enumerate(levels)}
        for (span, _), own in zip(spans, spelt, strict=True) if levels else ():
            recoded = np.array([*(codes[level] for level in own), np.nan])
            values[span, at] = recoded[np.fmin(values[span, at], len(recoded) - 1).astype(np.intp)]
        columns.append(replace(column, levels=levels))
    return Table(tuple(columns), values)


def spelt_alike(each: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """A level takes the earlier spelling that it can only mean, unless its own table has both.

    >>> list(spelt_alike([("no", "yes"), ("0", "1"), ("No", "no")]))
    [('no', 'yes'), ('no', 'yes'), ('No', 'no')]
    """
    known: set[str] = set()
    for levels in each:
        index = LevelIndex(known)
        meant = {level: level if level in known else index.find(level) or level for level in levels}
        claims = Counter(meant.values())
        spelt = tuple(meant[level] if claims[meant[level]] == 1 else level for level in levels)
        known.update(spelt)
        yield spelt
