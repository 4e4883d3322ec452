"""Scoring and explaining a row as a prior times one likelihood for each column."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Array, Floats, Integers
from models.core.stored import Stored, require
from models.data.table import Column, Features
from models.gaussian.bayes.spikes import Spikes
from models.gaussian.quadratic import FARTHEST, add_independent_normals, require_fit
from models.linear.scorer import LinearScorer, softmax, split_log_odds

#: Stands in for a probability of 0, so that a row impossible in every class still gets an answer.
LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False)
class Normals(Stored, tag="normals"):
    """A normal distribution for each class and `used` column: shapes are (n_classes, n_used)."""

    used: Integers
    means: Floats
    sds: Floats

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        limits = FARTHEST * self.sds.min(axis=0)
        log_peaks = -np.log(self.sds) - np.log(2 * np.pi) / 2
        return self.used, limits, self.means, 1 / self.sds, log_peaks

    def log_densities(self, values: Floats) -> Floats:
        """Shape (n_rows, n_used, n_classes), with 0 for a missing cell."""
        used, limits, means, inverse_sds, log_peaks = self.arrays
        with np.errstate(over="ignore"):
            z = np.minimum(np.abs(values[:, None, used] - means), limits) * inverse_sds
        return np.nan_to_num(log_peaks - z * z / 2).transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class BayesScorer(Scorer, tag="naive_bayes"):
    """`counts` scores the priors, categories, counts and words; `normals` adds the other numbers.

    `empty_texts` is each text column's log likelihood when it has no words, of shape (n_texts,
    n_classes). The two flags say whether numbers and words are read as merely present or absent.
    """

    log_priors: Floats
    counts: LinearScorer
    normals: Normals
    empty_texts: Floats
    binary_numbers: bool
    binary_words: bool
    spikes: Spikes | None = None

    def predict(self, features: Features) -> Floats:
        counted = self._counted(features)
        if not (len(self.normals.used) or self.binary_words):
            return self.counts.predict(counted)
        scores = self.counts.scores(counted)
        if self.binary_words:
            scores += present_texts(features) @ self.empty_texts
        add_independent_normals.compiled(features.values, *self.normals.arrays, scores)
        return softmax(scores)

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        logs = self.counts.effects(self._counted(features))
        logs[:, self.normals.used] = self.normals.log_densities(features.values)
        logs[:, len(features.columns) :] += present_texts(features)[..., None] * self.empty_texts
        base, contributions = split_log_odds(self.log_priors, logs, explained)
        describe = partial(self._details, logs, features.names, classes)
        return Explanation("log_odds", base, contributions, describe)

    def check(self, features: Features, outputs: int) -> None:
        if self.spikes is not None:
            self.spikes.check(features)
        self.counts.check(self._counted(features), outputs)
        normals, shape = self.normals, (outputs, len(self.normals.used))
        require_fit(
            normals.used,
            len(features.columns),
            (normals.means, shape),
            (normals.sds, shape),
            (np.exp(self.log_priors), (outputs,)),
            (self.empty_texts, (len(features.texts), outputs)),
        )
        require((normals.sds > 0).all(), "a column has no spread")

    def _counted(self, features: Features) -> Features:
        features = features if self.spikes is None else self.spikes.apply(features)
        return binarize(features, self.binary_numbers, self.binary_words)

    def _details(
        self, logs: Floats, names: list[str], classes: tuple[str, ...]
    ) -> list[dict[str, Any]]:
        """The textbook's working for each class. A column that was left out is not listed."""
        seen = np.flatnonzero(self.log_priors > -np.inf)
        log_priors, details = self.log_priors[seen].tolist(), []
        for row in logs[:, :, seen]:
            used = np.flatnonzero(row.any(axis=1))
            listed = [names[column] for column in used]
            working = {
                classes[k]: _working(log_prior, dict(zip(listed, own, strict=True)))
                for k, log_prior, own in zip(seen, log_priors, row[used].T.tolist(), strict=True)
            }
            details.append({"classes": working})
        return details


def binarize(features: Features, numbers: bool, words: bool) -> Features:
    """Make each number a category, `absent` or `present` (above 0), or each word's count 1."""
    if words and features.words is not None:
        ones = np.ones(len(features.words.counts))
        features = replace(features, words=features.words._replace(counts=ones))
    if numbers:
        columns, is_number = as_flags(features.columns)
        values = np.where(is_number, np.heaviside(features.values, 0), features.values)
        features = replace(features, columns=columns, values=values)
    return features


def present_texts(features: Features) -> Floats:
    """1 for each text that is there and 0 for a missing one, of shape (n_rows, n_texts)."""
    if features.words is None or features.words.missing is None:
        return np.ones((len(features), len(features.texts)))
    return (~features.words.missing).astype(np.float64)


@lru_cache(maxsize=64)
def as_flags(columns: tuple[Column, ...]) -> tuple[tuple[Column, ...], Array]:
    flags = tuple(
        Column(column.name, "category", ("absent", "present"))
        if column.kind == "number"
        else column
        for column in columns
    )
    return flags, np.array([column.kind == "number" for column in columns], np.bool_)


def _working(log_prior: float, log_likelihoods: dict[str, float]) -> dict[str, Any]:
    log_product = log_prior + sum(log_likelihoods.values())
    return {
        "prior": math.exp(log_prior),
        "likelihoods": {name: _exp(log) for name, log in log_likelihoods.items()},
        "product": _exp(log_product),
        "log_product": log_product,
    }


def _exp(log: float) -> float | None:
    """0 for what stands in for 0, and `None` for a density too large to hold."""
    if log <= math.log(LEAST_PROBABILITY):
        return 0.0
    return math.exp(log) if log < 709 else None
