"""Reads a dataset's target column, and settles which class is the positive one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from models.core.arrays import Integers
from models.core.errors import BadInput
from models.core.labels import label_of, loose_key
from models.core.notice import Notice
from models.data.encoder import Input
from models.data.table import Table

#: The position of a row that has no label.
UNLABELLED = -1
GUESSED = "positive_class_guessed"

#: Negative, then positive.
_CONVENTIONS = (("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1"), ("-1", "1"), ("-1", "+1"))


class Positive(NamedTuple):
    position: int
    guessed: bool


def class_positions(table: Table, column: int, classes: Sequence[str] | None = None) -> Integers:
    """Each row's place in `classes`, for a column that was loaded as a category.

    Without `classes`, they are the column's own levels. A label outside them is an error.
    """
    found = table.columns[column]
    known = Input(found.name, "category", False, tuple(classes or found.levels))
    codes = np.array([*map(known.code, found.levels), UNLABELLED], np.int64)
    if strangers := [label for label, code in zip(found.levels, codes, strict=False) if code < 0]:
        raise BadInput(
            "unknown_class",
            f"`{found.name}` holds {strangers[:10]}, but the model's classes are "
            f"{list(known.levels[:20])}. Relabel those rows, or leave them out.",
        )
    return codes[table.positions(column)]


def choose_positive(
    classes: Sequence[str], counts: Sequence[int], asked: str | float | bool | None
) -> Positive:
    """The class asked for; else the one that convention makes positive; else the rarer."""
    if asked is not None:
        position = Input("", "category", False, tuple(classes)).code(label_of(asked))
        if position < 0:
            raise BadInput(
                "unknown_class",
                f"`positive_class` is {label_of(asked)!r}, but the classes are {list(classes)}.",
            )
        return Positive(int(position), guessed=False)
    keys = [loose_key(label) for label in classes]
    for negative, positive in _CONVENTIONS:
        if set(keys) == {negative, positive}:
            return Positive(keys.index(positive), guessed=False)
    return Positive(0 if counts[0] < counts[1] else 1, guessed=True)


def guess_notice(column: str, label: str) -> Notice:
    message = f"Took {label!r}, the rarer class, as positive. Set `positive_class` to choose."
    return Notice(GUESSED, message, column)


def was_guessed(notices: Sequence[dict[str, Any]]) -> bool:
    """Whether a version's notices say that its positive class was a guess."""
    return any(notice["code"] == GUESSED for notice in notices)


def unlabelled_notice(column: str, rows: int, of: str = "rows") -> list[Notice]:
    message = f"Left out {rows:,} {of} with no value in `{column}`."
    return [Notice("missing_target", message, column)] if rows else []
