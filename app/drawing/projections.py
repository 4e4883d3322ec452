"""Discriminant analysis as a picture: Fisher's projection, beside the principal components."""

from itertools import islice

import numpy as np
from scipy.stats import multivariate_normal

from app.drawing.charts import COLOURS, Axis, Chart, classes_left_out
from app.drawing.curves import Document
from models.core.arrays import Integers

_CELLS = 150
_GOLDEN_RATIO = 0.618034


def projection_charts(summary: Document) -> list[Chart]:
    fisher, components = summary.get("projection"), summary.get("principal_components")
    if not (fisher and fisher.get("points") and fisher["axes"]):
        return []
    left_out = classes_left_out(len(fisher["centres"]))
    note = left_out or "Shading shows the class that wins on these axes alone."
    chart = _scatter("Fisher's projection", fisher, "proportion_of_trace", note)
    if not left_out:
        chart.shade(_winners(chart, fisher, summary["priors"]))
    if not (components and components.get("points")):
        return [chart]
    note = f"The directions of most variance, chosen without regard to class. {left_out}"
    return [chart, _scatter("Principal components", components, "proportion_of_variance", note)]


def _scatter(title: str, view: Document, share: str, note: str) -> Chart:
    places = np.array([point["at"] for point in view["points"]], np.float64)
    labels = np.array([point["class"] for point in view["points"]], object)
    axes = [
        Axis.around(f"{axis['name']} ({axis[share] or 0:.0%})", values.tolist())
        for axis, values in zip(view["axes"][:2], places.T, strict=False)
    ]
    if len(axes) == 1:
        # With a single axis, points are spread upwards only so that they can be seen.
        axes.append(Axis("", -0.05, 1.05, ticked=False))
        places = np.column_stack([places[:, 0], np.arange(len(places)) * _GOLDEN_RATIO % 1])
    chart = Chart(title, axes[0], axes[1], note)
    for label in islice(view["centres"], len(COLOURS)):
        own = places[labels == label]
        chart.add(label, own[:, 0].tolist(), own[:, 1].tolist(), line=False, dots=True)
    return chart


def _winners(chart: Chart, view: Document, priors: Document) -> Integers:
    """Each class's Gaussian on the drawn axes, compared on a grid."""
    middles = (np.arange(_CELLS) + 0.5) / _CELLS
    xs = chart.x.low + middles * (chart.x.high - chart.x.low)
    ys = chart.y.high - middles * (chart.y.high - chart.y.low)
    grid = np.stack(np.meshgrid(xs, ys), axis=-1)
    scores = [
        np.log(priors[label] or 1e-300)
        + multivariate_normal(centre, view["covariances"][label], allow_singular=True).logpdf(
            grid[..., : len(centre)]
        )
        for label, centre in view["centres"].items()
    ]
    return np.argmax(scores, axis=0)
