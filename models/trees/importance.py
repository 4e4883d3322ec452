"""How much each column does for a model of trees."""

from typing import Any

import numpy as np

from models.core.arrays import Floats
from models.data.table import Features


def importance_table(gains: Floats, features: Features) -> list[dict[str, Any]]:
    """Each column's share of the fall in impurity, largest first. `gains` has a row a tree."""
    totals = gains.sum(axis=1, keepdims=True)
    shares = (gains / np.where(totals > 0, totals, 1)).sum(axis=0)
    shares /= shares.sum() or 1
    names = features.names
    return [
        {"column": names[position], "importance": float(shares[position])}
        for position in np.argsort(-shares, kind="stable")
    ]
