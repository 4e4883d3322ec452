"""The terms of an additive model: a smooth curve for each number, and an effect for each level.

Numbers are read in a few dozen steps. A row is then one step of each column, so a pass over the
rows costs the same however bent the curves are, and each column's effect can be served as a tree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special
from scipy.optimize import isotonic_regression

from models.core.arrays import Array, Floats, Integers
from models.ensembles.additive_parts import Part
from models.ensembles.tree_sum import Binned
from models.trees.growing.bins import CODES, Bins, count_codes
from models.trees.nodes import COLUMN_SHIFT, IS_CATEGORY, MISSING_AVERAGED, Trees

#: A step spans this much of a number's normal scores, which leaves the tails finely cut.
_STEP = 0.15
#: A curve is a line in the value, a line in its normal score, and waves along its ranks. These are
#: their sizes under one ridge, and those of a number with two values, a level and the intercept.
_VALUE, _NORMAL, _WAVES, _FLAG, _LEVEL, _INTERCEPT = 1.0, 0.5, 1.0, 0.7, 2.0, 3.0
#: The size of a slope that all classes share, which the ridge then hardly shrinks.
_COMMON = 10.0
_FREQUENCIES = np.arange(2, 10)
#: The line in the value levels off this many standard deviations from the mean.
_REACH = 4


@dataclass(frozen=True, eq=False)
class Steps:
    """`of_codes[column, code]` is a row of one table of effects, whose last row is the intercept.

    `sizes` counts the training rows in each step, and `basis` turns coefficients into effects.
    """

    of_codes: Integers
    sizes: Floats
    basis: sparse.csr_array

    @classmethod
    def learn(cls, bins: Bins, rows: int) -> Self:
        """From the first `rows` of the bins."""
        width = min(int(count_codes(bins).max(initial=0)) + 2, CODES)
        tallies = [np.bincount(codes[:rows], minlength=width) for codes in bins.by_column]
        counts, edges = np.array(tallies, np.int64).reshape(-1, width), bins.edges[:, :width]
        present = counts * (np.arange(width) > 0)
        known = present.sum(axis=1, keepdims=True).clip(1)
        ranks = ((present.cumsum(axis=1) - present / 2) / known).clip(0.5 / known, 1 - 0.5 / known)
        rises = np.diff(np.floor(special.ndtri(ranks) / _STEP), axis=1, prepend=0) > 0
        rises[:, 1:] &= np.isfinite(edges[:, :-1])
        is_number = bins.levels == 0
        opens = np.where(is_number[:, None], rises, np.arange(width) <= bins.levels[:, None])
        opens[:, :2] = True
        of_codes = opens.cumsum().reshape(opens.shape) - 1
        owners, firsts = np.nonzero(opens)
        sizes = np.bincount(of_codes.ravel(), counts.ravel()).astype(np.float64)

        def mean_in_steps(cells: Floats) -> Floats:
            shares = counts / sizes[of_codes].clip(1)
            return np.bincount(of_codes.ravel(), (cells * shares).ravel())[on_curve]

        on_curve = is_number[owners] & (firsts > 0)
        rank, value = mean_in_steps(ranks), mean_in_steps(_middles(edges))
        curves = _curve_terms(owners[on_curve], sizes[on_curve], rank, value)
        return cls(of_codes, sizes, _basis(curves, owners, on_curve, sizes))

    def design(self, codes: Array) -> sparse.csr_array:
        """For each row of codes, a 1 at its step of each column, and at the intercept."""
        (rows, columns), size = codes.shape, self.basis.shape[0]
        places = np.full((rows, columns + 1), size - 1, np.int32)
        places[:, :-1] = self.of_codes.astype(np.int32)[np.arange(columns), codes]
        starts = np.arange(rows + 1) * (columns + 1)
        return sparse.csr_array((np.ones(places.size), places.ravel(), starts), (rows, size))

    def parts(self, binned: Binned, rows: Integers, scores: int, outputs: Integers) -> list[Part]:
        """A column moves only the score that `outputs` gives it, or every score if that is -1."""
        design = self.design(binned.bins.by_row[rows])
        if (outputs < 0).all():
            return [Part(design, self.basis, scores, slice(None))]
        of_steps = np.append(outputs.repeat(np.ptp(self.of_codes, axis=1) + 1), -1)
        shared, own = np.flatnonzero(of_steps < 0), np.flatnonzero(of_steps >= 0)
        at, steps = design[:, own].nonzero()
        places = at.astype(np.int64) * scores + of_steps[own[steps]], steps
        by_score = sparse.csr_array((np.ones(len(at)), places), (len(rows) * scores, len(own)))
        slopes = self._common_slopes(binned, outputs)[own]
        basis = sparse.hstack([self._basis_of(own), sparse.csr_array(slopes)], "csr")
        return [
            Part(design[:, shared], self._basis_of(shared), scores, shared),
            Part(by_score, basis, 1, (own[:, None], of_steps[own, None])),
        ]

    def _common_slopes(self, binned: Binned, outputs: Integers) -> Floats:
        """For each text, one line in all its scores. A rare class could not learn its own."""
        texts = np.cumsum(outputs == 0) - 1
        terms = np.zeros((len(self.sizes), texts[-1] + 1))
        for column in np.flatnonzero(outputs >= 0):
            cells = binned.sample.features.values[:, column]
            known = np.flatnonzero(~np.isnan(cells))
            steps, cells = self.of_codes[column, binned.bins.by_column[column, known]], cells[known]
            centred = cells - cells.sum() / max(len(cells), 1)
            np.add.at(terms[:, texts[column]], steps, centred / np.bincount(steps)[steps])
        return _COMMON * terms

    def _basis_of(self, steps: Integers) -> sparse.csr_array:
        basis = self.basis[steps]
        return basis[:, np.unique(basis.indices)]

    def ordered(self, effects: Floats, directions: Integers) -> Floats:
        """The nearest effects whose curves only rise, or only fall, as `directions` say."""
        effects = effects.copy()
        for column in np.flatnonzero(directions):
            curve = slice(self.of_codes[column, 1], self.of_codes[column, -1] + 1)
            sizes, rises = self.sizes[curve].clip(1e-3), directions[column] > 0
            nearest = isotonic_regression(effects[curve, 0], weights=sizes, increasing=rises)
            effects[curve, 0] = nearest.x
        return effects

    def spreads(self, effects: Floats) -> Floats:
        """The sum of squares of each column's effect about its mean, over the training rows."""
        firsts, weighted = self.of_codes[:, 0], self.sizes[:, None] * effects[:-1]
        squares = np.add.reduceat(weighted * effects[:-1], firsts)
        rows = np.add.reduceat(self.sizes, firsts)[:, None]
        return (squares - np.add.reduceat(weighted, firsts) ** 2 / rows).sum(axis=1).clip(0)

    def as_trees(self, effects: Floats, bins: Bins) -> Trees:
        """A balanced tree for each column, and a lone leaf for the intercept."""
        words = 1 + int(bins.levels.max(initial=0)) // 64
        starts, nodes = [0], []
        splits: list[list[int]] = []
        for column, of_codes in enumerate(self.of_codes):
            first, opening = int(of_codes[0]), np.flatnonzero(np.diff(of_codes, prepend=-1))
            pending = [(int(not bins.has_missing[column]), len(opening))]
            while pending:
                low, high = pending.pop()
                if high - low == 1:
                    nodes.append(~(first + low))
                    continue
                middle = (low + high) // 2
                nodes.append(len(splits))
                splits.append(_split_at(bins, column, int(opening[middle]), words))
                pending += [(middle, high), (low, middle)]
            starts.append(len(nodes))
        listed, scores = np.array([*nodes, ~len(self.sizes)], np.int32), effects.shape[1]
        return Trees(
            np.array([*starts, len(listed)]),
            listed,
            np.append(self.sizes, 1).clip(1e-3)[~listed[listed < 0]].astype(np.float32),
            np.array(splits, np.uint64).reshape(-1, 1 + words).view(np.int64),
            np.arange(len(effects) + 1) * scores,
            np.tile(np.arange(scores, dtype=np.int32), len(effects)),
            effects.ravel(),
        )


