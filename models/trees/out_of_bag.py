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
_ROWS_A_THREAD = 20_000


class OutOfBag(NamedTuple):
    """`predictions` is NaN for a row that every tree drew. `errors` is by number of trees."""

    predictions: Floats
    errors: dict[int, float | None]


def score_out_of_bag(trees: Trees, bootstrap: Bootstrap, sample: Sample, threads: int) -> OutOfBag:
    rows, values = len(sample), sample.features.values
    threads = min(threads, 1 + rows // _ROWS_A_THREAD)
    totals, voters = np.zeros((rows, sample.outputs)), np.zeros(rows, np.int32)
    # Threads divide the rows, not the trees, so that each row's sum is taken in one order.
    shares = [slice(part.start, part.stop) for part in cut(range(rows), rows // threads + 1)]
    walker = Walker(trees, sample.outputs)
    cells = list(map_in_threads(lambda s: walker.tests.encode(values[s])[0], shares, threads))

    def left_out(member: int) -> Array:
        return bootstrap.left_out(member, sample.groups).view(np.uint8)

    def add(members: range) -> None:
        wanted = np.array(list(map_in_threads(left_out, members, threads)))
        np.add(voters, wanted.sum(axis=0, dtype=np.uint16), out=voters)
        packed = walker.pack(members)
        tasks = [
            (packed, coded, totals[share], 1.0, np.ascontiguousarray(wanted[:, share]))
            for share, coded in zip(shares, cells, strict=True)
        ]
        list(map_in_threads(lambda task: walker.add(*task), tasks, threads))

    errors, done = {}, 0
    for size in curve_sizes(len(trees)):
        for part in walker.parts(range(done, size)):
            for members in cut(part, max(1, _CELLS_A_MASK // rows)):
                add(members)
        errors[size], done = error_of(totals, voters, sample), size
    with np.errstate(invalid="ignore"):
        totals /= voters[:, None]
    return OutOfBag(totals, errors)
