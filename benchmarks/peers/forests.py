"""Times the peers' 100-tree forests: `forests.py fit|score TABLE.npz`. Prints seconds as JSON.

They get float32 rows, and categories as plain codes, which is faster for them than one-hot.
"""

import json
import sys
import timeit

import numpy as np
from sklearnex.ensemble import RandomForestClassifier


def least(work, repeats):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def fit(X, y, _):
    RandomForestClassifier(n_estimators=2).fit(X[:200], y[:200])
    forest = RandomForestClassifier(n_jobs=-1, random_state=0)
    seconds = least(lambda: forest.fit(X, y), repeats=5 if X.size < 200_000 else 1)
    assert hasattr(forest, "_onedal_estimator"), "it fell back to scikit-learn"
    return seconds


def onnx_session(X, y):
    import onnxruntime
    from skl2onnx import to_onnx
    from sklearn import ensemble

    forest = ensemble.RandomForestClassifier(n_jobs=-1, random_state=0).fit(X, y)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = to_onnx(forest, X[:1], options={"zipmap": False})
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def score(X, y, fresh):
    session = onnx_session(X, y)
    onedal = RandomForestClassifier(n_jobs=1, random_state=0).fit(X, y)
    scorers = {
        "ONNX Runtime": lambda rows: session.run(["probabilities"], {"X": rows}),
        "oneDAL": onedal.predict_proba,
    }
    singles = np.split(fresh[:500], 500)
    return {
        name: {
            "one": least(lambda run=run: list(map(run, singles)), 5) / len(singles),
            "all": least(lambda run=run: run(fresh), 5),
        }
        for name, run in scorers.items()
    }


if __name__ == "__main__":
    table = np.load(sys.argv[2])
    X, fresh = table["values"].astype(np.float32), table["fresh"].astype(np.float32)
    print(json.dumps({"fit": fit, "score": score}[sys.argv[1]](X, table["target"], fresh)))
