"""Splines and interactions: further columns for a linear model, made from the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from models.base.scorer import Explanation, Scorer
from models.core.arrays import Floats, Integers
from models.core.jit import kernel, reads, writes
from models.core.stored import Stored, require
from models.data.table import Column, Features
from models.linear.cleaning import are_positions, require_same_levels
from models.linear.scorer import LARGEST_EFFECT, LinearScorer, split_log_odds
from models.linear.terms import Terms

#: Where a spline's knots go (Harrell, Regression Modeling Strategies, section 2.4.6).
KNOT_QUANTILES = (0.05, 0.275, 0.5, 0.725, 0.95)
FEWEST_KNOTS = 3
#: A factor counts as no larger than this, so that a product of two is finite.
LARGEST_FACTOR = 1e140


@dataclass(frozen=True, eq=False)
class Expansion(Stored, tag="expansion"):
    """Appends a column for each bend of a restricted cubic spline, then for each product.

    `bent` and `pairs` hold positions among the `factors`, which are terms of the given columns. A
    bend's `knots` are its own, and its spline's first and last two. `columns` are the result's.
    """

    columns: tuple[Column, ...]
    factors: Terms
    bent: Integers
    knots: Floats
    pairs: Integers

    @classmethod
    def learn(
        cls,
        features: Features,
        terms: Terms,
        copies: Floats | None,
        splines: Sequence[int],
        interactions: Sequence[tuple[int, int]],
    ) -> Self:
        """`splines` and `interactions` hold positions of columns, whose `terms` are given."""
        names, bent, knots, pairs = [], [], [], []
        for position in splines:
            term, places = terms.of_column(position).start, _knots(features, position, copies)
            for order, knot in enumerate(places[:-2], 1):
                names.append(terms.names[term] + "'" * order)
                bent.append(term)
                knots.append((knot, places[0], *places[-2:]))
        every = range(len(terms))
        for first, second in interactions:
            pairs += [
                (a, b)
                for b in every[terms.of_column(second)]
                for a in every[terms.of_column(first)]
            ]
        names += [f"{terms.names[a]}:{terms.names[b]}" for a, b in pairs]
        used = np.unique([*bent, *np.ravel(pairs)]).astype(np.int64)
        return cls(
            (*features.columns, *map(Column, names)),
            terms.select(used),
            np.searchsorted(used, bent),
            np.array(knots, np.float64).reshape(-1, 4),
            np.searchsorted(used, pairs).reshape(-1, 2),
        )

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """For each added column, the one or two columns that it is made from."""
        owners = self.factors.columns
        return [*zip(owners[self.bent].tolist()), *map(tuple, owners[self.pairs].tolist())]

    def knots_of(self, position: int) -> list[float]:
        return np.unique(self.knots[self.factors.columns[self.bent] == position]).tolist()

    def apply(self, features: Features) -> Features:
        values = np.empty((len(features.values), len(self.columns)))
        factors = self.factors.matrix(features)
        _expand.compiled(features.values, factors, self.bent, self.knots, self.pairs, values)
        return Features(self.columns, values, features.texts, features.words)


@dataclass(frozen=True, eq=False)
class ExpandedScorer(Scorer, tag="expanded_linear"):
    """`linear` was fitted on expanded features."""

    expansion: Expansion
    linear: LinearScorer

    def predict(self, features: Features) -> Floats:
        return self.linear.predict(self.expansion.apply(features))

    def explain(
        self, features: Features, explained: Integers, classes: tuple[str, ...]
    ) -> Explanation:
        """A product ab is shared by Shapley's rule: a takes (a - mean a) (b + mean b) / 2."""
        expansion, linear, factors = self.expansion, self.linear, self.expansion.factors
        bends = slice(len(features.columns), len(features.columns) + len(expansion.bent))
        products = slice(bends.stop, len(expansion.columns))
        expanded = linear.effects(expansion.apply(features))
        effects = np.delete(expanded, slice(bends.start, products.stop), axis=1)
        by_column = effects.transpose(1, 0, 2)
        np.add.at(by_column, factors.columns[expansion.bent], expanded[:, bends].transpose(1, 0, 2))
        values = factors.matrix(features).clip(-LARGEST_FACTOR, LARGEST_FACTOR).T
        means, slopes = factors.means[:, None], linear.slopes[:, products].T
        for own, other in expansion.pairs.T, expansion.pairs.T[::-1]:
            shares = (values[own] - means[own]) * (values[other] + means[other]) / 2
            parts = (shares[..., None] * slopes[:, None]).clip(-LARGEST_EFFECT, LARGEST_EFFECT)
            np.add.at(by_column, factors.columns[own], parts)
        at_means = factors.means[expansion.pairs].prod(axis=1) - linear.centres[products]
        bases = linear.intercepts + at_means @ slopes
        return Explanation("log_odds", *split_log_odds(bases, effects, explained))

    def check(self, features: Features, outputs: int) -> None:
        expansion = self.expansion
        expansion.factors.check(features)
        require_same_levels(expansion.columns, features)
        added = expansion.columns[len(features.columns) :]
        require(
            all(are_positions(a, len(expansion.factors)) for a in (expansion.bent, expansion.pairs))
            and expansion.knots.shape == (*expansion.bent.shape, 4)
            and expansion.pairs.shape == (len(added) - len(expansion.bent), 2)
            and all(column.kind == "number" for column in added),
            "its splines and interactions are not those of its columns",
        )
        self.linear.check(expansion.apply(features), outputs)


def _knots(features: Features, position: int, copies: Floats | None) -> Floats:
    """At the column's quantiles, or at those of its distinct values if ties leave too few."""
    cells = features.values[:, position]
    present = ~np.isnan(cells)
    if not present.any():
        return np.zeros(0)
    weights = None if copies is None else copies[present]
    knots = np.quantile(cells[present], KNOT_QUANTILES, method="inverted_cdf", weights=weights)
    if len(np.unique(knots)) < FEWEST_KNOTS:
        knots = np.quantile(np.unique(cells[present]), KNOT_QUANTILES, method="inverted_cdf")
    return np.unique(knots)


_MATRIX = reads(np.float64, 2)


@kernel(
    (_MATRIX, _MATRIX, reads(np.int64), _MATRIX, reads(np.int64, 2), writes(np.float64, 2)),
    serving=True,
)
def _expand(
    values: Floats, factors: Floats, bent: Integers, knots: Floats, pairs: Integers, result: Floats
) -> None:
    """A bend is that of `rms::rcs`. Past the last knot it is a line, whose cubes would cancel."""
    width, limit = values.shape[1], LARGEST_FACTOR
    for row in range(len(values)):
        for column in range(width):
            result[row, column] = values[row, column]
        for bend in range(len(bent)):
            own, first, before, last = (
                knots[bend, 0],
                knots[bend, 1],
                knots[bend, 2],
                knots[bend, 3],
            )
            value, span = min(factors[row, bent[bend]], limit), last - first
            rise = max(min(value, last) - own, 0.0) / span
            fall = max(min(value, last) - before, 0.0) / span
            cubic = span * (rise**3 - fall**3 * (last - own) / (last - before))
            slope = 3 * (last - own) / span * (before - own) / span
            result[row, width + bend] = cubic + slope * max(value - last, 0.0)
        for pair in range(len(pairs)):
            a = min(max(factors[row, pairs[pair, 0]], -limit), limit)
            b = min(max(factors[row, pairs[pair, 1]], -limit), limit)
            result[row, width + len(bent) + pair] = a * b
