"""What the peer services share: the models in the working folder, and Oddsmith's JSON."""

import gc
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np
import onnxruntime


def open_session(path, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options)


def open_sessions():
    return {path.stem: open_session(path) for path in Path().glob("*.onnx")}


def quiet_collector():
    """Call this once loaded, or large requests set off collections over every imported module."""
    gc.freeze()
    gc.set_threshold(100_000)


NUMBERS = itemgetter(*(f"x{position}" for position in range(20)))
WIDE = itemgetter(*(f"x{position}" for position in range(200)))
MIXED_NUMBERS = itemgetter(*(f"x{position}" for position in range(6)))
MIXED_LEVELS = itemgetter(*(f"c{position}" for position in range(8)))
CLASSES = [f"class-{n:02}" for n in range(20)]


def takes_numbers(name):
    return not name.startswith(("text", "mixed"))


def inputs_of(name, rows):
    if name.startswith("text"):
        return {"text": np.array([row["message"].lower() for row in rows], object)}
    if name.startswith("mixed"):
        return {
            "numbers": matrix_of(MIXED_NUMBERS, rows),
            "levels": np.array(list(map(MIXED_LEVELS, rows)), object),
        }
    return {"numbers": matrix_of(WIDE if name.startswith("wide") else NUMBERS, rows)}


def matrix_of(cells, rows):
    return np.fromiter(chain.from_iterable(map(cells, rows)), np.float32).reshape(len(rows), -1)


def reply_of(name, probabilities):
    if name.startswith("classes"):
        predictions = [
            {"label": CLASSES[best], "probabilities": dict(zip(CLASSES, row))}  # noqa: B905
            for best, row in zip(probabilities.argmax(1).tolist(), probabilities.tolist())  # noqa: B905
        ]
    else:
        predictions = [
            {"label": "yes" if yes >= 0.5 else "no", "probabilities": {"no": no, "yes": yes}}
            for no, yes in probabilities.tolist()
        ]
    about = {"model": name, "version": 1, "positive_class": "yes", "threshold": 0.5}
    return {**about, "warnings": [], "predictions": predictions}
