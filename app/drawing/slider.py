"""The steps of a report's threshold slider, each with the text of every figure that it changes."""

import math
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

from app.drawing.curves import Document
from app.drawing.formatting import show

_COUNTS = ("tp", "fp", "fn", "tn")
_STEPS_ALONG_THE_CURVE = 150


class Slider(NamedTuple):
    """`start` is the step of the version's own threshold and counts."""

    steps: list[dict[str, str]]
    start: int


def slider_of(report: Document) -> Slider:
    """Round thresholds, and steps along the ROC curve, which go where the scores are."""
    own = {"threshold": report["threshold"], **report["counts"]}
    distinct: dict[tuple[float, ...], Document] = {}
    for step in (own, *report["by_threshold"], *_along_the_curve(report)):
        distinct.setdefault(tuple(float(f"{step[count]:.9g}") for count in _COUNTS[:2]), step)
    steps = sorted(distinct.values(), key=lambda step: step["threshold"])
    return Slider(list(map(_texts, steps)), steps.index(own))


def _along_the_curve(report: Document) -> list[Document]:
    if not (roc := report.get("roc")):
        return []
    tp, fp, fn, tn = (report["counts"][count] for count in _COUNTS)
    count: Any = float if report["weighted"] else round
    steps: dict[int, Document] = {}
    for threshold, tpr, fpr in zip(roc["thresholds"], roc["tpr"], roc["fpr"], strict=True):
        if threshold is not None:
            counts = tpr * (tp + fn), fpr * (fp + tn), (1 - tpr) * (tp + fn), (1 - fpr) * (fp + tn)
            step = dict(zip(_COUNTS, map(count, counts), strict=True), threshold=threshold)
            steps.setdefault(int((tpr + fpr) / 2 * _STEPS_ALONG_THE_CURVE), step)
    return list(steps.values())


def _rounded_down(score: float) -> float:
    """Short enough to read, and still reached by the row whose score it is.

    >>> _rounded_down(0.001234567), _rounded_down(0.99999912345678)
    (0.00123456, 0.999999123456)
    """
    nines = -math.ceil(math.log10(1 - score)) if 0 < score < 1 else 0
    return float(Context(6 + nines, ROUND_FLOOR).create_decimal(repr(score)))


def _texts(step: Document) -> dict[str, str]:
    tp, fp, fn, tn = (step[count] for count in _COUNTS)
    shares = {
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "precision": (tp, tp + fp),
        "accuracy": (tp + tn, tp + fp + fn + tn),
    }
    return {
        "threshold": f"{_rounded_down(step['threshold']):.15g}",
        **{count: show(step[count]) for count in _COUNTS},
        **{name: show(part / whole if whole else None) for name, (part, whole) in shares.items()},
    }
