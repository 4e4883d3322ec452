"""The routes that read a model, on a small one and on one with 50 times the cells.

No peer has them, so the bound is that a route grows no faster than the data.
"""

from collections.abc import Callable, Iterator

import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import Comparison, best_seconds, oddsmith
from tests.support.server import Api

SMALL, LARGE = (10_000, 10), (100_000, 50)
FAMILIES = ("logistic", "qda", "random_forest")


def run(quick: bool) -> Iterator[Comparison]:
    shapes = [(rows // (50 if quick else 1), columns) for rows, columns in (SMALL, LARGE)]
    growth = LARGE[0] * LARGE[1] // (SMALL[0] * SMALL[1])
    with oddsmith() as server:
        datasets = [_upload(server.api, *shape) for shape in shapes]
        for family in FAMILIES:
            small, large = (_calls(server.api, server.api.train(d, "y", family)) for d in datasets)
            for route in small:
                base, grown = (1000 * best_seconds(calls[route]) for calls in (small, large))
                bound = f"{growth}x the small model's {base:.1f} ms"
                yield Comparison(f"{family}: {route}", grown, bound, growth * base, "ms", target=1)


def _upload(api: Api, rows: int, columns: int) -> str:
    values, target = make_classification(rows, columns, n_informative=6, random_state=0)
    return api.upload(pd.DataFrame(values.round(4)).add_prefix("x").assign(y=target))


def _calls(api: Api, version: str) -> dict[str, Callable[[], object]]:
    rows = api.read(version)["example"]["rows"] * 100
    return {
        "report": lambda: api.read(f"{version}/report"),
        "report at a threshold": lambda: api.read(f"{version}/report", threshold=0.3),
        "summary": lambda: api.read(f"{version}/summary"),
        "page": lambda: api.get(f"{api.url}/ui{version}").raise_for_status(),
        "explain 100 rows": lambda: api.predict(version, rows, explain=True),
    }
