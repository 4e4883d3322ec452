"""Puts a foreign linear model on our scorer, with each feature's steps in its coefficients."""

from collections.abc import Sequence

import numpy as np

from models.base.scorer import Scorer
from models.core.arrays import Floats
from models.derived.derivation import Derivation
from models.foreign.columns import FIRST_LEVEL_SLOT, MISSING_SLOT, UNKNOWN_SLOT, Columns
from models.foreign.source import LARGEST, Feature, Linear, expect, unsupported
from models.linear.scorer import LinearScorer

#: A column that the scorer reads: its place among the inputs, its slopes, centre and fill.
_Term = tuple[int, Floats, float, float]


def fold_linear(linear: Linear, features: Sequence[Feature], columns: Columns) -> Scorer:
    """Where the source has no answer for a cell, the cell has no effect."""
    weights = np.array(linear.coefficients, np.float64)
    expect(weights.shape == (linear.outputs, len(features)), "its coefficients are miscounted")
    intercepts, flat = linear.intercepts + weights @ linear.means, np.zeros(linear.outputs)
    terms: list[_Term] = []
    effects, unanswered = {}, set()
    for position, category in columns.categories.items():
        columns.count_tests(category, linear.outputs * np.sum(columns.positions == position).item())
        terms.append((position, flat, 0.0, 0.0))
        effects[position] = np.zeros((len(category.slots), linear.outputs))
    each = zip(features, columns.positions.tolist(), weights.T, linear.means, strict=True)
    for feature, position, own, mean in each:
        if position in effects:
            departures = columns.categories[position].numbers(feature) - mean
            effects[position] += np.outer(np.nan_to_num(departures), own)
            when_missing = departures[MISSING_SLOT]
        else:
            when_zero, when_missing = feature.after_steps(np.array([0.0, np.nan]))
            if feature.is_flag:
                # Two readings of the column, which cancel unless their fills stand in for it.
                jump = own * (when_missing - when_zero)
                terms += [(position, jump, 0.0, 1.0), (position, -jump, 0.0, 0.0)]
                intercepts += own * (when_zero - mean)
            else:
                slope, filled = _slope(feature), mean if np.isnan(when_missing) else when_missing
                centre, fill = (mean - when_zero) / slope, (filled - when_zero) / slope
                terms.append((position, own * slope, centre, fill))
        unanswered |= {position} if np.isnan(when_missing) else set()
    columns.never_missing(unanswered)

    terms.sort(key=lambda term: term[0])
    kept, slopes, centres, fills = zip(*terms, strict=True)
    tables = {at: _in_our_order(columns.categories[at].by_slot(e)) for at, e in effects.items()}
    scorer = LinearScorer(
        intercepts,
        np.column_stack(slopes),
        np.array(centres, np.float64),
        np.array(fills, np.float64),
        np.cumsum([0, *(len(tables.get(position, ())) for position in kept)]),
        np.concatenate([np.empty((0, linear.outputs)), *tables.values()]),
        np.empty((0, linear.outputs)),
    )
    numbers = (intercepts, scorer.slopes, scorer.centres, scorer.fills, scorer.level_effects)
    expect(all(np.all(abs(each) < LARGEST) for each in numbers), "a coefficient is out of range")
    given = columns.encoder.columns
    if len(kept) == len(given):
        return scorer
    return Derivation(tuple(given[position] for position in kept), kept).wrap(scorer)


def _in_our_order(by_slot: Floats) -> Floats:
    return by_slot[[UNKNOWN_SLOT, *range(FIRST_LEVEL_SLOT, len(by_slot)), MISSING_SLOT]]


def _slope(feature: Feature) -> float:
    slope = 1.0
    for operation, operand in feature.steps:
        if operation in ("at_least", "at_most", "to_float32"):
            raise unsupported(f"it clips or rounds `{feature.column}` ahead of a linear model")
        if operation in ("multiply", "divide"):
            slope *= operand if operation == "multiply" else 1 / operand
    return slope
