"""Scores a Parquet file into a CSV file with Polars and ONNX Runtime, and prints the best time.

It tries the whole table at once, and a stream of batches that Polars scores side by side. Starting
Python and loading the model are not timed. Usage: score_file.py MODEL INPUT OUTPUT REPEATS
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from onnx_models import CLASSES, open_session

model, source, target, repeats = sys.argv[1:]
classes = CLASSES if Path(model).name.startswith("classes") else ["no", "yes"]
labels = pl.Series("label", classes)
names = [f"probability_{label}" for label in classes]


def score(session, rows):
    inputs = {"numbers": rows.select(pl.col(pl.Float32)).to_numpy(order="c")}
    if pl.String in rows.dtypes:
        inputs["levels"] = rows.select(pl.col(pl.String)).to_numpy(order="c")
    chances = session.run(["probabilities"], inputs)[0]
    is_binary = len(classes) == 2
    decided = (chances[:, 1] >= 0.5).view(np.uint8) if is_binary else chances.argmax(axis=1)
    return pl.DataFrame(chances, names, orient="row").insert_column(0, labels.gather(decided))


def read():
    return pl.scan_parquet(source).cast({pl.Float64: pl.Float32})


def at_once(session):
    score(session, read().collect()).write_csv(target)


def streamed(session):
    schema = {"label": pl.String, **dict.fromkeys(names, pl.Float32)}
    read().map_batches(partial(score, session), schema=schema, streamable=True).sink_csv(target)


times = []
for way, threads in ((streamed, 1), (at_once, len(os.sched_getaffinity(0)))):
    session = open_session(model, threads)
    for _ in range(int(repeats)):
        Path(target).unlink(missing_ok=True)
        started = time.perf_counter()
        way(session)
        times.append(time.perf_counter() - started)
print(min(times))
