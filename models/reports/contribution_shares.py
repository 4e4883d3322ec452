"""Importances that any scorer can give without held-out rows."""

from typing import Any

import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Integers
from models.family import Sample

_MOST_ROWS = 200
#: An explanation may hold a number for each row, column and class.
_MOST_CELLS = 2**22


def rows_to_explain(rows: int, columns: int, outputs: int) -> Integers:
    """A few rows, evenly spaced."""
    most = min(_MOST_ROWS, 1 + _MOST_CELLS // max(columns * outputs, 1))
    return np.arange(0, rows, 1 + rows // most)


def contribution_shares(scorer: Scorer, sample: Sample) -> list[dict[str, Any]]:
    """Each column's share of the absolute contributions, largest first."""
    rows = rows_to_explain(len(sample), len(sample.features.names), sample.outputs)
    explained = sample.target[rows] if sample.classes else np.zeros_like(rows)
    explanation = scorer.explain(sample.features.take(rows), explained, sample.classes)
    sizes = abs(explanation.contributions).sum(axis=0)
    shares = zip(sample.features.names, (sizes / (sizes.sum() or 1)).tolist(), strict=True)
    ranked = sorted(shares, key=lambda pair: -pair[1])
    return [{"column": column, "importance": share} for column, share in ranked]
