"""The charts of how a model's answer moves with its columns."""

from itertools import islice
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator, RegularGridInterpolator

from app.drawing.charts import COLOURS, Axis, Chart, TimeAxis, classes_left_out
from app.drawing.curves import Document
from app.registry.tables import VersionRow
from models.base.model import decide

_CURVE_POINTS, _CELLS = 80, 120


def effect_series(part: Document, version: VersionRow) -> dict[str, list[float]]:
    """The figures of an effect, by what they are of: a class, or a regression's target."""
    if "predictions" in part:
        return {version.target: part["predictions"]}
    if version.positive_class is not None:
        return {version.positive_class: part["probabilities"]}
    return dict(islice(part["probabilities"].items(), len(COLOURS)))


def effect_charts(summary: Document, version: VersionRow) -> dict[str, Chart]:
    """By column, for numbers and dates. They share one scale, so a small effect looks small."""
    effects = [effect for effect in summary.get("effects", ()) if "observed" in effect]
    if not effects:
        return {}
    parts = [part for effect in effects for part in (effect, effect["observed"])]
    heights = [y for part in parts for ys in effect_series(part, version).values() for y in ys]
    y = Axis.around(f"Mean {version.target}", heights)
    if version.classes:
        title = "Probability" + f" of {version.positive_class}" * bool(version.positive_class)
        y = Axis(title, -0.03 * max(heights), 1.05 * max(heights) or 1)
    return {effect["column"]: _effect(effect, y, version) for effect in effects}


def _effect(effect: Document, y: Axis, version: VersionRow) -> Chart:
    xs, observed = _places(effect["values"]), effect["observed"]
    axis = (TimeAxis if effect["kind"] == "date" else Axis).around("", xs)
    chart = Chart(effect["column"], axis, y, classes_left_out(len(version.classes)))
    lines, dots = effect_series(effect, version), effect_series(observed, version)
    # A curve that keeps each stretch's direction, so that it invents no peak.
    smooth = np.linspace(xs[0], xs[-1], _CURVE_POINTS).tolist()
    known, wanted = list(map(axis.share, xs)), list(map(axis.share, smooth))
    for (label, ys), colour in zip(lines.items(), COLOURS, strict=False):
        curve = PchipInterpolator(known, ys)(wanted).tolist()
        chart.add(label if len(lines) > 1 else "", smooth, curve, colour=colour)
        seen = _places(observed["values"]), dots[label]
        chart.add("", *seen, line=False, dots=True, colour=colour if len(lines) > 1 else COLOURS[1])
    return chart


def _places(values: list[Any]) -> list[float]:
    if values and isinstance(values[0], str):
        return np.array(values, "datetime64[s]").astype(float).tolist()
    return values


def region_chart(summary: Document, version: VersionRow) -> Chart | None:
    """The class that the version predicts, over two columns; nothing if it is always the same."""
    if not (regions := summary.get("regions")):
        return None
    xs, ys = regions["values"]
    probabilities = np.array(list(effect_series(regions, version).values())).T
    positive = None
    if version.positive_class is not None:
        positive = version.classes.index(version.positive_class)
        probabilities = np.where(np.arange(2) == positive, probabilities, 1 - probabilities)
    # Between the grid's points, logarithms keep a straight boundary straight.
    logs = np.log(probabilities.clip(min=1e-300)).reshape(len(xs), len(ys), -1)
    fine = np.meshgrid(np.linspace(0, len(xs) - 1, _CELLS), np.linspace(len(ys) - 1, 0, _CELLS))
    steps = np.arange(len(xs)), np.arange(len(ys))
    odds = np.exp(RegularGridInterpolator(steps, logs)(tuple(fine))).reshape(_CELLS**2, -1)
    winners = decide(odds / odds.sum(axis=1, keepdims=True), positive, version.threshold or 0)
    if winners.min() == winners.max():
        return None
    across, up = regions["columns"]
    note = "Dots mark each class's mean."
    note += " Other columns are held at typical values." * (len(version.features) > 2)
    chart = Chart("The predicted class", Axis(across, xs[0], xs[-1]), Axis(up, ys[0], ys[-1]), note)
    chart.shade(winners.reshape(_CELLS, _CELLS))
    for label in version.classes:
        x, y = regions["centres"].get(label, (None, None))
        chart.add(label, [x], [y], dots=True)
    return chart
