"""A model as its own library scores it. Each format's reader gives this, and nothing more."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from msgspec import Struct

from models.core.arrays import Floats
from models.core.errors import BadInput
from models.core.labels import label_of
from models.core.notice import Notice
from models.trees.scoring.scorer import Link

Label = str | bool | int | float
#: None of these turns the order of two numbers round, so a threshold can be moved ahead of them.
Operation = Literal[
    "fill", "is_missing", "add", "multiply", "divide", "at_least", "at_most", "to_float32"
]

TO_FLOAT32: tuple[Operation, float] = ("to_float32", 0.0)
MAX_STEPS = 32
#: Sums and squares of numbers up to this stay finite.
LARGEST = 1e100


def damaged(what: str) -> BadInput:
    return BadInput("invalid_model", f"The model's file is damaged: {what}.")


def unsupported(what: str) -> BadInput:
    return BadInput("unsupported_model", f"This model cannot be imported exactly: {what}.")


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise damaged(otherwise)


class Feature(Struct, forbid_unknown_fields=True):
    """One number that the model reads, and how it comes from a cell of `column`.

    For a category, `table` gives the number of some levels, and `other` that of the column's
    remaining ones. Then come the `steps`. Last, a number within `gap` counts as missing.
    `span` is the training range, where the file has it.
    """

    column: str
    table: dict[str, float] | None = None
    other: float = math.nan
    unknown: float = math.nan
    missing: float = math.nan
    steps: tuple[tuple[Operation, float], ...] = ()
    gap: tuple[float, float] | None = None
    span: tuple[float, float] = (math.nan, math.nan)

    def __post_init__(self) -> None:
        scales = [operand for step, operand in self.steps if step in ("multiply", "divide")]
        if len(self.steps) > MAX_STEPS or not all(0 < scale < math.inf for scale in scales):
            raise ValueError(
                f"a feature has over {MAX_STEPS} steps, or a scale that is not above 0"
            )

    @property
    def is_flag(self) -> bool:
        """Whether it only tells a missing cell from any other."""
        return any(operation == "is_missing" for operation, _ in self.steps)

    def after_steps(self, numbers: Floats) -> Floats:
        with np.errstate(all="ignore"):
            for operation, operand in self.steps:
                numbers = _OPERATIONS[operation](numbers, operand)
        return numbers

    def as_read(self, numbers: Floats) -> Floats:
        numbers = self.after_steps(numbers)
        low, high = self.gap or (math.nan, math.nan)
        return np.where((low <= numbers) & (numbers <= high), np.nan, numbers)


_OPERATIONS: dict[Operation, Callable[[Floats, float], Floats]] = {
    "fill": lambda numbers, fill: np.where(np.isnan(numbers), fill, numbers),
    "is_missing": lambda numbers, _: np.isnan(numbers).astype(np.float64),
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "at_least": np.maximum,
    "at_most": np.minimum,
    "to_float32": lambda numbers, _: numbers.astype(np.float32).astype(np.float64),
}


class Tree(Struct, forbid_unknown_fields=True):
    """Lists with an entry for each node, from the root. A leaf's `left` is negative.

    A row goes left if its feature is at most the threshold or, for a node in `sets`, one of those
    numbers. `values` has the forest's `width` entries a node, for the outputs from `output` on.
    `covers` holds each leaf's training weight, and `gains` how much each split did.
    """

    left: list[int]
    right: list[int]
    features: list[int]
    thresholds: list[float]
    missing_left: list[bool]
    values: list[float]
    covers: list[float]
    gains: list[float] = []
    sets: dict[int, list[int]] = {}
    output: int = 0


class Forest(Struct, forbid_unknown_fields=True, tag="trees"):
    """Its answer is `link(base + scale * sum of the leaves / divisor)`."""

    trees: list[Tree]
    base: list[float]
    link: Link
    width: int = 1
    scale: float = 1.0
    divisor: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.base) + (self.link == "logistic")


class Linear(Struct, forbid_unknown_fields=True, tag="linear"):
    """A score for each class, then a softmax. Explanations start from the features' `means`."""

    intercepts: list[float]
    coefficients: list[list[float]]
    means: list[float]

    @property
    def outputs(self) -> int:
        return len(self.intercepts)


@dataclass(frozen=True)
class Hints:
    """What a file leaves out, and its owner knows.

    `names` are the columns' in order, and `categories` those of them that pandas held as
    categories. `levels` stand in, by column, for any that the file lacks.
    """

    names: Sequence[str] | None = None
    categories: Sequence[str] | None = None
    levels: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    iterations: int | None = None
    missing: float | None = None

    def named(self, own: Sequence[str]) -> Sequence[str]:
        if self.names is not None and len(self.names) != len(own):
            detail = f"{len(self.names):,} features are named, but the model has {len(own):,}."
            raise BadInput("invalid_option", detail)
        return self.names or own


@dataclass(frozen=True)
class Limits:
    columns: int
    classes: int

    def check(self, columns: int, classes: int) -> None:
        """Call this before anything is made of either size."""
        expect(columns > 0 and classes > 0, "it has no features or no outputs")
        if columns > self.columns:
            detail = f"The model reads {columns:,} columns, past ODDSMITH_MAX_COLUMNS."
            raise BadInput("too_many_columns", detail)
        if classes > self.classes:
            detail = f"The model has {classes:,} classes, past ODDSMITH_MAX_CLASSES."
            raise BadInput("too_many_classes", detail)


@dataclass(frozen=True)
class Source:
    """`levels` adds to those in the features' tables. `classes` is empty if the file has none."""

    library: str
    features: Sequence[Feature]
    estimator: Forest | Linear
    classes: Sequence[Label] = ()
    levels: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    notices: Sequence[Notice] = ()


def coded(levels: Iterable[Label]) -> dict[str, float]:
    """The table that gives each level its position."""
    spelt = [level if isinstance(level, str) else label_of(level) for level in levels]
    table = {level: float(code) for code, level in enumerate(spelt)}
    if len(table) < len(spelt):
        raise unsupported("two levels of one category are spelt alike")
    return table


def by_code(codes: Iterable[int]) -> dict[str, float]:
    """The table of a category whose levels are its codes."""
    return {str(code): float(code) for code in sorted(set(codes)) if code >= 0}


def codes_notice(column: str) -> Notice:
    message = f"The file names no levels of `{column}`, so send the whole numbers that coded them."
    return Notice("levels_are_codes", message, column)
