"""The priors and conditional tables of a naive Bayes model."""

from typing import Any

import numpy as np

from models.core.arrays import Floats
from models.family import Sample
from models.gaussian.bayes.counts import CountTables, Tables
from models.gaussian.bayes.scorer import Normals

TELLING_WORDS = 20


def summarize(
    sample: Sample, priors: Floats, normals: Normals, counted: Tables, laplace: float
) -> dict[str, Any]:
    """`tables` maps each column to each class's parameters; `distributions` names their kind."""
    columns, tables, kinds = sample.features.columns, {}, {}

    def add(position: int, kind: str, fields: tuple[str, ...], rows: Floats) -> None:
        kinds[columns[position].name] = kind
        tables[columns[position].name] = {
            label: dict(zip(fields, row, strict=True))
            for label, row in zip(sample.classes, rows.tolist(), strict=True)
        }

    for position, means, sds in zip(normals.used, normals.means.T, normals.sds.T, strict=True):
        add(position, "gaussian", ("mean", "sd"), np.column_stack([means, sds]))
    shares = counted.amounts.probabilities(laplace)
    for position, share in zip(counted.amount_columns, shares.T, strict=True):
        add(position, "multinomial", ("probability",), share[:, None])
    for position, table in counted.levels.items():
        add(position, "categorical", columns[position].levels, table.probabilities(laplace))
    words = {}
    for text, table in zip(sample.features.texts, counted.words, strict=True):
        kinds[text.name] = "bernoulli" if counted.binary_words else "multinomial"
        telling = _telling_words(table, text.levels, laplace)
        words[text.name] = dict(zip(sample.classes, telling, strict=True))
    return {
        "priors": dict(zip(sample.classes, priors.tolist(), strict=True)),
        "counts": dict(zip(sample.classes, sample.class_totals().tolist(), strict=True)),
        "distributions": {name: kinds[name] for name in sample.features.names if name in kinds},
        "tables": {column.name: tables[column.name] for column in columns if column.name in tables},
        "telling_words": words,
    }


def _telling_words(
    table: CountTables, vocabulary: tuple[str, ...], laplace: float
) -> list[list[dict[str, Any]]]:
    """For each class, the words that are most times likelier in it than in the other classes."""
    counts, trials = table.counts, table.trials
    others = CountTables(counts.sum(axis=0) - counts, trials.sum() - trials, table.choices)
    # With no smoothing, every word that only one class uses would tie at infinity.
    smoothing = laplace if laplace > 1e-9 else 1
    ratios = table.probabilities(smoothing) / others.probabilities(smoothing)
    probabilities = table.probabilities(laplace)
    return [
        [
            {
                "word": vocabulary[word],
                "count": float(counts[k, word]),
                "probability": float(probabilities[k, word]),
                "log_ratio": float(np.log(ratios[k, word])),
            }
            for word in np.argsort(-ratios[k], kind="stable")[:TELLING_WORDS]
            if ratios[k, word] > 1 and counts[k, word] > 0
        ]
        for k in range(len(counts))
    ]
