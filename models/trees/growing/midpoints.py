"""CART's thresholds: midway between the nearest rows that a split parts, not at a bin's edge."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.core.jit import kernel, reads
from models.trees.growing.grower import Grown
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, Trees
from models.trees.scoring.tracing import Branches


def centre_thresholds(grown: Grown, values: Floats) -> Trees:
    """The tree, grown with `find_leaves`, with thresholds moved so that no row changes side."""
    tree, branches = grown.tree, Branches.of(grown.tree)
    heads = tree.splits[:, 0]
    ends = np.flatnonzero(tree.nodes < 0)
    below, above = _nearest(
        branches.nodes, branches.rights, heads >> COLUMN_SHIFT, ends, grown.leaves, values
    )
    movable = np.isfinite(below) & np.isfinite(above) & (heads & IS_CATEGORY == 0)
    below, above = below[movable], above[movable]
    middle = below / 2 + above / 2
    splits = tree.splits.copy()
    splits[movable, 1] = np.where(middle < above, middle, below).view(np.int64)
    return replace(tree, splits=splits)


@kernel(
    (reads(np.int32), reads(np.int32), reads(np.int64), reads(np.int64), reads(np.int32),
     reads(float, 2))
)  # fmt: skip
def _nearest(
    nodes: Array, rights: Array, columns: Integers, ends: Integers, leaves: Array, values: Floats
) -> tuple[Floats, Floats]:
    """For each split, the greatest value that went left and the least that went right."""
    below, above = np.full(len(columns), -np.inf), np.full(len(columns), np.inf)
    for row in range(len(values)):
        node = 0
        while leaves[row] >= 0 and nodes[node] >= 0:
            split = nodes[node]
            value = values[row, columns[split]]
            if ends[leaves[row]] >= rights[node]:
                above[split] = value if value < above[split] else above[split]
                node = rights[node]
            else:
                below[split] = value if value > below[split] else below[split]
                node += 1
    return below, above