def _middles(edges: Floats) -> Floats:
    """A value for each code, on a scale where no square overflows."""
    above = np.where(np.isfinite(edges), edges, np.nan)
    above /= np.nan_to_num(abs(above)).max(axis=1, keepdims=True).clip(1e-300)
    below = np.roll(above, 1, axis=1)
    # The first and last codes reach half as far beyond their one edge as their neighbours span.
    first = above - np.nan_to_num(np.roll(above, -1, axis=1) - above) / 2
    last = below + np.nan_to_num(below - np.roll(below, 1, axis=1)) / 2
    ends = np.where(np.isnan(below), first, last)
    return np.nan_to_num(np.where(np.isnan(below + above), ends, (below + above) / 2))


def _curve_terms(owners: Integers, sizes: Floats, rank: Floats, value: Floats) -> Floats:
    """For each step of a number, its terms."""

    def standardized(cells: Floats) -> Floats:
        shares = sizes / np.bincount(owners, sizes).clip(1)[owners]
        cells = cells - np.bincount(owners, shares * cells)[owners]
        spreads = np.sqrt(np.bincount(owners, shares * cells**2))[owners]
        return cells / np.where(spreads > 1e-12, spreads, np.inf)

    bends = np.bincount(owners)[owners] > 2
    line = standardized(standardized(value).clip(-_REACH, _REACH))
    normal = standardized(special.ndtri(rank.clip(1e-9)))
    waves = _WAVES * np.cos(np.pi * _FREQUENCIES * rank[:, None]) / _FREQUENCIES
    bent = np.column_stack([_VALUE * line, waves]) * bends[:, None]
    return np.column_stack([np.where(bends, _NORMAL, _FLAG) * normal, bent])


def _basis(curves: Floats, owners: Integers, on_curve: Array, sizes: Floats) -> sparse.csr_array:
    """A number's steps share its terms. A level, a gap and the intercept have one each."""
    terms = curves.shape[1]
    alone = np.append(np.flatnonzero(~on_curve & (sizes > 0)), len(sizes))
    cells = np.concatenate([curves.ravel(), np.full(len(alone) - 1, _LEVEL), [_INTERCEPT]])
    steps = np.append(np.flatnonzero(on_curve).repeat(terms), alone)
    places = np.append(owners[on_curve, None] * terms + np.arange(terms), ~alone)
    used = cells != 0
    numbered = np.unique(places[used], return_inverse=True)[1]
    return sparse.csr_array((cells[used], (steps[used], numbered)))


def _split_at(bins: Bins, column: int, code: int, words: int) -> list[int]:
    """The split that sends right the codes from this one on."""
    head = column << COLUMN_SHIFT | (0 if bins.has_missing[column] else MISSING_AVERAGED)
    if levels := int(bins.levels[column]):
        right = (2 << levels) - (1 << code)
        return [head | IS_CATEGORY, *(right >> 64 * word & 2**64 - 1 for word in range(words))]
    return [head, int(bins.edges[column, code - 1].view(np.uint64)), *[0] * (words - 1)]
