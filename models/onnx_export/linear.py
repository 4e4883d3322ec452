"""The steps of linear and Gaussian models, in a graph. Each mirrors the kernel of its name."""

import numpy as np

from models.gaussian.bayes.scorer import Normals, as_flags
from models.gaussian.bayes.spikes import Spikes
from models.gaussian.discriminant.scorers import QuadraticScorer
from models.gaussian.quadratic import FARTHEST
from models.linear.cleaning import Cleaning
from models.linear.expansion import LARGEST_FACTOR, Expansion
from models.linear.scorer import LinearScorer
from models.linear.terms import Terms
from models.onnx_export.graph import Rows, Tensor, side_by_side


def linear_scores(scorer: LinearScorer, rows: Rows) -> Tensor:
    departures = rows.values.filled(scorer.fills) - scorer.centres
    scores = departures.clip(-scorer.limits, scorer.limits) @ scorer.slopes.T + scorer.intercepts
    categories = np.flatnonzero(np.diff(scorer.level_starts))
    if not len(categories):
        return scores
    slots = rows.slots(categories) + scorer.level_starts[categories]
    return scores + slots.look_up(scorer.level_effects).sum(keepdims=False)


def term_matrix(terms: Terms, rows: Rows) -> Tensor:
    """As `Terms.matrix`, for at least one term."""
    blocks = []
    for position in np.unique(terms.columns):
        if len(terms.known[position]):
            blocks.append(rows.slots(position).look_up(terms.coding(position)))
        else:
            fills = terms.fills[terms.of_column(position)]
            blocks.append(rows.values.columns([position]).filled(fills))
    return side_by_side(blocks)


def clean(cleaning: Cleaning, rows: Rows) -> Rows:
    blocks = [rows.values.clip(cleaning.lows, cleaning.highs)]
    if len(cleaning.flagged):
        blocks.append(rows.values.columns(cleaning.flagged).is_nan().as_floats())
    return Rows(cleaning.columns, side_by_side(blocks))


def expand(expansion: Expansion, rows: Rows) -> Rows:
    if not len(expansion.factors):
        return rows
    factors = term_matrix(expansion.factors, rows).clip(-LARGEST_FACTOR, LARGEST_FACTOR)
    blocks = [rows.values]
    if len(expansion.bent):
        blocks.append(_bends(expansion, factors.columns(expansion.bent)))
    if len(expansion.pairs):
        first, second = map(factors.columns, expansion.pairs.T)
        blocks.append(first * second)
    return Rows(expansion.columns, side_by_side(blocks))


def _bends(expansion: Expansion, values: Tensor) -> Tensor:
    own, first, before, last = expansion.knots.T
    span, within = last - first, values.op("Min", last)
    rise, fall = ((within - knot).op("Max", 0.0) / span for knot in (own, before))
    cubic = (rise * rise * rise - fall * fall * fall * ((last - own) / (last - before))) * span
    slope = 3 * (last - own) / span * (before - own) / span
    return cubic + (values - last).op("Max", 0.0) * slope


def quadratic_scores(scorer: QuadraticScorer, rows: Rows) -> Tensor:
    model = scorer.gaussians
    if not len(model.used):
        return rows.repeat(scorer.constants)
    cells, squares = term_matrix(model.terms, rows).columns(model.used), []
    for mean, whitener in zip(model.means, model.whiteners, strict=True):
        deviations = ((cells - mean) / model.scales).clip(-FARTHEST, FARTHEST)
        whitened = deviations @ np.tril(whitener).T
        squares.append((whitened * whitened).sum())
    return side_by_side(squares) * -0.5 + scorer.constants


def log_densities(normals: Normals, rows: Rows) -> Tensor:
    used, limits, *by_class = normals.arrays
    cells, totals = rows.values.columns(used), []
    is_missing = cells.is_nan()
    for means, inverse_sds, log_peaks in zip(*by_class, strict=True):
        z = (cells - means).clip(-limits, limits) * inverse_sds
        totals.append(is_missing.where(0.0, z * z * -0.5 + log_peaks).sum())
    return side_by_side(totals)


def mark_others(spikes: Spikes, rows: Rows) -> Rows:
    usual = np.full(len(rows.columns), np.nan)
    usual[spikes.positions] = spikes.usual
    others = rows.values.op("Equal", usual).op("Not").as_floats()
    is_kept = rows.values.is_nan().op("Or", np.isnan(usual))
    return Rows(spikes.columns, is_kept.where(rows.values, others))


def binarize(rows: Rows) -> Rows:
    columns, is_number = as_flags(rows.columns)
    is_kept = rows.values.is_nan().op("Or", ~is_number)
    return Rows(columns, is_kept.where(rows.values, rows.values.op("Greater", 0.0).as_floats()))
