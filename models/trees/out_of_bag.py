"""What a forest says of the rows that each tree did not draw."""

from typing import NamedTuple

import numpy as np

from models.arrays import Array, Floats
from models.error_curve import curve_sizes, error_of
from models.family import Sample
from models.trees.bootstrap import Bootstrap
from models.trees.nodes import Trees
from models.trees.threads import cut, map_in_threads
from models.trees.walking import Walker

_CELLS_A_MASK = 16_000_000
_CELLS_A_SHARE = 500_000
_ROWS_A_THREAD = 20_000


class OutOfBag(NamedTuple):
    """`predictions` is NaN for a row that every tree drew. `errors` is by number of trees."""

    predictions: Floats
    errors: dict[int, float | None]


def score_out_of_bag(trees: Trees, bootstrap: Bootstrap, sample: Sample, threads: int) -> OutOfBag:
    rows, values = len(sample), sample.features.values
    threads = min(threads, 1 + rows // _ROWS_A_THREAD)
    totals, voters = np.zeros((rows, sample.outputs)), np.zeros(rows, np.int32)
    walker = Walker(trees, sample.outputs)
    # Threads divide the rows, not the trees, so that each row's sum is taken in one order.
    share_rows = min(rows // threads, _CELLS_A_SHARE // walker.tests.width) + 1
    shares = [slice(part.start, part.stop) for part in cut(range(rows), share_rows)]
    kept: dict[int, Array] = {}

    def cells_of(share: slice) -> Array:
        """A column may need several cells, so keep no more of them than the rows have values."""
        if share.start in kept:
            return kept[share.start]
        cells, _ = walker.tests.encode(values[share])
        if share.start * walker.tests.width <= values.size + _CELLS_A_SHARE:
            kept[share.start] = cells
        return cells

    def left_out(member: int) -> Array:
        return bootstrap.left_out(member, sample.groups).view(np.uint8)

    def add(members: range) -> None:
        wanted = np.array(list(map_in_threads(left_out, members, threads)))
        np.add(voters, wanted.sum(axis=0, dtype=np.uint16), out=voters)
        packed = walker.pack(members)

        def add_share(share: slice) -> None:
            flags = np.ascontiguousarray(wanted[:, share])
            walker.add(packed, cells_of(share), totals[share], 1.0, flags)

        list(map_in_threads(add_share, shares, threads))

    errors, done = {}, 0
    for size in curve_sizes(len(trees)):
        for part in walker.parts(range(done, size)):
            for members in cut(part, max(1, _CELLS_A_MASK // rows)):
                add(members)
        errors[size], done = error_of(totals, voters, sample), size
    with np.errstate(invalid="ignore"):
        totals /= voters[:, None]
    return OutOfBag(totals, errors)
