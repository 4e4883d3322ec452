"""Each scorer's `predict`, in a graph. The tests fail for a scorer that is not registered here."""

from functools import reduce, singledispatch
from operator import add

import numpy as np

from models.base.calibration import CalibratedScorer
from models.base.scorer import Scorer
from models.core.arrays import Floats
from models.data.encoder import POOLED_STEP
from models.derived.derivation import DerivedScorer
from models.derived.gaps import GapScorer as MarkedGapScorer
from models.derived.levels import FIRST_LEVEL_SLOT, MISSING_SLOT, UNKNOWN_SLOT
from models.ensembles.committee import Committee
from models.gaussian.bayes.scorer import BayesScorer
from models.gaussian.discriminant.scorers import PooledScorer, QuadraticScorer
from models.gaussian.gaps import LARGEST_SHIFT, GapScorer
from models.linear.cleaning import CleanedScorer
from models.linear.expansion import ExpandedScorer
from models.linear.scorer import LinearScorer
from models.onnx_export import linear
from models.onnx_export.calibrators import calibrate
from models.onnx_export.graph import Rows, Tensor, cannot_export, side_by_side
from models.onnx_export.trees import sum_of_trees
from models.trees.scoring.scorer import TreeScorer


@singledispatch
def predict(scorer: Scorer, rows: Rows, outputs: int) -> Tensor:
    raise cannot_export(f"ONNX lacks its scorer, {scorer.tag!r}")


@predict.register
def _calibrated(scorer: CalibratedScorer, rows: Rows, outputs: int) -> Tensor:
    return calibrate(scorer.calibrator, predict(scorer.inner, rows, outputs), outputs)


@predict.register
def _committee(scorer: Committee, rows: Rows, outputs: int) -> Tensor:
    answers = [predict(member, rows, outputs) for member in scorer.members]
    if scorer.hard:
        answers = [each.op("Equal", each.max()).as_floats().normalized() for each in answers]
    total = reduce(add, (each * share for each, share in zip(answers, scorer.shares, strict=True)))
    return (total * 1e14).op("Round") / 1e14 if scorer.hard else total


@predict.register
def _trees(scorer: TreeScorer, rows: Rows, outputs: int) -> Tensor:
    sums = sum_of_trees(scorer.trees, rows, len(scorer.base)) / float(scorer.divisor) + scorer.base
    if scorer.link == "logistic":
        sums = sums * [0.0, 1.0]
    return sums if scorer.link == "identity" else sums.softmax()


@predict.register
def _derived(scorer: DerivedScorer, rows: Rows, outputs: int) -> Tensor:
    derivation = scorer.derivation
    blocks = [rows.values.columns(derivation.kept)] if derivation.kept else []
    blocks += [_level_numbers(rows.values.columns(at), table) for at, table in derivation.levels]
    return predict(scorer.scorer, Rows(derivation.columns, side_by_side(blocks)), outputs)


def _level_numbers(codes: Tensor, table: Floats) -> Tensor:
    """Each cell's row of the `table`, found as by `slot_of`."""
    whole = codes.op("Floor")
    slots = whole + (codes - whole) / POOLED_STEP + float(FIRST_LEVEL_SLOT)
    is_unknown = codes.op("Less", 0.0).op("Or", slots.op("Greater", len(table) - 1.0))
    slots = is_unknown.where(float(UNKNOWN_SLOT), slots).filled(float(MISSING_SLOT))
    return slots.as_integers().look_up(table)


@predict.register
def _marked_gaps(scorer: MarkedGapScorer, rows: Rows, outputs: int) -> Tensor:
    values = rows.values
    is_gap = values.op("GreaterOrEqual", scorer.lows).op(
        "And", values.op("LessOrEqual", scorer.highs)
    )
    marked = values.is_nan().where(scorer.fills, is_gap.where(np.nan, values))
    return predict(scorer.scorer, Rows(rows.columns, marked), outputs)


@predict.register
def _linear(scorer: LinearScorer, rows: Rows, outputs: int) -> Tensor:
    return linear.linear_scores(scorer, rows).softmax()


@predict.register
def _cleaned(scorer: CleanedScorer, rows: Rows, outputs: int) -> Tensor:
    return predict(scorer.inner, linear.clean(scorer.cleaning, rows), outputs)


@predict.register
def _expanded(scorer: ExpandedScorer, rows: Rows, outputs: int) -> Tensor:
    return predict(scorer.linear, linear.expand(scorer.expansion, rows), outputs)


@predict.register
def _pooled(scorer: PooledScorer, rows: Rows, outputs: int) -> Tensor:
    return predict(scorer.linear, rows, outputs)


@predict.register
def _quadratic(scorer: QuadraticScorer, rows: Rows, outputs: int) -> Tensor:
    return linear.quadratic_scores(scorer, rows).softmax()


@predict.register
def _gaps(scorer: GapScorer, rows: Rows, outputs: int) -> Tensor:
    flags = rows.values.columns(scorer.flagged).is_nan().as_floats()
    shifts = (flags @ scorer.effects + scorer.intercepts).clip(-LARGEST_SHIFT, LARGEST_SHIFT)
    return (predict(scorer.inner, rows, outputs) * shifts.op("Exp")).normalized()


@predict.register
def _bayes(scorer: BayesScorer, rows: Rows, outputs: int) -> Tensor:
    counted = rows if scorer.spikes is None else linear.mark_others(scorer.spikes, rows)
    counted = linear.binarize(counted) if scorer.binary_numbers else counted
    scores = linear.linear_scores(scorer.counts, counted)
    if len(scorer.normals.used):
        scores += linear.log_densities(scorer.normals, rows)
    return scores.softmax()
