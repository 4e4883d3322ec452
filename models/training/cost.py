"""What a request will take, from its shape alone."""

import math
from dataclasses import dataclass
from functools import cached_property

from models.data.encoder import MAX_LEVELS
from models.family import BootstrapFamily, Cost, Family, Shape
from models.training.evaluation import DEFAULT_FOLDS, Evaluation
from models.training.recipe import Recipe
from models.training.rows import LabelledRows

_CELL_BYTES = 8
_CHARACTER_BYTES = 12
_SECONDS_A_CHARACTER = 4e-8
#: Copying a fold's rows and scanning them for the encoder.
_SECONDS_A_CELL = 5e-9
_SECONDS_A_FIT = 5e-4
#: Inner folds for a calibration or a threshold rule, in units of one fit.
_INNER_FITS = 2
#: What fits that run in parallel may add to the memory of running them one at a time.
_SPARE_BYTES = 192 * 2**20
#: A shorter fit is mostly Python, which threads only slow down.
_SECONDS_WORTH_A_THREAD = 0.01


def shape_of(rows: LabelledRows) -> Shape:
    columns = rows.table.columns
    terms = sum(min(len(c.levels), MAX_LEVELS) if c.kind == "category" else 1 for c in columns)
    return Shape(len(rows), len(columns), terms, len(rows.classes) or 1)


@dataclass(frozen=True)
class Work:
    """A whole plan. `groups` counts the values of the `group` column; `characters`, the text."""

    recipe: Recipe
    evaluation: Evaluation
    shape: Shape
    groups: int | None = None
    characters: int = 0

    @property
    def refits(self) -> int:
        """The fits made only to be measured."""
        evaluation = self.evaluation.with_defaults(self._has_bag and self.groups is None)
        if self.recipe.family.cross_validates() and evaluation.suits_own_folds:
            return 0
        return evaluation.refits(self.groups or self.shape.rows)

    @cached_property
    def cost(self) -> Cost:
        """Seconds on one core, and peak bytes."""
        shape, method = self.shape, self.evaluation.method
        family = self.recipe.family
        fit, cells = family.cost(shape), shape.rows * shape.columns
        inner = self.recipe.needs_inner_cv and not (self._has_bag or family.cross_validates())
        fits = (self.refits + 1) * (1 + _INNER_FITS * inner)
        each = fit.seconds + _SECONDS_A_FIT + cells * _SECONDS_A_CELL
        # Tokenizing happens once, and takes about as long as five fits.
        seconds = fits * each + (fits + 5) * self.characters * _SECONDS_A_CHARACTER
        copies = 1 + (self.refits > 0 or method == "holdout") + inner
        # Each fit's predictions are held beside the pooled ones, which a report copies once more.
        predictions = 3 + (self.refits / math.e if method == "bootstrap" else 0)
        held = cells * copies + shape.rows * (shape.outputs + 1) * predictions
        return Cost(seconds, fit.memory + _CELL_BYTES * held + _CHARACTER_BYTES * self.characters)

    @property
    def _has_bag(self) -> bool:
        return isinstance(self.recipe.family, BootstrapFamily)


def fits_at_once(family: Family, shape: Shape, threads: int) -> int:
    """How many fits to run in parallel. Large ones run in turn, each with all the threads."""
    fit = family.cost(shape)
    if fit.seconds < _SECONDS_WORTH_A_THREAD:
        return 1
    each = fit.memory + _CELL_BYTES * shape.rows * shape.columns * (1 - 1 / DEFAULT_FOLDS)
    return min(threads, 1 + int(_SPARE_BYTES // each))
