"""Scores a Parquet file into a CSV file with Polars and ONNX Runtime, and prints the best time.

Starting Python and loading the model are not timed. Usage: score_file.py MODEL INPUT OUTPUT REPEATS
"""

import os
import sys
import time

import polars as pl
from onnx_models import open_session

model, source, target, repeats = sys.argv[1:]
session = open_session(model, threads=len(os.sched_getaffinity(0)))
times = []
for _ in range(int(repeats)):
    started = time.perf_counter()
    numbers = pl.read_parquet(source).cast(pl.Float32).to_numpy(order="c")
    chances = session.run(["probabilities"], {"numbers": numbers})[0]
    scored = pl.DataFrame({"probability_no": chances[:, 0], "probability_yes": chances[:, 1]})
    label = pl.when(pl.col("probability_yes") >= 0.5).then(pl.lit("yes")).otherwise(pl.lit("no"))
    scored.select(label.alias("label"), pl.all()).write_csv(target)
    times.append(time.perf_counter() - started)
print(min(times))
