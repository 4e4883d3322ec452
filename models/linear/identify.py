"""Finding the terms that maximum likelihood has no single, finite answer for."""

from collections.abc import Iterator

import numpy as np

from models.core.arrays import Floats, Integers, Mask
from models.linear.algebra import Cholesky, dependent_columns, undetermined_columns
from models.linear.design import Design
from models.linear.hessian import Penalty, fits_hessian
from models.linear.likelihood import NEGLIGIBLE, Likelihood, Point
from models.linear.solver import classifies_all, solve
from models.linear.terms import Terms

#: A term is collinear when others leave less than this share of it unexplained.
COLLINEAR = 5e-12
#: Below this share, rounding in sums of products may hide what is left.
SUSPECT = 1e-10
#: Among so many coefficients, a class of fewer rows than numbers all but surely separates, and
#: proving that takes fifty times as long as the fit.
MANY_COEFFICIENTS = 500
_OUTERMOST = 3


def constant_columns(likelihood: Likelihood) -> Mask:
    """Numbers that never vary. Centred on its median, such a number is all zeros."""
    design = likelihood.design
    constant = np.zeros(design.width, bool)
    unsure = np.flatnonzero(~design.numbers[:: -(-len(design) // 64)].any(axis=0))
    constant[1 + unsure] = [not design.numbers[:, number].any() for number in unsure]
    return constant


def is_wide(likelihood: Likelihood, terms: int) -> bool:
    """Whether there are more terms, the intercept among them, than distinct rows.

    With many classes, it is enough that there are more numbers than the rarest has rows.
    """
    design = likelihood.design
    is_large = likelihood.equations > 1 and likelihood.equations * terms >= MANY_COEFFICIENTS
    if (
        is_large
        and fits_hessian(likelihood)
        and np.bincount(likelihood.target).min() < design.dense.stop
    ):
        return True
    if len(design) < terms or len(design) > 4 * terms:
        return len(design) < terms
    probes = np.random.default_rng(0).normal(size=design.tabular)
    sums = (design.numbers * probes[design.dense]).sum(axis=1)
    if design.levels is not None:
        sums += design.levels @ probes[design.dense.stop :]
    # Few distinct rows also come from a copied category, which is plain collinearity.
    return len(design) / 4 <= len(np.unique(sums)) < terms and design.dense.stop > terms / 2


def collinear_columns(likelihood: Likelihood) -> Mask:
    """Terms that those before them determine, which R too leaves out."""
    design = likelihood.design
    order = np.concatenate([[0], design.places])
    collinear = np.zeros(design.width, bool)
    # Terms that are independent in some rows are independent in all.
    few = likelihood.thinned(max(4 * design.tabular, 2000))
    for rows in dict.fromkeys([few, likelihood]):
        gram = rows.design.gram(np.ones(len(rows.design)))
        tolerance = SUSPECT if rows is likelihood else 1e4 * SUSPECT
        collinear[order] = dependent_columns(gram[np.ix_(order, order)], tolerance)
        if not collinear.any():
            return collinear
    collinear[_cleared(design, gram, collinear[: design.tabular])] = False
    return collinear


def _cleared(design: Design, gram: Floats, suspect: Mask) -> Integers:
    """Suspect numbers of which the rows show that something is left, as of a year's cube."""
    numbers = 1 + np.flatnonzero(suspect[design.dense] & (gram.diagonal()[design.dense] > 0))
    if not len(numbers):
        return numbers
    others = Cholesky(gram[np.ix_(~suspect, ~suspect)])
    contrasts = np.zeros((design.tabular, len(numbers)))
    for contrast, number in zip(contrasts.T, numbers, strict=True):
        contrast[~suspect], contrast[number] = -others.solve(gram[number, ~suspect]), 1
    left = np.zeros((len(numbers), len(numbers)))
    for rows in design.blocks(design.dense.stop):
        residuals = contrasts[0] + design.numbers[rows] @ contrasts[design.dense]
        if design.levels is not None:
            residuals += design.levels[rows] @ contrasts[design.dense.stop :]
        left += residuals.T @ residuals
    real = left.diagonal() > COLLINEAR * gram.diagonal()[numbers]
    # Two suspects may have the same thing left.
    return numbers[real][~dependent_columns(left[np.ix_(real, real)], 1e4 * SUSPECT)]


def one_sided_levels(likelihood: Likelihood, terms: Terms) -> Mask:
    """Levels in which some class never occurs, and the intercept if a reference is one.

    Every other level of a column is measured against that one, so all share its fate.
    """
    design = likelihood.design
    concerned = np.zeros(design.width, bool)
    if design.levels is None:
        return concerned
    classes, first = likelihood.classes, design.dense.stop
    actual = np.repeat(likelihood.target, np.diff(design.levels.indptr))
    cells = design.levels.indices.astype(np.int64) * classes + actual
    counts = np.bincount(cells, minlength=design.levels.shape[1] * classes).reshape(-1, classes)
    concerned[first : design.tabular] = (counts == 0).any(axis=1)
    rows = np.bincount(likelihood.target, minlength=classes)
    for position in np.unique(terms.columns[~terms.is_number]):
        places = design.places[terms.of_column(position)]
        if (counts[places - first].sum(axis=0) == rows).any():
            concerned[[0, *places]] = True
    return concerned


def has_classes_apart(likelihood: Likelihood, kept: Mask) -> bool:
    """Whether a plane parts some outlying classes from all others, so that all columns separate.

    That takes a fit of two classes, which is far quicker than following them all to infinity.
    """
    penalty = Penalty.of(1, kept, np.zeros(len(kept)), np.zeros(len(kept)))
    for group in dict.fromkeys(_outlying_groups(likelihood, kept)):
        inside = np.isin(likelihood.target, group).astype(np.int64)
        alone = Likelihood.of(likelihood.design, inside, None, 2)
        if classifies_all(alone, solve(alone, penalty, tolerance=1e-6).point):
            return True
    return False


def _outlying_groups(likelihood: Likelihood, kept: Mask) -> Iterator[tuple[int, ...]]:
    """Each of the outermost classes: alone, and with those beyond the widest gap towards it."""
    design, members = likelihood.design, likelihood.target == np.arange(likelihood.classes)[:, None]
    means = design.totals(members / members.sum(axis=1, keepdims=True))[:, kept]
    gram = Cholesky(design.gram(np.ones(len(design)))[np.ix_(kept, kept)])
    likeness = means @ gram.inverse() @ means.T
    for k in np.argsort(-likeness.diagonal(), kind="stable")[:_OUTERMOST].tolist():
        order = np.argsort(likeness[k], kind="stable")
        yield (k,)
        yield tuple(sorted(order[1 + np.diff(likeness[k, order]).argmax() :].tolist()))


def separating_columns(likelihood: Likelihood, penalty: Penalty, point: Point) -> Mask:
    """Unpenalized terms that are running off to infinity at the end of a fit.

    A row that is fitted with certainty says nothing more about the coefficients. Those that the
    remaining rows, where classes overlap, do not determine are the ones that separate.
    """
    unpenalized = penalty.free & (penalty.ridge == 0)
    if classifies_all(likelihood, point) and not penalty.ridge.any():
        return unpenalized.any(axis=0)
    if point.fitted.min() > NEGLIGIBLE:
        return np.zeros(likelihood.design.width, bool)
    chosen = unpenalized.ravel()
    few = likelihood.thinned(max(4 * int(chosen.sum()), 2000))
    for rows in dict.fromkeys([few, likelihood]):
        fitted = point.fitted if rows is likelihood else rows.at(point.coefficients).fitted
        information = rows.information(rows.overlap(fitted))[np.ix_(chosen, chosen)]
        # Well under `COLLINEAR`, so that terms which were only just kept are not blamed.
        undetermined = undetermined_columns(information, COLLINEAR / 5)
        if not undetermined.any():
            break
    unpenalized[unpenalized] = undetermined
    return unpenalized.any(axis=0)
