"""Numbers that are nearly always one value, which naive Bayes counts instead of fitting a normal.

A normal density makes any other value all but impossible, on the word of a handful of rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require
from models.data.table import Column, Features
from models.family import Sample
from models.linear.cleaning import are_positions

#: A value is a spike if this share of a column's cells hold it; or most, and all of some class's.
SPIKE_SHARE = 0.97
_LEAST_CLASS_CELLS = 5
_GLANCED_ROWS, _GLANCED_SHARE = 200, 0.35


@dataclass(frozen=True, eq=False)
class Spikes(Stored, tag="spikes"):
    """Makes each of the `positions` a category: its `usual` value, or any other."""

    columns: tuple[Column, ...]
    positions: Integers
    usual: Floats

    @classmethod
    def find(cls, sample: Sample, numbers: Integers) -> Self | None:
        values, columns = sample.features.values, list(sample.features.columns)
        glanced = values[:: len(values) // _GLANCED_ROWS + 1, numbers]
        cells = (~np.isnan(glanced)).sum(axis=0)
        middles = np.sort(glanced, axis=0)[cells // 2, np.arange(len(numbers))]
        common = (glanced == middles).sum(axis=0) > _GLANCED_SHARE * cells
        found = {
            position: usual
            for position, usual in zip(numbers[common], middles[common], strict=True)
            if _is_spike(sample, values[:, position], usual)
        }
        for position, usual in found.items():
            columns[position] = Column(columns[position].name, "category", (f"{usual:g}", "other"))
        positions, usuals = np.array([*found], np.int64), np.array([*found.values()])
        return cls(tuple(columns), positions, usuals) if found else None

    def apply(self, features: Features) -> Features:
        values = features.values.copy()
        _mark_others.compiled(self.positions, self.usual, values)
        return Features(self.columns, values, features.texts, features.words)

    def check(self, features: Features) -> None:
        require(
            len(self.columns) == len(features.columns)
            and are_positions(self.positions, len(self.columns))
            and self.positions.shape == self.usual.shape == (self.usual.size,)
            and self.usual.dtype == float
            and all(
                len(ours.levels) == 2
                if position in self.positions
                else (ours.kind, ours.levels) == (given.kind, given.levels)
                for position, (ours, given) in enumerate(
                    zip(self.columns, features.columns, strict=True)
                )
            ),
            "its counted numbers are not among its columns",
        )


def _is_spike(sample: Sample, cells: Floats, usual: float) -> bool:
    kinds = (cells != usual).astype(np.int64) + np.isnan(cells)
    counts = np.bincount(3 * sample.target + kinds, sample.weights, 3 * sample.outputs)
    same, other = counts[::3], counts[1::3]
    share = same.sum() / (same.sum() + other.sum())
    fills_a_class = ((other == 0) & (same >= _LEAST_CLASS_CELLS)).any()
    return bool(other.any() and (share >= SPIKE_SHARE or (share > 0.5 and fills_a_class)))


@kernel((reads(np.int64), reads(np.float64), writes(np.float64, 2)), serving=True)
def _mark_others(positions: Integers, usual: Floats, values: Floats) -> None:
    for row in range(len(values)):
        for spike in range(len(positions)):
            value = values[row, positions[spike]]
            if value == value:
                values[row, positions[spike]] = value != usual[spike]
