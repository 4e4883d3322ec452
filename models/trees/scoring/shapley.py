"""Exact Shapley values of a sum of trees, for the game that TreeSHAP plays.

A split follows the row if its column is known, and otherwise goes both ways, by the training rows.
Let each column be known with chance t. A column's Shapley value is then the integral over t, from
0 to 1, of what knowing it adds (Owen, 1972). That is a polynomial, of a degree below the d columns
on a path, so d / 2 Gauss-Legendre points give it exactly (Wettenstein, Mitchell and Yu, 2026).

Say that the splits above a node, on its own column, pass the share `agreed` of the row and the
share `trained` of the training rows. Then the column is known at that node with chance

    known = t agreed / (t agreed + (1 - t) trained)

and the node sends `share + known (side - share)` to the right. So one pass down finds the chance
of reaching each node, and one pass up its mean leaf. Each takes eight values of t at once.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numba import types
from scipy import sparse
from scipy.special import roots_sh_legendre

from models.core.arrays import Array, Floats, Integers
from models.core.jit import inlined, kernel, reads, writes
from models.trees.intrinsics import add_lanes, advance, load, pointer, repeat, store
from models.trees.nodes import COLUMN_SHIFT, Trees
from models.trees.scoring.tracing import BOTH, link, side_of

_LANES = 8
#: The fields of a step. A node's slot is twice its depth, plus 1 unless it is a left child.
#: `_ABOVE` is the slot that the last split on the same column led to, or else the root's. A child
#: is its leaf's number plus 1, or 0 if it is a split.
_SPLIT, _SLOT, _ABOVE, _LEFT, _RIGHT = range(5)
_FIELDS = 5
_ROOT = 1
#: Keeps `trained` above 0 where a side's weight is lost in rounding.
_LEAST_SHARE = 1e-15


@dataclass(frozen=True, eq=False)
class Shapley:
    """The trees' splits as `steps` in preorder, with the training share that each sent right.

    `leaves` has a row of outputs for each child's number, and `means` is their training average.
    """

    leaves: sparse.csr_array
    means: Floats
    arguments: tuple[Any, ...]

    @classmethod
    def of(cls, trees: Trees, outputs: int, divisor: float) -> Self:
        nodes = trees.nodes.astype(np.int32, copy=False)
        rights, shares = link(nodes, trees.covers.astype(np.float32, copy=False))
        # A tree has one more leaf than it has splits.
        firsts = (trees.starts - np.arange(len(trees.starts))) // 2
        steps, widths = np.empty((firsts[-1], _FIELDS), np.int32), np.zeros(len(trees), np.int64)
        _lay_out(trees.starts, nodes, rights, trees.splits, steps, widths)
        shares = shares[nodes >= 0].clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        passes = -(-widths // (2 * _LANES))
        rules = np.concatenate([_rule(count) for count in range(1, max(passes.max(), 1) + 1)])
        room = int(steps[:, _SLOT].max(initial=0)) + 4, int(np.diff(firsts).max())

        entries = trees.amounts / divisor, trees.outputs, np.append(0, trees.leaf_starts)
        leaves = sparse.csr_array(entries, (len(trees.leaf_starts), outputs))
        covers, sizes = trees.covers.astype(np.float64), np.diff(firsts) + 1
        covers /= np.repeat(np.add.reduceat(covers, firsts[:-1] + np.arange(len(trees))), sizes)
        means = np.bincount(-nodes[nodes < 0], covers, leaves.shape[0]) @ leaves
        return cls(leaves, means, (firsts, steps, shares, trees.splits, passes, rules, *room))

    def payoffs(self, contrasts: Floats) -> Floats:
        """What each leaf is worth under each contrast, which is a row of weights for outputs."""
        return np.ascontiguousarray((self.leaves @ contrasts.T).T)

    def split(self, values: Floats, payoffs: Floats, chosen: Integers) -> tuple[Floats, Array]:
        """Each cell's Shapley value, where row `i` plays for `payoffs[chosen[i]]`.

        A cell that the trees average over is as good as unknown, so it gets 0. Those are marked.
        """
        contributions, averaged = np.zeros(values.shape), np.zeros(values.shape, np.uint8)
        _integrate.compiled(*self.arguments, values, payoffs, chosen, contributions, averaged)
        return contributions, averaged


@cache
def _rule(passes: int) -> Floats:
    """For each pass, its points, and their weights over t (1 - t), which every term shares."""
    points, weights = roots_sh_legendre(passes * _LANES)
    return np.hstack([v.reshape(-1, _LANES) for v in (points, weights / (points * (1 - points)))])


@kernel(
    (reads(np.int64), reads(np.int32), reads(np.int32), reads(np.int64, 2), writes(np.int32, 2),
     writes(np.int64)),
    serving=True,
)  # fmt: skip
def _lay_out(
    starts: Integers, nodes: Array, rights: Array, splits: Integers, steps: Array, widths: Integers
) -> None:
    """Fill in the steps, and for each tree the most columns on one path."""
    slots = np.empty(len(nodes), np.int32)
    # By depth, along the path to the node in hand. `seen` counts the columns so far.
    path, columns, seen = np.empty_like(slots), np.empty_like(slots), np.empty_like(slots)
    step = 0
    for tree in range(len(widths)):
        slots[starts[tree]] = _ROOT
        for node in range(starts[tree], starts[tree + 1]):
            if nodes[node] < 0:
                continue
            slot, left, right = slots[node], node + 1, rights[node]
            slots[left], slots[right] = (slot | 1) + 1, (slot | 1) + 2
            depth = above = slot >> 1
            path[depth], columns[depth] = slot, splits[nodes[node], 0] >> COLUMN_SHIFT
            while above and columns[above - 1] != columns[depth]:
                above -= 1
            seen[depth] = (seen[depth - 1] if depth else 0) + (above == 0)
            widths[tree] = max(widths[tree], seen[depth])
            steps[step, _SPLIT], steps[step, _SLOT] = nodes[node], slot
            steps[step, _ABOVE] = path[above]
            steps[step, _LEFT], steps[step, _RIGHT] = max(-nodes[left], 0), max(-nodes[right], 0)
            step += 1


@inlined
def _read(vectors: Any, at: int) -> Any:
    return load(advance(vectors, at * _LANES), _LANES)


@inlined
def _write(vectors: Any, at: int, vector: Any) -> None:
    store(advance(vectors, at * _LANES), vector)


@inlined
def _go_down(
    steps: Any, shares: Any, count: int, splits: Integers, row: Any, averaged: Any, rule: Any,
    passed: Any, reach: Any, notes: Any,
) -> None:  # fmt: skip
    """Note for each split what it sends right, and what a difference between its sides is worth."""
    one, t = repeat(1.0, _LANES), _read(rule, 0)
    _write(reach, _ROOT, _read(rule, 1))
    for i in range(count):
        step, share = advance(steps, i * _FIELDS), shares[i]
        split, slot, above = np.uint32(step[_SPLIT]), step[_SLOT], step[_ABOVE]
        column = splits[split, 0] >> COLUMN_SHIFT
        side = float(side_of(splits, split, row[column]))
        if side == BOTH:
            side, averaged[column] = share, 1
        agreed, trained, left = passed[2 * above], passed[2 * above + 1], (slot | 1) + 1
        passed[2 * left], passed[2 * left + 1] = agreed * (1 - side), trained * (1 - share)
        passed[2 * left + 2], passed[2 * left + 3] = agreed * side, trained * share

        as_known = t * repeat(agreed, _LANES)
        known = as_known / (as_known + (one - t) * repeat(trained, _LANES))
        pull, reached = known * repeat(side - share, _LANES), _read(reach, slot)
        to_right = repeat(share, _LANES) + pull
        _write(reach, left, reached * (one - to_right))
        _write(reach, left + 1, reached * to_right)
        _write(notes, 2 * i, to_right)
        _write(notes, 2 * i + 1, reached * (pull * (one - known)))


@inlined
def _go_up(
    steps: Any, count: int, splits: Integers, payoffs: Any, means: Any, notes: Any, credits: Any
) -> None:
    """A child's mean is its slot's plus its payoff, since slot 0 and payoff 0 are both zero."""
    for i in range(count - 1, -1, -1):
        step = advance(steps, i * _FIELDS)
        below, left, right = (step[_SLOT] | 1) + 1, step[_LEFT], step[_RIGHT]
        on_left = _read(means, below * (left == 0)) + repeat(payoffs[left], _LANES)
        on_right = _read(means, (below + 1) * (right == 0)) + repeat(payoffs[right], _LANES)
        rise = on_right - on_left
        _write(means, step[_SLOT], on_left + _read(notes, 2 * i) * rise)
        column = splits[np.uint32(step[_SPLIT]), 0] >> COLUMN_SHIFT
        credits[column] += add_lanes(_read(notes, 2 * i + 1) * rise)


@kernel(
    (reads(np.int64), reads(np.int32, 2), reads(float), reads(np.int64, 2), reads(np.int64),
     reads(float, 2), types.int64, types.int64, reads(float, 2), reads(float, 2), reads(np.int64),
     writes(float, 2), writes(np.uint8, 2)),
    serving=True,
)  # fmt: skip
def _integrate(
    firsts: Integers,
    steps: Array,
    shares: Floats,
    splits: Integers,
    passes: Integers,
    rules: Floats,
    slots: int,
    most_steps: int,
    values: Floats,
    payoffs: Floats,
    chosen: Integers,
    contributions: Floats,
    averaged: Array,
) -> None:
    room = np.empty((2 * slots + 2 * most_steps + 1) * _LANES)
    # Vectors start on a cache line. The passes share the slots, for reach and then for means.
    vectors = advance(pointer(room), -np.int64(room.ctypes.data >> 3) & _LANES - 1)
    passed, notes = advance(vectors, slots * _LANES), advance(vectors, 2 * slots * _LANES)
    _write(vectors, 0, repeat(0.0, _LANES))
    passed[2 * _ROOT] = passed[2 * _ROOT + 1] = 1.0
    for tree in range(len(passes)):
        first, count = firsts[tree], firsts[tree + 1] - firsts[tree]
        own, own_shares = advance(pointer(steps), first * _FIELDS), advance(pointer(shares), first)
        first_rule = passes[tree] * (passes[tree] - 1) // 2
        for row in range(len(values)):
            at = row * values.shape[1]
            cells, marks = advance(pointer(values), at), advance(pointer(averaged), at)
            worth = advance(pointer(payoffs), chosen[row] * payoffs.shape[1])
            credits = advance(pointer(contributions), at)
            for each in range(first_rule, first_rule + passes[tree]):
                rule = advance(pointer(rules), each * 2 * _LANES)
                _go_down(own, own_shares, count, splits, cells, marks, rule, passed, vectors, notes)
                _go_up(own, count, splits, worth, vectors, notes, credits)
    room[0] = 0  # Only pointers lead to it, so this keeps it from being freed before now.
