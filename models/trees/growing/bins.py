"""Every cell as a one-byte code, worked out once for all the trees of a fit.

Bins never look at the target, so a row's label cannot reach the trees that leave the row out.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads, subroutine, writes
from models.core.threads import cut, map_in_threads
from models.data.table import Features
from models.trees.intrinsics import advance, count_below, pointer

#: Code 0 is a missing cell. The others are a number's bins in order, or a category's levels.
CODES = 256
EDGES = CODES - 2
#: Towards either end of a column, a bin holds about this share of the rows that lie beyond it.
TAIL_SHARE = 0.4
#: A column's range is also cut into this many equal widths, which finds gaps between clusters.
EQUAL_WIDTHS = 24

#: A code is found among this many blocks of as many edges, all compared at once.
_FAN_OUT = 16
_TILE_ROWS = 64
_COLUMNS_AT_ONCE = 4
_CELLS_A_THREAD = 100_000


class Bins(NamedTuple):
    """The codes twice over: a large node reads down columns, and a small one along rows.

    A number in bin `b` is at most `edges[column, b]`, and above the edge before. `sources` gives
    each coded column's position in the features, and `levels` is 0 for a number.
    """

    by_column: Array
    by_row: Array
    edges: Floats
    sources: Integers
    levels: Integers
    has_missing: Array


BINS_TYPE = types.NamedTuple(
    [writes(np.uint8, 2)] * 2 + [writes(np.float64, 2)] + [writes(np.int64)] * 2 + [writes(bool)],
    Bins,
)


def count_codes(bins: Bins) -> Integers:
    """How many codes each column has, besides the one for gaps."""
    return np.where(bins.levels > 0, bins.levels, np.isfinite(bins.edges).sum(axis=1) + 1)


def bin_features(
    features: Features, threads: int = 1, layers: int = 1, learned: int | None = None
) -> Bins:
    """Code the number and category columns.

    With `layers`, a number is coded up to that many times, each time with other edges. Together
    they resolve `layers` times as many values. Edges come from the first `learned` rows, or all.
    """
    values = features.values
    threads = min(threads, 1 + values.size // _CELLS_A_THREAD)
    levels = np.array([len(column.levels) for column in features.columns], np.int64)

    def find_edges(block: range) -> list[Floats]:
        ordered = values[:learned, block.start : block.stop].T.copy()
        ordered.sort()
        return [
            _edge_layers(cells[: 0 if levels[column] else None], layers)
            for column, cells in zip(block, ordered, strict=True)
        ]

    blocks = cut(range(len(levels)), _COLUMNS_AT_ONCE)
    found = [edges for block in map_in_threads(find_edges, blocks, threads) for edges in block]
    sources = np.repeat(np.arange(len(levels)), [len(edges) for edges in found])
    bins = Bins(
        np.empty((len(sources), len(values)), np.uint8),
        np.empty((len(values), len(sources)), np.uint8),
        np.concatenate([np.empty((0, CODES)), *found]),
        sources,
        np.minimum(levels[sources], CODES - 1),
        np.zeros(len(sources), bool),
    )
    shares = cut(range(len(values)), len(values) // threads + 1)
    list(map_in_threads(lambda rows: _code(values, rows.start, rows.stop, bins), shares, threads))
    return bins


@subroutine
def _choose_gaps(distinct: Floats, below: Integers, count: int, limit: int) -> Array:
    """Mark at most `limit` of the gaps that follow the first `count` distinct values.

    `below[i]` rows lie at or below `distinct[i]`. Equal counts alone would bury a rare class in
    the last bin, so the tails and the wide gaps are served first.
    """
    chosen = np.zeros(count, np.bool_)
    rows, gaps = below[count - 1], count - 1
    width = distinct[gaps] / EQUAL_WIDTHS - distinct[0] / EQUAL_WIDTHS
    last_below, last_value = 0, distinct[0]
    spare = limit
    for gap in range(gaps):
        beyond = min(last_below, rows - below[gap])
        in_tail = beyond * TAIL_SHARE * limit < rows
        is_full = in_tail and below[gap] - last_below >= beyond * TAIL_SHARE
        if gaps <= limit or (spare and (is_full or distinct[gap + 1] - last_value > width)):
            chosen[gap] = True
            last_below, last_value = below[gap], distinct[gap + 1]
            spare -= 1
    last_below = 0
    for gap in range(gaps):
        if chosen[gap]:
            last_below = below[gap]
        elif (below[gap] - last_below) * (spare + 1) >= rows - last_below and spare:
            chosen[gap] = True
            last_below = below[gap]
            spare -= 1
    return chosen


@kernel((reads(np.float64), types.int64))
def _edge_layers(ordered: Floats, most_layers: int) -> Floats:
    """Edges midway between neighbouring values of a sorted column, dealt out among layers."""
    distinct, below = np.empty(len(ordered)), np.empty(len(ordered), np.int64)
    count = 0
    for row in range(len(ordered)):
        if np.isnan(ordered[row]):
            break
        count += row == 0 or ordered[row] != ordered[row - 1]
        distinct[count - 1], below[count - 1] = ordered[row], row + 1
    layers = max(1, min(most_layers, (count + EDGES - 2) // EDGES))
    edges = np.empty((layers, CODES))
    edges.fill(np.inf)
    for layer in range(layers):
        edges[layer, 0] = -np.inf
    if count > 1:
        chosen = _choose_gaps(distinct, below, count, layers * EDGES)
        dealt = 0
        for gap in range(count - 1):
            if chosen[gap]:
                middle = distinct[gap] / 2 + distinct[gap + 1] / 2
                edge = middle if middle < distinct[gap + 1] else distinct[gap]
                edges[dealt % layers, 1 + dealt // layers] = edge
                dealt += 1
    return edges


@kernel((reads(np.float64, 2), types.int64, types.int64, BINS_TYPE))
def _code(values: Floats, start: int, stop: int, bins: Bins) -> None:
    tops, edges = np.empty((len(bins.sources), _FAN_OUT)), pointer(bins.edges)
    for column in range(len(bins.sources)):
        for block in range(1, _FAN_OUT):
            tops[column, block - 1] = bins.edges[column, block * _FAN_OUT]
        tops[column, -1] = np.inf
    for first in range(start, stop, _TILE_ROWS):
        for column in range(len(bins.sources)):
            source, levels = bins.sources[column], bins.levels[column]
            top, own = advance(pointer(tops), column * _FAN_OUT), advance(edges, column * CODES)
            missing = False
            for row in range(np.uint64(first), np.uint64(min(first + _TILE_ROWS, stop))):
                cell = values[row, np.uint64(source)]
                if levels:
                    code = int(min(cell + 1, levels)) if cell >= 0 else 0
                else:
                    block = count_below(top, _FAN_OUT, cell) * _FAN_OUT
                    code = block + count_below(advance(own, block), _FAN_OUT, cell)
                    code = max(code, int(cell == cell))
                bins.by_column[column, row] = bins.by_row[row, column] = code
                missing |= code == 0
            if missing:
                bins.has_missing[column] = True
