"""Weights that count rows: telling a table of counts, and turning it back into rows."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats, Integers
from models.data.duplicates import hash_rows

#: Counts become single rows up to these bounds, or up to `_PIECES` times the table's own rows.
_MOST_ROWS, _MOST_CELLS = 200_000, 5_000_000
_PIECES = 10
#: Chance would have repeated this many rows, or this share of them, were they single cases.
_MISSED_REPEATS, _MISSED_SHARE = 5, 1 / 8


class Expansion(NamedTuple):
    """The table's `rows`, repeated, and the count that each stands for: `None` if all are 1."""

    rows: Integers
    counts: Floats | None


def most_rows(rows: int, columns: int) -> int:
    """About the most that a table of this size expands to, whatever its counts."""
    return max(min(_MOST_ROWS, _MOST_CELLS // max(columns, 1)), _PIECES * rows)


def expand(counts: Floats, columns: int) -> Expansion:
    """Repeat each row as often as its whole count says.

    Where that would make too many, a row is cut into pieces that share its count, and that a
    split can still deal to all its parts.

    >>> expand(np.array([2.0, 0.0, 1.0]), columns=3)
    Expansion(rows=array([0, 0, 2]), counts=None)
    """
    limit, total = most_rows(int(np.count_nonzero(counts)), columns), counts.sum()
    if total <= limit:
        return Expansion(np.repeat(np.arange(len(counts)), counts.astype(np.int64)), None)
    # Pieces of like size suit what ignores weights, but a rare class needs its share of them too.
    shares = np.maximum(counts / total, 1 / np.count_nonzero(counts))
    pieces = np.minimum(counts, np.ceil(shares * limit / 2)).astype(np.int64)
    rows = np.repeat(np.arange(len(counts)), pieces)
    each, spare = np.divmod(counts, pieces.clip(min=1))
    turns = np.arange(len(rows)) - (np.cumsum(pieces) - pieces)[rows]
    return Expansion(rows, each[rows] + (turns < spare[rows]))


def is_tabulated(values: Floats, target: Floats) -> bool:
    """Whether each row is a cell of a cross-table, rather than a case.

    Cases with equal `values` would often have the same target too. Cells never do.
    """
    patterns = hash_rows(values)
    if len(np.unique(hash_rows(np.column_stack([values, target])))) < len(target):
        return False
    sizes = np.unique(patterns, return_counts=True)[1]
    shares = np.unique(target, return_counts=True)[1] / len(target)
    missed = sizes @ (sizes - 1) / 2 * (shares @ shares)
    return bool(missed >= min(_MISSED_REPEATS, _MISSED_SHARE * len(target)))
