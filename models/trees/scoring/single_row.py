"""The end of scoring, and for a lone row the whole of it, since a call costs as much as a step."""

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.scoring.cells import encode_inline
from models.trees.scoring.walker_kernel import EVERY_ROW, tree_types, walk_inline


def _finish(sums: Floats, base: Floats, has_two_odds: bool) -> None:
    """Add the base, and turn the scores of two classes into their probabilities."""
    for row in range(len(sums)):
        for output in range(len(base)):
            sums[row, output] += base[output]
        if has_two_odds:
            log_odds = sums[row, 1] - sums[row, 0]
            odds, likelier = np.exp(-abs(log_odds)), int(log_odds > 0)
            sums[row, likelier], sums[row, 1 - likelier] = 1 / (1 + odds), odds / (1 + odds)


_finish_inline = inlined(_finish)
finish = kernel((writes(float, 2), reads(float), types.boolean), serving=True)(_finish)


@kernel(
    (reads(float, 2), writes(np.uint32, 2), writes(float, 2), reads(np.int64, 2), reads(float),
     *tree_types(np.uint32), types.float64, reads(float), types.boolean),
    serving=True,
    _nrt=False,  # Counting references to the arguments would take a tenth of the time.
)  # fmt: skip
def score_row(
    values: Floats,
    cells: Array,
    sums: Floats,
    layout: Integers,
    thresholds: Floats,
    nodes: Array,
    roots: Integers,
    slot_bits: int,
    leaf_starts: Integers,
    outputs: Array,
    amounts: Floats,
    divisor: float,
    base: Floats,
    has_two_odds: bool,
) -> bool:
    """Returns False if the trees must average over one of the row's cells."""
    if encode_inline(values, layout, thresholds, cells):
        return False
    walk_inline(
        nodes, roots, slot_bits, leaf_starts, outputs, amounts, cells, sums, divisor, EVERY_ROW
    )
    _finish_inline(sums, base, has_two_odds)
    return True
