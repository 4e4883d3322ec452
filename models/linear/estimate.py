"""From a likelihood to coefficients: which terms to keep, which to penalize, and how much."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.core.errors import BadInput
from models.linear import identify
from models.linear.hessian import FIRM, MAX_EXACT, Penalty, fits_hessian, is_costly, is_exact
from models.linear.likelihood import Likelihood
from models.linear.solver import Solution, WarmStart, minimize, solve
from models.linear.strength import Shrinkage, Trial, best_strength, spreads, try_strengths
from models.linear.terms import Terms

#: Why a column of the design is penalized though the request did not ask for it.
Reason = Literal["separation", "text", "wide", "large"]

#: As a prior, 0.16 is a standard deviation of 2.5 in the log-odds for each unit of a term.
AUTO_STRENGTHS: dict[Reason, float] = {"separation": 0.16, "text": 1, "wide": 1, "large": 1}
#: With no penalty, this trace of one still pins separating terms to a finite answer.
TRACE = 1e-6


@dataclass(frozen=True, eq=False)
class Estimate:
    """The masks have an entry for each column of the design."""

    likelihood: Likelihood
    solution: Solution
    penalty: Penalty
    constant: Mask
    collinear: Mask
    concerned: dict[Reason, Mask] = field(default_factory=dict)
    strength: float | None = None
    trials: list[Trial] = field(default_factory=list)

    @cached_property
    def information(self) -> Floats | None:
        """The Hessian of the loss at the answer, if a whole one fits."""
        likelihood = self.likelihood
        if likelihood.design.words is not None or not fits_hessian(likelihood):
            return None
        return likelihood.information(likelihood.at(self.solution.coefficients).fitted)


def estimate_penalized(
    likelihood: Likelihood,
    kind: Literal["l1", "l2"],
    strength: float | None,
    groups: Integers | None,
    seed: int,
    guess: WarmStart | None,
) -> Estimate:
    constant = identify.constant_columns(likelihood)
    row_weight = likelihood.total / len(likelihood.target)
    shrinkage = Shrinkage(kind, likelihood.equations, ~constant, spreads(likelihood), row_weight)
    trials = []
    if strength is None:
        trials = try_strengths(likelihood, shrinkage, groups, seed)
        strength = best_strength(trials)
    penalty = shrinkage.at(strength)
    if kind == "l2":
        solution = _solve(likelihood, penalty, guess)
    else:  # The lasso may have several equally good answers, which a guess would choose among.
        start = _along_path(likelihood, shrinkage, strength) if is_costly(likelihood) else None
        solution = solve(likelihood, penalty, start)
    nothing = np.zeros_like(constant)
    return Estimate(likelihood, solution, penalty, constant, nothing, {}, strength, trials)


def _along_path(likelihood: Likelihood, shrinkage: Shrinkage, strength: float) -> WarmStart:
    """Straight from zero, nearly every coefficient would enter and have to leave again."""
    point, path = likelihood.at(likelihood.null_coefficients()), shrinkage.path(likelihood)
    for stronger in path[path > strength].tolist():
        point = minimize(likelihood, shrinkage.at(stronger), point, tolerance=1e-3).point
    return WarmStart(point.coefficients, None)


def estimate_plain(
    likelihood: Likelihood,
    terms: Terms,
    kind: Literal["auto", "none"],
    strength: float | None,
    guess: WarmStart | None,
    row_weight: float,
) -> Estimate:
    """Maximum likelihood, with a ridge on just the terms for which that has no answer.

    The default ridges are in units of `row_weight`, the weight of one observed row.
    """
    design = likelihood.design
    columns = np.arange(design.width)
    constant = identify.constant_columns(likelihood)
    collinear, kept = np.zeros_like(constant), ~constant
    concerned: dict[Reason, Mask] = {"text": columns >= design.tabular}
    if kind == "none":
        _require_no_need_of_penalty(likelihood)

    def strength_for(reason: Reason) -> float:
        return strength or row_weight * (TRACE if kind == "none" else AUTO_STRENGTHS[reason])

    def penalty_of(part: Likelihood) -> Penalty:
        ridge, width = np.zeros(design.width), part.design.width
        for reason, members in concerned.items():
            ridge[members] = strength_for(reason)
        ridge = ridge[:width] * spreads(part) ** 2 if ridge[:width].any() else ridge[:width]
        firm = bool(ridge.any()) and strength_for("separation") >= FIRM * row_weight
        return Penalty.of(part.equations, kept[:width], ridge, np.zeros(width), firm=firm)

    tabular = kept & (columns < design.tabular)
    solution = None
    if kind == "auto" and identify.is_wide(likelihood, int(tabular.sum())):
        concerned["wide"] = tabular
    elif kind == "auto" and not fits_hessian(likelihood):
        concerned["large"] = tabular
    else:
        collinear = identify.collinear_columns(likelihood) & kept
        kept &= ~collinear
        concerned["separation"] = identify.one_sided_levels(likelihood, terms) & kept
        # Words are penalized, so they cannot add to a separation or cure one.
        plain = likelihood.without_words()
        if is_costly(plain):
            solution = _find_separated(plain, kept, concerned["separation"], guess)
        else:
            solution = _solve_separated(plain, penalty_of, concerned["separation"], guess)
        if kind == "none" and concerned["separation"].any():
            # So faint a penalty leaves the loss too flat to erase where the fit started.
            solution = None
    penalty = penalty_of(likelihood)
    if solution is None or design.words is not None:
        solution = _solve(likelihood, penalty, None)
    found = {reason: members for reason, members in concerned.items() if members.any()}
    strongest = max(map(strength_for, found), default=None)
    return Estimate(likelihood, solution, penalty, constant, collinear, found, strongest)


def _solve_separated(
    likelihood: Likelihood,
    penalty_of: Callable[[Likelihood], Penalty],
    separated: Mask,
    guess: WarmStart | None,
) -> Solution:
    """Fit, adding to `separated` whatever runs off to infinity, until nothing does."""
    width = likelihood.design.width
    while True:
        penalty = penalty_of(likelihood)
        solution = _solve(likelihood, penalty, guess)
        found = identify.separating_columns(likelihood, penalty, solution.point)
        if not found[1:].any():
            return solution
        separated[:width] |= found


def _find_separated(
    likelihood: Likelihood, kept: Mask, separated: Mask, guess: WarmStart | None
) -> Solution | None:
    """As `_solve_separated`, but on fewer columns, and with a solution only if none separates.

    A column with a ridge cannot run off, so the search leaves it out.
    """
    width = likelihood.design.width
    while True:
        is_whole = not separated.any()
        columns = (kept & ~separated)[:width] | is_whole
        columns[0] = True
        part = (
            likelihood if is_whole else replace(likelihood, design=likelihood.design.only(columns))
        )
        free, none = kept[:width][columns], np.zeros(part.design.width)
        found = free
        if free[1:].any() and not identify.has_classes_apart(part, free):
            penalty = Penalty.of(part.equations, free, none, none)
            solution = _solve(part, penalty, guess if is_whole else None)
            found = identify.separating_columns(part, penalty, solution.point)
            if is_whole and not found[1:].any():
                return solution
        if not found[1:].any():
            return None
        separated[:width][columns] |= found


def _solve(likelihood: Likelihood, penalty: Penalty, guess: WarmStart | None) -> Solution:
    # A fit without a whole Hessian stops earlier, where its start would still show.
    if guess is None or not is_exact(likelihood, penalty):
        return solve(likelihood, penalty)
    start = guess.coefficients
    if likelihood.equations > 1:
        start = start - np.where(penalty.free[0], start.mean(axis=0), start[0])
    return solve(likelihood, penalty, WarmStart(start, guess.information))


def _require_no_need_of_penalty(likelihood: Likelihood) -> None:
    if likelihood.design.words is not None:
        cause = "a text column"
    elif not fits_hessian(likelihood):
        cause = (
            f"{likelihood.design.tabular:,} terms, {likelihood.classes:,} classes and "
            f"{len(likelihood.target):,} rows (the limits are {MAX_EXACT:,} coefficients, and "
            "two terms a row)"
        )
    else:
        return
    raise BadInput(
        "penalty_needed",
        f"Logistic regression cannot be fitted to {cause} with `penalty` set to `none`. "
        "Use `auto`, `l2` or `l1`, or fewer features.",
    )
