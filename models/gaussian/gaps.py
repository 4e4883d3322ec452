"""Terms for missing cells. A flag is far from normal, so they are fitted after the densities."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from models.base.scorer import Explanation, Scorer
from models.class_options import Priors, class_priors
from models.core.arrays import Floats, Integers, Mask
from models.core.jit import kernel, reads, writes
from models.core.stored import require
from models.data.table import Features
from models.family import Fitted, Sample
from models.linear.cleaning import are_positions
from models.linear.design import Design
from models.linear.estimate import AUTO_STRENGTHS
from models.linear.hessian import Penalty
from models.linear.likelihood import Likelihood
from models.linear.preparation import Prepared
from models.linear.scorer import split_log_odds
from models.linear.solver import minimize
from models.linear.terms import Terms, gap_term

#: Gaps get a term if chance would spread them so unevenly over the classes less often than this.
TELLING_P_VALUE = 0.05
#: No class is shifted further, so that products of odds stay finite.
LARGEST_SHIFT = 300.0
_LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False)
class GapScorer(Scorer, tag="gap_terms"):
    """Adds to the log of each of `inner`'s probabilities an intercept, and a row of `effects` for
    each of the `flagged` columns that is missing.
    """

    inner: Scorer
    flagged: Integers
    intercepts: Floats
    effects: Floats

    def predict(self, features: Features) -> Floats:
        probabilities = self.inner.predict(features)
        _shift.compiled(features.values, self.flagged, self.intercepts, self.effects, probabilities)
        return probabilities

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        parts, logs = self.inner.explain(features, explained, classes), _logs(self.inner, features)
        effects = np.isnan(features.values[:, self.flagged, None]) * self.effects
        before, _ = split_log_odds(logs, effects[:, :0], explained)
        after, of_gaps = split_log_odds(logs + self.intercepts, effects, explained)
        parts.contributions[:, self.flagged] += of_gaps
        return replace(parts, base=parts.base + after - before)

    def check(self, features: Features, outputs: int) -> None:
        shapes = (self.intercepts, (outputs,)), (self.effects, (*self.flagged.shape, outputs))
        require(
            self.flagged.ndim == 1
            and are_positions(self.flagged, len(features.columns))
            and all(a.shape == s and a.dtype == float and np.isfinite(a).all() for a, s in shapes),
            "its terms for gaps are not those of its columns",
        )
        self.inner.check(features, outputs)


def with_gap_terms(
    fitted: Fitted, prepared: Prepared, sample: Sample, priors: Priors, patterns: dict[int, int]
) -> tuple[Fitted, dict[int, int]]:
    """Give the rows of each telling pattern of gaps, and the other rows, the risks that they have.

    `sample` is what `fitted` learned from. Also returns the `patterns` that got a term.
    """
    flagged = [p for p in sorted(set(patterns.values())) if _is_telling(prepared.gaps[p], sample)]
    if not flagged:
        return fitted, {}
    flags = np.column_stack([prepared.gaps[position] for position in flagged])
    shifts = _fit_shifts(flags, _logs(fitted.scorer, sample.features), sample, priors)

    def summarize() -> dict[str, Any]:
        names = ["intercept", *(gap_term(sample.features.columns[p].name) for p in flagged)]
        by_class = (dict(zip(sample.classes, row, strict=True)) for row in shifts.tolist())
        return fitted.summarize() | {"gap_terms": dict(zip(names, by_class, strict=True))}

    scorer = GapScorer(fitted.scorer, np.array(flagged, np.int64), shifts[0], shifts[1:])
    kept = {position: first for position, first in patterns.items() if first in flagged}
    return replace(fitted, scorer=scorer, summarize=summarize), kept


def _logs(scorer: Scorer, features: Features) -> Floats:
    return np.log(np.maximum(scorer.predict(features), _LEAST_PROBABILITY))


def _is_telling(gaps: Mask, sample: Sample) -> bool:
    """The likelihood-ratio test that every class has the same share of gaps."""
    weights = sample.weights if sample.counted else None
    counts = np.bincount(2 * sample.target + gaps, weights, 2 * sample.outputs).reshape(-1, 2)
    counts = counts[counts.any(axis=1)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    g = 2 * special.rel_entr(counts, expected).sum()
    return bool(special.chdtrc(len(counts) - 1, g) < TELLING_P_VALUE)


def _fit_shifts(flags: Mask, logs: Floats, sample: Sample, priors: Priors) -> Floats:
    """A logistic regression on the flags, offset by `logs`. Shape (1 + n_flags, n_classes)."""
    totals = sample.class_totals()
    present = np.flatnonzero(totals)
    target = np.searchsorted(present, sample.target)
    to_priors = class_priors(priors, sample)[present] * totals.sum() / totals[present]
    features = Features.from_numbers(flags.astype(np.float64))
    design = Design.build(features, Terms.learn(features), centred=False, threads=1)
    weights = sample.row_weights() * to_priors[target]
    likelihood = Likelihood.of(design, target, weights, len(present))
    offsets = (logs[:, present] - logs[:, present[:1]])[:, -likelihood.equations :]
    likelihood = replace(likelihood, offsets=np.ascontiguousarray(offsets))
    # A weak prior that the densities need no shift, which holds if they leave no doubt.
    ridge = AUTO_STRENGTHS["separation"] / np.append(1, design.units) ** 2
    penalty = Penalty.of(likelihood.equations, ridge > 0, ridge, np.zeros(design.width))
    unshifted = likelihood.at(np.zeros((likelihood.equations, design.width)))
    coefficients = design.to_original(minimize(likelihood, penalty, unshifted).coefficients)
    shifts = np.zeros((design.width, sample.outputs))
    shifts[:, present[-len(coefficients) :]] = coefficients.T
    return shifts


_MATRIX = reads(np.float64, 2)


@kernel((_MATRIX, reads(np.int64), reads(np.float64), _MATRIX, writes(np.float64, 2)), serving=True)
def _shift(
    values: Floats, flagged: Integers, intercepts: Floats, effects: Floats, probabilities: Floats
) -> None:
    for row in range(len(values)):
        total = 0.0
        for k in range(len(intercepts)):
            shift = intercepts[k]
            for flag in range(len(flagged)):
                value = values[row, flagged[flag]]
                shift += effects[flag, k] if value != value else 0.0
            probabilities[row, k] *= np.exp(min(max(shift, -LARGEST_SHIFT), LARGEST_SHIFT))
            total += probabilities[row, k]
        for k in range(len(intercepts)):
            probabilities[row, k] /= total
