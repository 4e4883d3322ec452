import numpy as np
import pytest

from models.data.table import Column, Features
from models.family import Sample


@pytest.fixture
def mixed():
    """Makes rows of numbers and of 3, 40 and 250 levels, with gaps in two of the columns.

    `plain` leaves out the last, whose many levels a family would score from the labels.
    """

    def make(classes=2, rows=1500, seed=0, plain=False):
        rng = np.random.default_rng(seed)
        levels = {"a": 0, "b": 0, "few": 3, "some": 40, "many": 250}
        columns = tuple(
            Column(name, "category" if count else "number", tuple(map(str, range(count))))
            for name, count in levels.items()
        )
        values = np.column_stack(
            [rng.integers(n, size=rows) if n else rng.normal(size=rows) for n in levels.values()]
        )
        signal = values[:, :2].sum(axis=1) + np.sin(values[:, 2:] * 5).sum(axis=1)
        signal += rng.normal(size=rows) / 2
        values[rng.random(rows) < 0.1, 0] = np.nan
        values[rng.random(rows) < 0.1, 3] = np.nan
        if plain:
            columns, values = columns[:-1], values[:, :-1].copy()
        if not classes:
            return Sample(Features(columns, values), signal, ())
        target = signal.argsort().argsort() * classes // rows
        return Sample(Features(columns, values), target, tuple(map(str, range(classes))))

    return make
