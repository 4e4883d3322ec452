"""The routes that read a model, on a small one and on one whose table is ten times larger.

No peer has them, so the bound is that a route grows no faster than the table. Each shape grows in
one way, and its row shows the family and the route that slowed most.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, best_seconds, oddsmith
from tests.support.server import Api

GROWTH = 10
FAMILIES = ("logistic", "lda", "naive_bayes", "random_forest", "gradient_boosting")
WORDS_A_TEXT = 20


@dataclass(frozen=True)
class Shape:
    """With `levels`, the columns are categories. `words` adds a text of that vocabulary."""

    rows: int = 2_000
    columns: int = 10
    classes: int = 2
    levels: int = 0
    words: int = 0

    def generate(self) -> pd.DataFrame:
        random = np.random.default_rng(0)
        target = np.arange(self.rows) % self.classes
        values = random.normal(size=(self.rows, self.columns))
        values += random.normal(0, self.columns**-0.5, (self.classes, self.columns))[target]
        frame = pd.DataFrame(values.round(4)).add_prefix("x")
        if self.levels:
            frame = "v" + (frame.rank(pct=True) * (self.levels - 1)).round().astype(int).astype(str)
        if self.words:
            words = random.integers(self.words, size=(self.rows, WORDS_A_TEXT)) + target[:, None]
            frame["text"] = [" ".join(f"w{word}" for word in text) for text in words]
        return frame.assign(y=[f"c{position}" for position in target])


#: What grows, the small shape, and the families to fit.
CASES = (
    ("rows", Shape(rows=10_000), (*FAMILIES, "qda")),
    ("columns", Shape(columns=30), (*FAMILIES, "qda")),
    ("classes", Shape(classes=5), (*FAMILIES, "qda")),
    ("levels", Shape(levels=10), FAMILIES),
    ("words", Shape(words=2_000), ("logistic", "naive_bayes")),
)


def run(quick: bool) -> Iterator[Comparison]:
    with oddsmith() as server:
        for grown, small, families in CASES:
            size = getattr(small, grown)
            shapes = small, replace(small, **{grown: size * (2 if quick else GROWTH)})
            before, after = (
                _milliseconds(server.api, shape, families[: 1 if quick else None])
                for shape in shapes
            )
            worst = max(before, key=lambda route: after[route] / before[route])
            yield Comparison(
                f"{size:,} to {getattr(shapes[1], grown):,} {grown}, at worst: {worst}",
                after[worst],
                f"{GROWTH}x the small model's {before[worst]:.1f} ms",
                GROWTH * before[worst],
                "ms",
                target=1,
            )


def _milliseconds(api: Api, shape: Shape, families: tuple[str, ...]) -> dict[str, float]:
    dataset, times = api.upload(shape.generate()), {}
    for family in families:
        version = api.train(dataset, "y", family, evaluation={"method": "holdout"})
        for route, call in _calls(api, version).items():
            times[f"{family}, {route}"] = 1000 * best_seconds(call, 2)
    return times


def _calls(api: Api, path: str) -> dict[str, Callable[[], object]]:
    version = api.read(path)
    model = f"/models/{version['model']}"
    reads = {
        "version": path,
        "versions": f"{model}/versions",
        "history": f"{model}/history",
        "report": f"{path}/report",
        "summary": f"{path}/summary",
        "version's page": f"{api.url}/ui{path}",
        "model's page": f"{api.url}/ui{model}",
        "metrics": f"{api.url}/metrics",
    }
    if version["positive_class"] is not None:
        reads["report at a threshold"] = f"{path}/report?threshold=0.3"
    explain = {"rows": version["example"]["rows"] * 100, "explain": True}
    evaluate = {"dataset": version["dataset"], "candidates": [{"model": version["model"]}]}
    posts = {
        "explain 100 rows": (f"{path}/predict", explain),
        "evaluation and drift": ("/evaluations?wait=120", evaluate),
    }
    return {
        **{route: partial(_send, api, "GET", url) for route, url in reads.items()},
        **{route: partial(_send, api, "POST", *request) for route, request in posts.items()},
    }


def _send(api: Api, method: str, url: str, body: object = None) -> None:
    api.request(method, url, json=body).raise_for_status()
