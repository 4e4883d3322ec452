"""What a forest says of the rows that each tree did not draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, Floats
from models.core.stored import Stored
from models.core.threads import cut, map_in_threads
from models.family import Sample
from models.reports.error_curve import curve_sizes, error_of
from models.trees.bootstrap import Bootstrap
from models.trees.nodes import Trees, narrowed
from models.trees.scoring.walker import Walker

_CELLS_A_MASK = 8_000_000
_CELLS_A_SHARE = 500_000
_ROWS_A_THREAD = 20_000


class OutOfBag(NamedTuple):
    """`predictions` is NaN for a row that every tree drew. `errors` is by number of trees."""

    predictions: Floats
    errors: dict[int, float | None]
    voters: Array


@dataclass(frozen=True, eq=False)
class Tally(Stored, tag="out_of_bag_tally"):
    """A run of a forest's trees, added up for each row as far as the forest's tree `size`.

    A run that starts the forest already knows the error there. It keeps only its last sums.
    """

    size: int
    error: float | None = None
    totals: Array | None = None
    voters: Array | None = None


def tally_run(
    trees: Trees, first: int, forest_size: int, bootstrap: Bootstrap, sample: Sample, threads: int
) -> list[Tally]:
    """Tally the trees from number `first` on: at each size of the error curve, and at the end."""
    rows, values = len(sample), sample.features.values
    threads = min(threads, 1 + rows // _ROWS_A_THREAD)
    totals, voters = np.zeros((rows, sample.outputs)), np.zeros(rows, np.uint16)
    walker = Walker(_with_exact_sums(trees, sample, forest_size), sample.outputs)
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
        return bootstrap.left_out(first + member, sample.groups).view(np.uint8)

    def add(members: range) -> None:
        wanted = np.array(list(map_in_threads(left_out, members, threads)))
        np.add(voters, wanted.sum(axis=0, dtype=np.uint16), out=voters)
        packed = walker.pack(members)

        def add_share(share: slice) -> None:
            flags = np.ascontiguousarray(wanted[:, share])
            walker.add(packed, cells_of(share), totals[share], 1.0, flags)

        list(map_in_threads(add_share, shares, threads))

    tallies, done, end = [], 0, first + len(trees)
    for size in [*(size for size in curve_sizes(forest_size) if first < size < end), end]:
        for part in walker.parts(range(done, size - first)):
            for members in cut(part, max(1, _CELLS_A_MASK // rows)):
                add(members)
        done = size - first
        if size == end:
            tallies.append(Tally(size, None, narrowed(totals, np.float64), voters))
        elif first:
            tallies.append(Tally(size, None, narrowed(totals.copy(), np.float64), voters.copy()))
        else:
            tallies.append(Tally(size, error_of(totals, voters, sample)))
    return tallies


def join_runs(runs: Sequence[Sequence[Tally]], sample: Sample) -> OutOfBag:
    """The runs follow one another, and cover the forest."""
    totals, voters = np.zeros((1, 1)), np.zeros(1, np.uint16)
    errors = {}
    for run in runs:
        earlier_totals, earlier_voters = totals, voters
        for tally in run:
            errors[tally.size] = tally.error
            if tally.totals is not None and tally.voters is not None:
                totals, voters = earlier_totals + tally.totals, earlier_voters + tally.voters
                errors[tally.size] = error_of(totals, voters, sample)
    with np.errstate(invalid="ignore"):
        totals /= voters[:, None]
    return OutOfBag(totals, {size: errors[size] for size in curve_sizes(max(errors))}, voters)


def _with_exact_sums(trees: Trees, sample: Sample, forest_size: int) -> Trees:
    """Drop the leaves' last few bits, so that no sum rounds, wherever the forest was cut."""
    largest = 1.0 if sample.classes else np.abs(sample.target).max()
    bits = 53 - forest_size.bit_length() - math.frexp(largest)[1]
    return replace(trees, amounts=np.ldexp(np.ldexp(trees.amounts, bits).round(), -bits))
