"""How long a user waits for the default model and its report, on real tables of awkward shapes."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Comparison, best_seconds, oddsmith
from benchmarks.quality_tables import TARGET, Task

BOUND_SECONDS = 60
_ON_ARRIVAL = ("arr_delay", "arr_time", "air_time")
TABLES = {
    "text and dates": Task("dslabs::trump_tweets", "source", ("id_str",), 20_000),
    "wide": Task("ISLR::NCI60", lambda lines: lines.labs.isin(["RENAL", "NSCLC"]), ("labs",)),
    "correlated numbers": Task("modeldata::leaf_id_flavia", "species"),
    "text and many classes": Task("dslabs::movielens", "genres", ("movieId",), 14_000),
    "dates and many classes": Task("nycflights13::flights", "dest", ("distance",), 20_000),
    "thousands of levels": Task(
        "nycflights13::flights", lambda flights: flights.arr_delay > 15, _ON_ARRIVAL, 250_000
    ),
}


def run(quick: bool) -> Iterator[Comparison]:
    with oddsmith() as server:
        api = server.api
        api.train("example-iris", "Species")  # Waits for the worker to start.
        for shape, task in list(TABLES.items())[: 1 if quick else None]:
            frame, _ = task.split()
            seconds = best_seconds(partial(api.train, api.upload(frame), TARGET, "auto"), 1)
            size = f"{len(frame):,} x {frame.shape[1] - 1:,}, {frame[TARGET].nunique()} classes"
            yield Comparison(
                f"{task.name}, {size}: {shape}", seconds, "Bound", BOUND_SECONDS, "s", 1
            )
