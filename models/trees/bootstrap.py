"""Bootstrap samples."""

from typing import Any

import numpy as np
from numba import types

from models.core.arrays import Array, Floats, Integers
from models.core.errors import BadInput
from models.core.jit import kernel, reads, subroutine, writes


def relative_weights(weights: Floats | None, rows: int) -> Floats:
    """Weights on a scale where those above zero average 1."""
    if weights is None:
        return np.ones(rows)
    if not weights.any():
        raise BadInput("invalid_weights", "Every row's weight is zero; some must be above it.")
    shrunk = weights / weights.max()
    return shrunk / shrunk[shrunk > 0].mean()


class Bootstrap:
    """Draws that depend only on the seed and the member, whatever thread or machine asks."""

    def __init__(self, weights: Floats | None, rows: int, seed: int, members: int) -> None:
        self._rows = rows
        self._weights = np.empty(0) if weights is None else relative_weights(weights, rows)
        if len(self._weights):
            self._weights /= np.sqrt(np.mean(self._weights[self._weights > 0] ** 2))
        self._candidates = np.flatnonzero(self._weights)
        states = np.random.SeedSequence(seed).generate_state(2 * members, np.uint64)
        self._seeds = states.view(np.int64).reshape(members, 2).tolist()

    def draw(self, member: int) -> Floats:
        """Each row's weight in the member's sample."""
        drawn = np.zeros(self._rows)
        _draw(self._seeds[member][0], self._candidates, self._weights, drawn)
        return drawn

    def growing_seed(self, member: int) -> int:
        return self._seeds[member][1]

    def left_out(self, member: int, groups: Integers | None) -> Array:
        """The rows of which the member drew neither the row itself nor another of its group."""
        drawn = self.draw(member)
        return drawn == 0 if groups is None else (np.bincount(groups, drawn) == 0)[groups]


@subroutine
def _mix(state: Any) -> Any:
    """The output function of the SplitMix64 generator (Steele, Lea and Flood 2014)."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@kernel((types.int64, reads(np.int64), reads(float), writes(float)))
def _draw(seed: int, candidates: Integers, weights: Floats, drawn: Floats) -> None:
    """Draw evenly among the rows that have weight, so that a heavy row is out of bag as often.

    Weights are relative to their root mean square. A draw of a heavier row counts for its weight.
    A lighter row is kept with its weight as the chance, since a fully grown tree would give it a
    leaf of its own however little it weighed.
    """
    count = np.uint64(len(candidates) or len(drawn))
    state, half = np.uint64(seed), np.uint64(32)
    empty = len(drawn) > 0
    while empty:
        for _ in range(count):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = _mix(state)
            pick = (bits >> half) * count >> half
            if len(weights) == 0:
                drawn[pick] += 1
                empty = False
            elif np.uint32(bits) < weights[candidates[pick]] * 2.0**32:
                drawn[candidates[pick]] += max(weights[candidates[pick]], 1.0)
                empty = False
