"""Bootstrap samples, and what a forest says of the rows that each tree did not draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from models.arrays import Array, Floats, Integers
from models.errors import BadInput
from models.family import Sample
from models.jit import kernel, reads, subroutine, writes
from models.trees.nodes import Trees
from models.trees.scorer import pack_in_turn
from models.trees.threads import cut, map_in_threads

_CURVE_POINTS = 12
_CELLS_A_MASK = 16_000_000
_ROWS_A_THREAD = 20_000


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


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """`predictions` is NaN for a row that every tree drew. `curve` is the error as trees join."""

    predictions: Floats
    curve: list[dict[str, Any]]


def score_out_of_bag(trees: Trees, bootstrap: Bootstrap, sample: Sample, threads: int) -> OutOfBag:
    rows, values = len(sample), sample.features.values
    threads = min(threads, 1 + rows // _ROWS_A_THREAD)
    totals, voters = np.zeros((rows, sample.outputs)), np.zeros(rows, np.int32)
    shares = [slice(part.start, part.stop) for part in cut(range(rows), rows // threads + 1)]

    def add(members: range) -> None:
        for part, packed in pack_in_turn(trees, members):
            masks = map_in_threads(lambda m: bootstrap.left_out(m, sample.groups), part, threads)
            wanted = np.array(list(masks))
            np.add(voters, wanted.sum(axis=0, dtype=np.int32), out=voters)
            tasks = [(packed, totals[s], values[s], wanted[:, s].copy()) for s in shares]
            list(map_in_threads(lambda task: task[0].add_to(*task[1:]), tasks, threads))

    curve, done = [], 0
    for size in np.unique(np.geomspace(1, len(trees), _CURVE_POINTS).round().astype(int)).tolist():
        for members in cut(range(done, size), max(1, _CELLS_A_MASK // rows)):
            add(members)
        curve.append({"learners": size, "error": _error(totals, voters, sample)})
        done = size
    with np.errstate(invalid="ignore"):
        totals /= voters[:, None]
    return OutOfBag(totals, curve)


def _error(totals: Floats, voters: Array, sample: Sample) -> float | None:
    """The share of rows misclassified, or a regression's root mean squared error."""
    weights = sample.row_weights() * (voters > 0)
    if not weights.any():
        return None
    if sample.classes:
        return float(np.average(totals.argmax(axis=1) != sample.target, weights=weights))
    misses = totals[:, 0] / np.maximum(voters, 1) - sample.target
    unit = np.abs(misses).max() or 1.0
    return float(unit * np.sqrt(np.average((misses / unit) ** 2, weights=weights)))


@subroutine
def _mix(state: Any) -> Any:
    """The output function of the SplitMix64 generator (Steele, Lea and Flood 2014)."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@kernel((types.int64, reads(np.int64), reads(float), writes(float)))
def _draw(seed: int, candidates: Integers, weights: Floats, drawn: Floats) -> None:
    """Draw evenly among the rows that have weight, so that a heavy row is out of bag as often.

    A draw of a heavy row counts for its weight. A light row is kept with its weight as the
    chance, since a fully grown tree would give it a leaf of its own however little it weighed.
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
