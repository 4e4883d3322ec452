"""A long column of a few texts is held as an enum, so that later steps see each text once."""

from collections.abc import Sequence

import polars as pl

#: A shorter column takes longer to encode than to go through.
MIN_ROWS = 4000
_SAMPLE_ROWS = 1000


def is_repetitive(cells: pl.Series) -> bool:
    """The texts that a sample holds only once tell how many more the column has."""
    if len(cells) < MIN_ROWS or cells.dtype != pl.String:
        return False
    sample = cells.gather_every(len(cells) // _SAMPLE_ROWS)
    return sample.is_unique().sum() < len(sample) / 20


def split(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and each cell's position among them."""
    if isinstance(cells.dtype, pl.Enum):
        return cells.dtype.categories, cells.to_physical()
    categories = pl.Categories.random()
    coded = cells.cast(pl.Categorical(categories))
    return categories.to_series(), coded.to_physical()


def joined(pieces: Sequence[tuple[pl.Series, pl.Series]]) -> pl.Series:
    """One enum from pieces that are split, whose texts may repeat or be null.

    >>> joined([split(pl.Series(["a", None])), split(pl.Series(["b", "a"]))]).to_list()
    ['a', None, 'b', 'a']
    """
    enum = pl.Enum(pl.concat(texts for texts, _ in pieces).drop_nulls().unique().sort())
    return pl.concat(texts.cast(enum).gather(positions) for texts, positions in pieces)
