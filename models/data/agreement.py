"""How alike the targets of a group's rows are."""

import numpy as np

from models.core.arrays import Array, Integers

#: With fewer disagreements expected by chance, luck could pass for agreement.
_ENOUGH_CHANCES = 5


def agreement(target: Array, groups: Integers, *, has_classes: bool) -> float:
    """The intraclass correlation: 1 if a row's group fixes its target, 0 if it tells nothing.

    >>> agreement(np.repeat([0, 1], 20), np.arange(40) // 4, has_classes=True)
    1.0
    """
    repeats = len(groups) - np.count_nonzero(np.bincount(groups))
    scatter = _class_scatter if has_classes else _scatter
    overall = scatter(target, np.zeros_like(groups)) / max(len(groups) - 1, 1)
    if not overall or repeats * (overall if has_classes else 0.5) < _ENOUGH_CHANCES:
        return 0.0
    return float(max(0.0, 1 - scatter(target, groups) / repeats / overall))


def _scatter(values: Array, groups: Integers) -> float:
    means = np.bincount(groups, values) / np.bincount(groups).clip(min=1)
    return float(np.square(values - means[groups]).sum())


def _class_scatter(classes: Integers, groups: Integers) -> float:
    """The same sum of squares, of one indicator for each class."""
    width = int(classes.max()) + 1
    cells, counts = np.unique(groups * width + classes, return_counts=True)
    return float(len(groups) - (counts**2 / np.bincount(groups)[cells // width]).sum())
