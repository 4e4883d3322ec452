"""What a request will take, from its shape alone."""

import dataclasses

from models.encoder import MAX_LEVELS
from models.family import BootstrapFamily, Cost, Family, Shape
from models.training.evaluation import DEFAULT_FOLDS, DEFAULT_RESAMPLES, Evaluation
from models.training.recipe import Recipe
from models.training.rows import Rows

_CELL_BYTES = 8
#: Copying a fold's rows and scanning them for the encoder.
_SECONDS_A_CELL = 5e-9
_SECONDS_A_FIT = 5e-4
#: Inner folds for a calibration or a threshold rule, in units of one fit.
_INNER_FITS = 2
#: What fits that run side by side may add to the memory of running them one at a time.
_SPARE_BYTES = 192 * 2**20
#: A shorter fit is mostly Python, which threads only slow down.
_SECONDS_WORTH_A_THREAD = 0.01


def shape_of(rows: Rows) -> Shape:
    columns = rows.table.columns
    terms = sum(min(len(c.levels), MAX_LEVELS) if c.kind == "category" else 1 for c in columns)
    return Shape(len(rows), len(columns), terms, len(rows.classes) or 1)


def count_refits(family: Family, evaluation: Evaluation, units: int) -> int:
    """The fits made only to be measured. `units` is the number of groups, or else of rows."""
    if evaluation.allows_bag() and isinstance(family, BootstrapFamily):
        return 0
    if evaluation.method in ("auto", "cross_validation"):
        return min(evaluation.folds or DEFAULT_FOLDS, units)
    if evaluation.method == "bootstrap":
        return evaluation.resamples or DEFAULT_RESAMPLES
    return units if evaluation.method == "leave_one_out" else 0


def estimate(recipe: Recipe, evaluation: Evaluation, shape: Shape, units: int) -> Cost:
    """Seconds on one core, and peak bytes, for the whole plan."""
    fit = recipe.family.cost(shape)
    cells = shape.rows * shape.columns
    refits = count_refits(recipe.family, evaluation, units)
    inner = recipe.needs_unseen and not isinstance(recipe.family, BootstrapFamily)
    fits = (refits + 1) * (1 + _INNER_FITS * inner)
    copies = 1 + (refits > 0 or evaluation.method == "holdout") + inner
    # Each fit's predictions are held beside the pooled ones, which a report copies once more.
    predictions = 3 + (0.37 * refits if evaluation.method == "bootstrap" else 0)
    held = cells * copies + shape.rows * (shape.outputs + 1) * predictions
    seconds = fits * (fit.seconds + cells * _SECONDS_A_CELL + _SECONDS_A_FIT)
    return Cost(seconds, fit.memory + _CELL_BYTES * held)


def lanes(family: Family, shape: Shape, threads: int) -> int:
    """How many fits to run side by side. Large ones run in turn, each with all the threads."""
    fit = family.cost(shape)
    if fit.seconds < _SECONDS_WORTH_A_THREAD:
        return 1
    each = fit.memory + _CELL_BYTES * shape.rows * shape.columns
    return min(threads, 1 + int(_SPARE_BYTES // each))


def nested(family: Family) -> list[Family]:
    """The algorithms that this one's options hold."""
    values = [getattr(family, field.name) for field in dataclasses.fields(family)]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, Family)]


def nesting(family: Family) -> int:
    return 1 + max(map(nesting, nested(family)), default=0)


def count_estimators(family: Family) -> int:
    """The base models in the fitted model: ten bags of a 100-tree forest hold 1,000."""
    counts = [count_estimators(inner) for inner in nested(family)] or [1]
    each = max(counts) if family.name == "auto" else sum(counts)
    return (getattr(family, "n_estimators", None) or 1) * each
