"""Small samples for the tests of linear models."""

import numpy as np

from models.data.encoder import Encoder
from models.data.table import Table
from models.families.logistic import Logistic
from models.family import Context, Sample
from models.training.runner import one_blas_thread


def encode(cells, kinds=None):
    table = Table.from_cells(cells, kinds)
    encoder = Encoder.learn(table)
    return encoder, encoder.encode(table)


def sample_of(columns, target, weights=None, kinds=None, **design):
    """`columns` maps names to cells, or is a matrix of numbers."""
    if isinstance(columns, np.ndarray):
        columns = {f"x{position}": cells for position, cells in enumerate(columns.T)}
    _, features = encode({name: np.asarray(c).tolist() for name, c in columns.items()}, kinds)
    classes, positions = np.unique(target, return_inverse=True)
    positive = 1 if len(classes) == 2 else None
    return Sample(features, positions, tuple(map(str, classes)), positive, weights, **design)


def overlapping(rows=300, numbers=4, classes=2, seed=0):
    """Numbers and classes that follow a logistic model, in which only the first two count."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, numbers))
    slopes = np.column_stack([np.linspace(-1, 1, classes), np.arange(classes) % 2 * -1.0])
    scores = values[:, :2] @ slopes.T + rng.gumbel(size=(rows, classes))
    return values, scores.argmax(axis=1)


def fit(sample, start=None, **options):
    with one_blas_thread():
        return Logistic(**options).learn(sample, Context(start=start))


def fitted_probabilities(sample, **options):
    return fit(sample, **options).scorer.predict(sample.features)


def by_term(summary):
    return {row["term"]: row for row in summary["coefficients"]}


def codes(fitted):
    return [notice.code for notice in fitted.notices]
