"""Listings and predictions with 10,000 versions in the registry, beside the same with ten."""

import json
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import insert, update

from app.core.runtime import Runtime
from app.core.settings import Settings
from app.registry.tables import ModelRow, VersionRow
from benchmarks.harness import AUTHORIZED, Comparison, best_seconds, oddsmith
from benchmarks.load import Traffic, measure
from tests.support.server import Api

FEW = 10
#: A ratio this near to 1 is within the noise.
SAME_SPEED = 0.8
LISTINGS = ("/models", "/models/many/versions?limit=10", "/models/many/versions/production")


def run(quick: bool) -> Iterator[Comparison]:
    many, rounds = (100, 1) if quick else (10_000, 3)
    timings: dict[str, Callable[[Api], float]] = {
        **{f"GET {path}": partial(_listing_seconds, path) for path in LISTINGS},
        "A version's first prediction": partial(_first_prediction_seconds, iter(range(2, FEW))),
        "1 row through production, under load": partial(_seconds_under_load, "production"),
        "1 row through latest, under load": partial(_seconds_under_load, "latest"),
    }
    with ExitStack() as stack:
        apis = [stack.enter_context(_registry_of(size)) for size in (many, FEW)]
        for work, timing in timings.items():
            turns = [[1000 * timing(api) for api in apis] for _ in range(rounds)]
            large, small = map(statistics.median, zip(*turns, strict=True))
            yield Comparison(
                f"{work}, {many:,} versions", large, f"with {FEW}", small, "ms", SAME_SPEED
            )


@contextmanager
def _registry_of(size: int) -> Iterator[Api]:
    """Copy the first version's row, since training 10,000 versions would take many minutes."""
    with tempfile.TemporaryDirectory() as folder, oddsmith(data_dir=folder) as server:
        server.api.train("example-breast-cancer", "diagnosis", "logistic", model="many")
        runtime = Runtime(Settings(data_dir=Path(folder), database_url=None))
        with runtime.transaction() as db:
            first = db.get_one(VersionRow, ("many", 1))
            fields = {column.key: getattr(first, column.key) for column in VersionRow.__table__.c}
            db.execute(insert(VersionRow), [fields | {"number": n + 1} for n in range(1, size)])
            counts = {"last_number": size, "version_count": size, "latest_version": size}
            db.execute(update(ModelRow).values(counts))
        runtime.engine.dispose()
        yield server.api


def _listing_seconds(path: str, api: Api) -> float:
    return best_seconds(lambda: api.get(path).raise_for_status(), repeats=200)


def _example(api: Api) -> dict:
    return api.read("/models/many/versions/1")["example"]


def _first_prediction_seconds(unloaded: Iterator[int], api: Api) -> float:
    path, rows = f"/models/many/versions/{next(unloaded)}", _example(api)["rows"]
    return best_seconds(lambda: api.predict(path, rows), repeats=1)


def _seconds_under_load(version: str, api: Api) -> float:
    url = f"{api.url}/api/v1/models/many/versions/{version}/predict"
    traffic = Traffic(url, [json.dumps(_example(api)).encode()], AUTHORIZED)
    return 1 / measure(traffic, connections=16, seconds=1).per_second
