"""Reads a dataset's target and weights, and settles which class is the positive one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from app.datasets.event_words import find_event
from app.reading.cells import listed
from models.core.arrays import Array, Floats, Integers, Mask
from models.core.errors import BadInput
from models.core.labels import label_of
from models.core.notice import Notice
from models.data.encoder import Input
from models.data.table import Table
from models.reports.thresholds import Rule, Threshold

#: The largest weight, and the largest target to fit. Beyond it, sums of squares overflow.
LARGEST = 1e100
GUESSED = "positive_class_guessed"


class Positive(NamedTuple):
    position: int
    guessed: bool


class Labels(NamedTuple):
    """For every row: its place in `classes` (its value, if there are none), and its weight."""

    classes: tuple[str, ...]
    target: Array
    weights: Floats | None
    labelled: Mask

    @property
    def usable(self) -> Mask:
        return self.labelled if self.weights is None else self.labelled & (self.weights > 0)


def read_labels(target: Table, weights: Table | None, classes: Sequence[str] = ()) -> Labels:
    """Each table has one column. A category's `classes` default to its own levels."""
    values: Array = np.ascontiguousarray(target.values[:, 0])
    labelled = ~np.isnan(values)
    if target.columns[0].kind == "category":
        classes = classes or target.columns[0].levels
        values = _class_positions(target, tuple(classes))
    checked = None if weights is None else _weights(weights, labelled)
    return Labels(tuple(classes), values, checked, labelled)


def _weights(table: Table, labelled: Mask) -> Floats:
    weights, name = np.ascontiguousarray(table.values[:, 0]), table.columns[0].name
    if len(bad := np.flatnonzero(labelled & ~((weights >= 0) & (weights <= LARGEST)))):
        raise BadInput(
            "invalid_weights",
            f"Expected a weight from 0 to {LARGEST:g} in every row of `{name}`, but {len(bad):,} "
            f"are negative, missing or larger, the first in row {bad[0]} (counted from 0).",
            [{"message": "Not a valid weight.", "row": int(r), "column": name} for r in bad[:20]],
        )
    return weights


def _class_positions(table: Table, classes: tuple[str, ...]) -> Integers:
    found = table.columns[0]
    known = Input(found.name, "category", False, classes)
    codes = np.array([*map(known.code, found.levels), -1], np.int64)
    if strangers := [label for label, code in zip(found.levels, codes, strict=False) if code < 0]:
        raise BadInput(
            "unknown_class",
            f"`{found.name}` holds {listed(strangers)}, but the model's classes are "
            f"{listed(known.levels, 20)}. Relabel those rows, or leave them out.",
        )
    return codes[table.positions(0)]


def choose_positive(
    classes: Sequence[str], counts: Sequence[float], asked: str | float | bool | None
) -> Positive:
    """The class asked for; else the one whose label names an event; else the rarer."""
    if asked is not None:
        position = Input("", "category", False, tuple(classes)).code(label_of(asked))
        if position < 0:
            raise BadInput(
                "unknown_class",
                f"`positive_class` is {label_of(asked)!r}, but the classes are {list(classes)}.",
            )
        return Positive(int(position), guessed=False)
    if (event := find_event(classes)) is not None:
        return Positive(event, guessed=False)
    return Positive(0 if counts[0] < counts[1] else 1, guessed=True)


def refuse_guess(threshold: Threshold | None, classes: Sequence[str]) -> None:
    """For a positive class that was guessed, since some rules depend on it."""
    if isinstance(threshold, Rule) and threshold.needs_stated_positive:
        raise BadInput(
            "positive_class_required",
            f"The rule `{threshold.rule}` depends on which class is positive. "
            f"Set `positive_class` to one of {list(classes)}.",
        )


def guess_notice(column: str, label: str) -> Notice:
    message = f"Took {label!r}, the rarer class, as positive. Set `positive_class` to choose."
    return Notice(GUESSED, message, column)


def was_guessed(notices: Sequence[dict[str, Any]]) -> bool:
    """Whether a version's notices say that its positive class was a guess."""
    return any(notice["code"] == GUESSED for notice in notices)


def unlabelled_notice(column: str, labelled: Mask, of: str = "rows") -> list[Notice]:
    rows = np.count_nonzero(~labelled)
    message = f"Left out {rows:,} {of} with no value in `{column}`."
    return [Notice("missing_target", message, column)] if rows else []
