"""Labelled rows, before anything is learned from them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from models.core.arrays import Array, Floats, Integers
from models.data.encoder import Encoder
from models.data.splits import periods
from models.data.table import Table
from models.family import Sample
from models.reports.held_out import Subgroups

#: Rows in time order are cut into at least so many time blocks, of at most so many rows.
_FEWEST_BLOCKS, _ROWS_A_BLOCK = 12, 1_000


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """A `Sample` that is not yet encoded. `times` orders the rows for a time-ordered split."""

    table: Table
    target: Array
    classes: tuple[str, ...]
    positive: int | None = None
    weights: Floats | None = None
    groups: Integers | None = None
    times: Array | None = None
    origins: Integers | None = None
    subgroups: Subgroups | None = None
    clusters: Integers | None = field(default=None, kw_only=True)
    counted: bool = field(default=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target[rows],
            weights=pick(self.weights, rows),
            groups=pick(self.groups, rows),
            times=pick(self.times, rows),
            origins=rows if self.origins is None else self.origins[rows],
            subgroups=self.subgroups and self.subgroups.take(rows),
            clusters=pick(self.clusters, rows),
        )

    def encoded(self, encoder: Encoder, *, overwrite: bool = False) -> Sample:
        return Sample(
            encoder.encode(self.table, overwrite=overwrite),
            self.target,
            self.classes,
            self.positive,
            self.weights,
            self.groups if self.times is None else self._time_blocks(self.times),
            self.origins,
            clusters=self.clusters,
            counted=self.counted,
        )

    def lone_classes(self) -> tuple[int, ...]:
        """The classes of one row or one group, which no fit can both learn and be tested on."""
        if not self.classes:
            return ()
        sizes = np.bincount(self.target, minlength=len(self.classes))
        is_lone = sizes == 1
        if self.groups is not None:
            some_group = np.zeros(len(sizes), np.int64)
            some_group[self.target] = self.groups
            is_lone = sizes == np.bincount(
                self.target, self.groups == some_group[self.target], len(sizes)
            )
        return tuple(np.flatnonzero(is_lone & (sizes > 0)).tolist())

    def _time_blocks(self, times: Array) -> Integers:
        """Groups of consecutive rows, so that no split inside a fit rewards recalling neighbours.

        Copies join the block of the first of them.
        """
        blocks = periods(times, [1] * max(_FEWEST_BLOCKS, len(self) // _ROWS_A_BLOCK))
        if self.groups is None:
            return blocks
        first = np.full(self.groups.max() + 1, len(self))
        np.minimum.at(first, self.groups, blocks)
        return first[self.groups]


def pick(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def strata(rows: LabelledRows | Sample) -> Integers:
    """What a split keeps in proportion: the classes, or nothing for a regression."""
    return rows.target if rows.classes else np.zeros(len(rows), np.int64)
