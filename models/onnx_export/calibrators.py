"""Each calibrator's `apply`, in a graph."""

from functools import singledispatch

import numpy as np

from models.base.calibration import Bounded, Calibrator, Isotonic, Sigmoid
from models.core.arrays import Floats
from models.ensembles.boosted_vote import VoteOdds
from models.onnx_export.graph import Tensor, cannot_export, side_by_side


@singledispatch
def calibrate(calibrator: Calibrator, probabilities: Tensor, outputs: int) -> Tensor:
    raise cannot_export(f"ONNX lacks its calibration, {calibrator.tag!r}")


@calibrate.register
def _sigmoid(calibrator: Sigmoid, probabilities: Tensor, outputs: int) -> Tensor:
    logs = (probabilities + float(calibrator.floor)).op("Log")
    return (logs * float(calibrator.slope) + calibrator.offsets).softmax()


@calibrate.register
def _isotonic(calibrator: Isotonic, probabilities: Tensor, outputs: int) -> Tensor:
    lines = enumerate(zip(calibrator.knots, calibrator.heights, strict=True))
    mapped = [_interpolate(probabilities.columns([k]), *line) for k, line in lines]
    return side_by_side(mapped).normalized()


def _interpolate(given: Tensor, knots: Floats, heights: Floats) -> Tensor:
    """`np.interp` as a sum of ramps. A flat one is added, since there may be only one knot."""
    ramps = ((given - knots) / np.append(np.diff(knots), 1.0)).clip(0.0, 1.0)
    return (ramps * np.append(np.diff(heights), 0.0)).sum() + heights[0]


@calibrate.register
def _bounded(calibrator: Bounded, probabilities: Tensor, outputs: int) -> Tensor:
    if outputs == 2:
        return probabilities.clip(calibrator.floor, 1 - calibrator.floor)
    raised = probabilities.op("Max", calibrator.floor)
    is_likeliest = raised.op("ArgMax", axis=1).op("Equal", np.arange(outputs))
    return raised - is_likeliest.as_floats() * (raised - probabilities).sum()


@calibrate.register
def _vote_odds(calibrator: VoteOdds, probabilities: Tensor, outputs: int) -> Tensor:
    return (probabilities * float(calibrator.total) + calibrator.base).softmax()
