"""`predict_proba` of a frame through the Python client, against the server's own time for it.

The server's time is that of the same request, sent as ready bytes and with its reply left unread.
"""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness import KEY, Comparison, best_seconds, oddsmith
from benchmarks.served_models import make_table
from oddsmith_client import Client, tables

#: At most one and a half times as long.
TARGET = 0.67


def run(quick: bool) -> Iterator[Comparison]:
    rows = 5000 if quick else 100_000
    with oddsmith() as server, Client(server.api.url, KEY) as odds:
        for kind, family in (("numbers", "logistic"), ("mixed", "gradient_boosting")):
            training = make_table(kind, 10_000, seed=0)
            odds.train(kind, training, "label", algorithm=family, evaluation={"method": "none"})
            frame = make_table(kind, rows, seed=1).drop("label")
            frames = {"Polars": frame, "pandas": pd.DataFrame(frame.to_dict(as_series=False))}
            for library, table in frames.items():
                ours, bare = _seconds(odds, server.api, kind, table)
                work = f"{kind}, {family}, {rows:,} rows of {library}"
                yield Comparison(work, ours, "The server alone", bare, target=TARGET)


def _seconds(odds: Client, api, model: str, table: tables.Frame) -> tuple[float, float]:
    with tables.opened(table) as file:
        body = file.getvalue()
    route = f"/models/{model}/predict?format=arrow"
    return (
        best_seconds(lambda: odds.predict_proba(model, table), 7),
        best_seconds(lambda: api.post(route, content=body).raise_for_status(), 7),
    )
