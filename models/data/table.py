"""Rows as they come (`Table`) and as a family sees them (`Features`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from models.core.arrays import Floats, Integers
from models.core.labels import label_of, sort_labels
from models.core.stored import Stored
from models.data.text import Words, tokenize
from models.data.vocabulary import Texts, Vocabulary

Kind = Literal["number", "category", "text", "date"]

#: The code, in `Features`, of a level that training never saw.
UNKNOWN = -1.0


@dataclass(frozen=True, eq=False)
class Column(Stored, tag="column"):
    """`levels` holds a category's values (a dataset sorts them); for text, see `Features`.

    A date is a number, of seconds since 1970, that `is_date` marks.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    is_date: bool = False

    @classmethod
    def of(cls, name: str, kind: Kind, levels: tuple[str, ...] = ()) -> Self:
        return cls(name, is_date=True) if kind == "date" else cls(name, kind, levels)

    @cached_property
    def texts(self) -> Texts:
        """The levels, and an empty text for a missing one. Kept, so that folds share the work."""
        return Texts.of([*self.levels, ""])

    @cached_property
    def word_counts(self) -> tuple[tuple[str, ...], sparse.csr_array]:
        """Every token, and its count in each level."""
        tokens = tuple(sorted({token for text in self.levels for token in tokenize(text)}))
        return tokens, Vocabulary(tokens).count(self.texts).matrix()

    def words(self, vocabulary: Vocabulary, table: "Table", position: int) -> Words:
        """Each row's counts of known words, where this is the table's column at `position`."""
        words = vocabulary.count(self.texts).take(table.positions(position))
        return words._replace(missing=np.isnan(table.values[:, [position]]))


class RequestTexts(Column):
    """A text column with one level for each row in turn, which spares a request the look-ups."""

    def words(self, vocabulary: Vocabulary, table: "Table", position: int) -> Words:
        words = vocabulary.count(Texts.of(self.levels))
        if "" in self.levels:
            return words._replace(missing=np.isnan(table.values[:, [position]]))
        return words


@dataclass(eq=False)  # Not frozen, which would slow every prediction.
class Table:
    """Typed rows, before anything is learned from them.

    `values` is C-ordered, of shape (n_rows, n_columns). A category or text cell holds its
    position in the column's `levels`. NaN is a missing cell.
    """

    columns: tuple[Column, ...]
    values: Floats

    @classmethod
    def from_cells(
        cls, cells: Mapping[str, Sequence[Any]], kinds: Mapping[str, Kind] | None = None
    ) -> Self:
        """Build from lists, with `None` for missing. A column of strings is a category."""
        built = [_code(name, column, (kinds or {}).get(name)) for name, column in cells.items()]
        return cls(tuple(column for column, _ in built), np.column_stack([v for _, v in built]))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Integers) -> Self:
        return replace(self, values=self.values.take(rows, axis=0))

    def positions(self, column: int) -> Integers:
        """Each cell's place in the column's levels; a missing cell is one past the last."""
        cells = self.values[:, column]
        return np.where(np.isnan(cells), len(self.columns[column].levels), cells).astype(np.int64)

    def groups(self, column: int) -> Integers:
        """As `positions`, but each missing cell is a group of its own.

        >>> Table.from_cells({"ward": ["b", None, "a", None, "b"]}).groups(0)
        array([1, 2, 0, 3, 1])
        """
        groups, alone = self.positions(column), np.isnan(self.values[:, column])
        groups[alone] += np.arange(np.count_nonzero(alone))
        return groups

    def select(self, positions: Sequence[int]) -> Self:
        if list(positions) == list(range(len(self.columns))):
            return self
        columns = tuple(self.columns[position] for position in positions)
        return replace(self, columns=columns, values=self.values.take(positions, axis=1))


@dataclass(eq=False, slots=True)
class Features:
    """Encoded rows: what a family fits on and a scorer reads.

    `values` is C-ordered, with one column for each of the number and category `columns`. A
    category cell holds its position in `levels`, or `UNKNOWN`, in its whole part; a fraction tells
    pooled levels apart. NaN is a missing cell. `words` sets the counts of the `texts` side by
    side, and their `levels` are their vocabularies.
    """

    columns: tuple[Column, ...]
    values: Floats
    texts: tuple[Column, ...] = ()
    words: Words | None = None

    @classmethod
    def from_numbers(cls, values: Floats) -> Self:
        columns = tuple(Column(f"x{position}") for position in range(values.shape[1]))
        return cls(columns, np.ascontiguousarray(values, np.float64))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns + self.texts]

    def take(self, rows: Integers) -> Self:
        words = None if self.words is None else self.words.take(rows)
        return replace(self, values=self.values.take(rows, axis=0), words=words)


def _code(name: str, cells: Sequence[Any], kind: Kind | None) -> tuple[Column, Floats]:
    kind = kind or ("category" if any(isinstance(c, str | bool) for c in cells) else "number")
    if kind in ("number", "date"):
        return Column.of(name, kind), np.array(cells, np.float64)
    labels = [None if cell is None or cell != cell else label_of(cell) for cell in cells]
    levels = sort_labels({label for label in labels if label is not None})
    codes: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    return Column(name, kind, levels), np.array([codes.get(label) for label in labels], np.float64)
