"""Numbers that stand for a missing cell, as zero does for a model fitted on a sparse matrix."""

from dataclasses import dataclass, replace

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.stored import require
from models.data.table import Features


@dataclass(frozen=True, eq=False)
class GapScorer(Scorer, tag="gap_scorer"):
    """A cell from its column's entry in `lows` to that in `highs` is missing to the `scorer`.

    A cell that really is missing becomes the entry in `fills`. NaN turns either rule off.
    """

    fills: Floats
    lows: Floats
    highs: Floats
    scorer: Scorer

    def predict(self, features: Features) -> Floats:
        return self.scorer.predict(self._marked(features))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        return self.scorer.explain(self._marked(features), explained, classes)

    def check(self, features: Features, outputs: int) -> None:
        rules = (self.fills, self.lows, self.highs)
        width = len(features.columns)
        require(all(r.shape == (width,) and r.dtype == float for r in rules), "its columns differ")
        is_category = [column.kind == "category" for column in features.columns]
        require(np.isnan(self.fills[is_category]).all(), "it fills a category with a number")
        self.scorer.check(features, outputs)

    def _marked(self, features: Features) -> Features:
        values = features.values
        is_gap = (self.lows <= values) & (values <= self.highs)
        marked = np.where(np.isnan(values), self.fills, np.where(is_gap, np.nan, values))
        return replace(features, values=marked)
