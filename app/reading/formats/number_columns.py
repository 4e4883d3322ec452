"""Columns of a big text file that can be held as numbers from the start, with nothing lost.

Numbers are several times cheaper than text to tidy, store and profile.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from app.reading.cells import EITHER_WAY
from models.data.encoder import MAX_LEVELS

SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Shortcuts:
    """`measurements` hold fractions too varied to be codes; `counts` hold whole numbers."""

    measurements: frozenset[str] = frozenset()
    counts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, texts: pl.DataFrame, allows_points: bool) -> Self:
        """Judges all columns as one series, since a file may have thousands."""
        if len(texts) <= MAX_LEVELS:
            return cls()
        cells = pl.concat(texts.head(SAMPLE_ROWS).get_columns()).str.strip_chars_start()

        def by_column(values: pl.Series) -> Any:
            return values.to_numpy().reshape(texts.width, -1)

        def anywhere(flags: pl.Series) -> Any:
            return by_column(flags.fill_null(False)).any(axis=1)

        numbers = cells.cast(pl.Float64, strict=False)
        is_odd = (numbers.is_null() & cells.is_not_null()) | cells.str.contains("^0[0-9]")
        is_fraction = numbers != numbers.floor()
        is_clear = is_fraction & ~cells.str.contains(f"^-?{EITHER_WAY}$")
        ordered = np.sort(by_column(numbers))
        is_varied = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) >= MAX_LEVELS
        keys, is_plain = np.array(texts.columns), ~anywhere(is_odd)
        return cls(
            frozenset(keys[is_plain & is_varied & anywhere(is_clear) & allows_points].tolist()),
            keys[is_plain & ~anywhere(is_fraction)].tolist(),
        )

    def with_counts(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Convert each of the `counts` whose every cell is spelt just as its number would be."""
        if not self.counts:
            return frame
        pairs = zip(
            frame[self.counts], frame[self.counts].cast(pl.Int32, strict=False), strict=True
        )
        return frame.with_columns(
            numbers.cast(pl.Float64) for texts, numbers in pairs if _spells(texts, numbers)
        )


def _spells(texts: pl.Series, numbers: pl.Series) -> bool:
    """Any other spelling, such as `007` or `+7`, is longer. Counting is quicker than writing."""
    if numbers.null_count() > texts.null_count():
        return False
    values = numbers.drop_nulls().to_numpy()
    letters, sizes = len(values) + np.count_nonzero(values < 0), np.abs(values)
    for power in range(1, len(str(sizes.max(initial=0)))):
        letters += np.count_nonzero(sizes >= 10**power)
    return bool(letters == texts.str.len_bytes().sum())
