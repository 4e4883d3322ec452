"""NannyML's drift, estimated and realized performance by day, on frames that are in memory.

Prints the seconds that these take. Fitting on the reference rows is not timed.
"""

import sys
import time

import nannyml
import pandas as pd

reference, live = (pd.read_parquet(path) for path in sys.argv[1:3])
outcomes = live[["id", "label"]].sample(frac=1, random_state=0)
live = live.drop(columns="label")
shared = {"timestamp_column_name": "at", "chunk_period": "D"}
judged = shared | {
    "y_pred_proba": "probability",
    "y_pred": "called",
    "y_true": "label",
    "metrics": ["roc_auc", "accuracy"],
    "problem_type": "classification_binary",
}
columns = [name for name in live if name.startswith("x")] + ["probability"]
steps = [
    nannyml.UnivariateDriftCalculator(columns, **shared).fit(reference).calculate,
    nannyml.CBPE(**judged).fit(reference).estimate,
    nannyml.PerformanceCalculator(**judged).fit(reference).calculate,
]
started = time.perf_counter()
joined = live.merge(outcomes, on="id")
for step in steps:
    step(joined)
print(time.perf_counter() - started)
