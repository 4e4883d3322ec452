"""Scores a pandas frame with an exported file, in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime


def run_onnx(content, frame):
    """The answers, and whether each row's is exact."""
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options)
    feed = {each.name: _cells(frame[each.name], each.type) for each in session.get_inputs()}
    answers, exact = session.run(None, feed)
    return answers, exact[:, 0]


def _cells(column, kind):
    if kind == "tensor(double)":
        return column.to_numpy(np.float64, na_value=np.nan)[:, None]
    return column.astype(object).fillna("").map(str).to_numpy(object)[:, None]
