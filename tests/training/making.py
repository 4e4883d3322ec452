"""Small labelled tables, and a short way to run a plan on them."""

import numpy as np
from pydantic import TypeAdapter

from models import catalog
from models.data.table import Column, Table
from models.reports.ranking import overall_auc
from models.reports.thresholds import Threshold
from models.training.evaluation import Evaluation
from models.training.plan import Plan
from models.training.recipe import Recipe
from models.training.rows import LabelledRows

_ALGORITHM = TypeAdapter(catalog.Algorithm)
_THRESHOLD = TypeAdapter(Threshold)


def family(algorithm):
    options = {"name": algorithm} if isinstance(algorithm, str) else algorithm
    return catalog.build(_ALGORITHM.validate_python(options))


def table_of(values):
    columns = tuple(Column(f"x{position}") for position in range(values.shape[1]))
    return Table(columns, np.ascontiguousarray(values, np.float64))


def rows_of(values, target, **more):
    table = values if isinstance(values, Table) else table_of(values)
    if np.asarray(target).dtype.kind == "f":
        return LabelledRows(table, target, (), **more)
    classes = tuple(map(str, range(int(max(target)) + 1)))
    positive = 1 if len(classes) == 2 else None
    return LabelledRows(table, np.asarray(target, np.int64), classes, positive, **more)


def shifted(rows=300, columns=4, shift=1.0, classes=2, seed=0):
    """Normal columns, of which the first has its mean moved by `shift` for each class."""
    random = np.random.default_rng(seed)
    target = random.permutation(np.arange(rows) % classes)
    values = random.normal(size=(rows, columns))
    values[:, 0] += shift * target
    return values, target


def plan(rows, algorithm, calibration="none", threshold=0.5, seed=0, **evaluation):
    recipe = Recipe(family(algorithm), calibration, _THRESHOLD.validate_python(threshold))
    return Plan(rows, recipe, Evaluation(**evaluation), seed)


def train(rows, algorithm, **options):
    return plan(rows, algorithm, **options).run()


def auc(outcome):
    return overall_auc(outcome.held_out.actual, outcome.held_out.predictions)


def codes(outcome):
    return [notice.code for notice in outcome.notices]
