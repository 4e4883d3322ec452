"""Penalized maximum likelihood by Newton's method."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Floats
from models.linear.hessian import Hessian, Penalty, is_exact
from models.linear.likelihood import Likelihood, Point

#: The squared error left in a typical row's log-odds, with a whole Hessian and without one.
EXACT, APPROXIMATE = 1e-23, 1e-14
#: A fit that crawls on with less than this to gain, in rows' worth of loss, has ended.
FLAT = 1e-10
MAX_NEWTON_STEPS, MAX_STEPS = 200, 2000
#: Without a whole Hessian, its stand-in is renewed after these numbers of steps.
_RENEWALS = (3, 8, 20, 45, 90, 180, 360)
#: A fit that has crawled so far without a whole Hessian takes one, if one fits.
_PATIENCE = 180


class WarmStart(NamedTuple):
    """Where a fit on similar rows ended, and its Hessian there if that is at hand."""

    coefficients: Floats
    information: Floats | None


class Solution(NamedTuple):
    """`point` is the last that was evaluated, at most one tiny step before `coefficients`."""

    coefficients: Floats
    point: Point
    converged: bool


def minimize(
    likelihood: Likelihood,
    penalty: Penalty,
    start: Point,
    tolerance: float = EXACT,
    information: Floats | None = None,
) -> Solution:
    """Descend from `start`. Where classes are separated, stop once the loss is flat."""
    point, hessian = start, Hessian(likelihood, penalty, start, information)
    exact, slow = hessian.exact, _slow_rate(likelihood)
    enough = likelihood.null_loss * (tolerance if exact else max(tolerance, APPROXIMATE))
    flat = max(FLAT * likelihood.least_weight, 1e-18 * likelihood.null_loss)
    unpenalized = not (penalty.ridge.any() or penalty.lasso.any())
    last_gain, renewed, wait = np.inf, 0, 1 if penalty.lasso.any() else _least_wait(likelihood)
    loose = replace(penalty, firm=False)
    for count in range(MAX_NEWTON_STEPS * wait if exact else MAX_STEPS):
        if count == _PATIENCE and not exact and is_exact(likelihood, loose):
            return minimize(likelihood, loose, point, tolerance)
        gradient = penalty.gradient(point)
        step = hessian.step(point, gradient)
        gain = -float(np.vdot(gradient, step))
        if information is not None and not count and not gain < point.loss:
            # No step gains so much: that Hessian's rows missed something, such as a rare column.
            return minimize(likelihood, penalty, start, tolerance)
        # After this step, about `gain * rate` will be left.
        rate = gain / last_gain if exact and count else 1
        if gain * min(rate, 1) <= enough:
            return Solution(point.coefficients + step * exact, point, True)
        if count and (rate > slow and count >= renewed + wait if exact else count in _RENEWALS):
            if exact and gain < flat and renewed == count - wait:
                return Solution(point.coefficients, point, True)
            hessian, renewed = Hessian(likelihood, penalty, point), count
            step = hessian.step(point, gradient)
            gain = -float(np.vdot(gradient, step))
        after = _search(likelihood, penalty, point, step, gradient, exact)
        if after is None:
            return Solution(point.coefficients, point, gain < 1e-9 * likelihood.null_loss)
        hessian.remember(point, after)
        point, last_gain = after, gain
        if unpenalized and classifies_all(likelihood, point):
            return Solution(point.coefficients, point, True)
    return Solution(point.coefficients, point, False)


def classifies_all(likelihood: Likelihood, point: Point) -> bool:
    """A loss this small leaves every row likelier in its own class than in all others."""
    return point.loss < 0.5 * likelihood.least_weight


def solve(
    likelihood: Likelihood,
    penalty: Penalty,
    guess: WarmStart | None = None,
    tolerance: float = EXACT,
) -> Solution:
    """Start from `guess`, or from a fit to some of the rows, if that beats the class shares."""
    if guess := guess or _rough_fit(likelihood, penalty):
        point = likelihood.at(guess.coefficients * penalty.free)
        if point.loss + penalty.value(point.coefficients) < likelihood.null_loss:
            return minimize(likelihood, penalty, point, tolerance, guess.information)
    return minimize(likelihood, penalty, likelihood.at(likelihood.null_coefficients()), tolerance)


def _rough_fit(likelihood: Likelihood, penalty: Penalty) -> WarmStart | None:
    few = likelihood.thinned(max(len(likelihood.target) // 16, 12 * int(penalty.free.sum()), 5000))
    if few is likelihood or not few.class_totals.all() or penalty.lasso.any():
        return None
    # A weak ridge holds whatever these few rows happen to separate.
    weak = 0.1 * few.design.totals(few.row_weights()[None], 2)[0] / len(few.target)
    weak[0] = 0
    weak[few.design.dense.stop :] += few.total / len(few.target)
    share = few.total / likelihood.total
    held = Penalty(penalty.free, penalty.ridge * share + weak, penalty.lasso, penalty.firm)
    rough = minimize(few, held, few.at(few.null_coefficients()), 1e-6)
    # Levels are often too rare for a few rows to estimate their Hessian.
    if few.design.sparse_parts or not is_exact(few, held):
        return WarmStart(rough.coefficients, None)
    information = few.information(few.doubted(rough.point.fitted))
    information.flat[:: len(information) + 1] += np.tile(weak, few.equations)
    return WarmStart(rough.coefficients, information / share)


def _slow_rate(likelihood: Likelihood) -> float:
    """The least progress in a step that does not call for a new Hessian, given what one costs."""
    passes = 2.5 + likelihood.equations * likelihood.design.dense.stop / 25
    return min(10 ** (-6 / passes), 0.5)


def _least_wait(likelihood: Likelihood) -> int:
    """With many classes a Hessian costs as much as dozens of steps, so each serves for several."""
    size = likelihood.equations * likelihood.design.dense.stop
    return max(size // 100, 1) if likelihood.equations > 1 else 1


def _search(
    likelihood: Likelihood,
    penalty: Penalty,
    point: Point,
    step: Floats,
    gradient: Floats,
    exact: bool,
) -> Point | None:
    """The point along `step` to go to next, or `None` if none is lower."""

    def height(at: Point) -> float:
        return at.loss + penalty.value(at.coefficients)

    def go(length: float) -> Point:
        moved = point.coefficients + length * step
        if not exact and penalty.lasso.any():
            moved[(moved * point.coefficients < 0) & (penalty.lasso > 0)] = 0
        return likelihood.at(moved)

    gain, before, length = -float(np.vdot(gradient, step)), height(point), 1.0
    rounding = 1e-14 * (before + likelihood.total)
    after = go(length)
    while not height(after) <= before - 1e-4 * length * gain + rounding:
        if length < 1e-30:
            return None
        length *= 0.5 if length > 1e-3 else 0.1
        after = go(length)
    # Far from the answer the loss is nearly exponential, and Newton's steps fall short.
    if length == 1 and exact and not penalty.lasso.any():
        while length < 8 and np.vdot(penalty.gradient(after), step) < -(0.3**length) * gain:
            length *= 2
            further = go(length)
            if not height(further) < height(after):
                break
            after = further
    return after
