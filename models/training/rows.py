"""Labelled rows, before anything is learned from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from models.arrays import Array, Floats, Integers
from models.encoder import Encoder
from models.family import Sample
from models.table import Table


@dataclass(frozen=True, eq=False)
class Rows:
    """A `Sample` that is not yet encoded. `times` orders the rows for a time-ordered split."""

    table: Table
    target: Array
    classes: tuple[str, ...]
    positive: int | None = None
    weights: Floats | None = None
    groups: Integers | None = None
    times: Array | None = None
    origins: Integers | None = None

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
        )

    def encoded(self, encoder: Encoder, *, overwrite: bool = False) -> Sample:
        return Sample(
            encoder.encode(self.table, overwrite=overwrite),
            self.target,
            self.classes,
            self.positive,
            self.weights,
            self.groups,
            self.origins,
        )


def pick(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def strata(rows: Rows | Sample) -> Integers:
    """What a split keeps in proportion: the classes, or nothing for a regression."""
    return rows.target if rows.classes else np.zeros(len(rows), np.int64)
